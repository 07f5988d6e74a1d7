"""An image on a loop device, whose space can be taken and, with ext4, whose power can be cut."""

import errno
import fcntl
import os
import struct
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from harness import MIB

# _IOR('X', 125, __u32) and its flag, from linux/ext4.h.
EXT4_IOC_SHUTDOWN = 0x8004587D
EXT4_GOING_FLAGS_NOLOGFLUSH = 2

# _IOWR('X', 119, int) and _IOWR('X', 120, int), from linux/fs.h.
FIFREEZE = 0xC0045877
FITHAW = 0xC0045878

EXT4 = ("mkfs.ext4", "-q", "-b", "4096", "-m", "0")


class Unavailable(Exception):
    """This host lets nobody mount an image."""


class Volume:
    def __init__(self, image, path, mkfs):
        self.image, self.path, self.mkfs = image, path, mkfs
        self.filler = path / "filler"

    def mount(self):
        # The long commit interval keeps ext4's own timer from saving what the server did not sync.
        options = "loop,commit=600" if self.mkfs == EXT4 else "loop"
        command = ["mount", "-o", options, self.image, self.path]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def unmount(self):
        subprocess.run(["umount", self.path], check=True)

    @contextmanager
    def _opened(self):
        directory = os.open(self.path, os.O_RDONLY)
        try:
            # On any other file system the calls that take this descriptor would be a disaster.
            device = os.fstat(directory).st_dev
            backing_file = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/loop/backing_file")
            if not self.image.samefile(backing_file.read_text().strip()):
                raise RuntimeError(f"{self.path} is not a mount of {self.image}")
            yield directory
        finally:
            os.close(directory)

    @contextmanager
    def frozen(self):
        """Every write to the volume hangs for the length of a `with`, as after fsfreeze."""
        with self._opened() as directory:
            fcntl.ioctl(directory, FIFREEZE, 0)
            try:
                yield
            finally:
                fcntl.ioctl(directory, FITHAW, 0)

    def cut_power(self, process):
        """Ends `process` and all I/O. Neither dirty pages nor ext4's open transaction reach the image."""
        with self._opened() as directory:
            # An fdatasync that overlaps the ioctl can return 0 for data that is then dropped, which no
            # real cut lets a process see. The signal leaves such a call running, and nobody to hear it.
            process.kill()
            fcntl.ioctl(directory, EXT4_IOC_SHUTDOWN, struct.pack("I", EXT4_GOING_FLAGS_NOLOGFLUSH))
        process.wait()

    def restore_power(self):
        self.unmount()
        mounted = self.mount()
        assert mounted.returncode == 0, mounted.stderr

    def fill(self):
        """Takes every free block."""
        with self.filler.open("ab") as filler:
            for step in (16 * MIB, MIB, 64 * 1024, 4096, 1024):
                try:
                    while True:
                        os.posix_fallocate(filler.fileno(), os.fstat(filler.fileno()).st_size, step)
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise

    def free(self):
        self.filler.unlink()


@contextmanager
def mounted_volume(size_bytes, mkfs=EXT4):
    with tempfile.TemporaryDirectory(prefix="technocore-chat-") as scratch:
        volume = Volume(Path(scratch, "image"), Path(scratch, "mount"), mkfs)
        volume.path.mkdir()
        with volume.image.open("wb") as image:
            image.truncate(size_bytes)
        subprocess.run([*mkfs, volume.image], stdout=subprocess.DEVNULL, check=True)
        if (mounted := volume.mount()).returncode != 0:
            raise Unavailable(mounted.stderr.strip())
        try:
            yield volume
        finally:
            if volume.path.is_mount():
                volume.unmount()
