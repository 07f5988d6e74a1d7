//! The machine that the trials run on: its CPUs, its disk and its programs.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity};
use tempfile::TempDir;

use crate::load::work::Work;
use crate::options::Options;
use crate::process;
use crate::trials::Trial;

const TMPFS_MAGIC: rustix::fs::FsWord = 0x0102_1994;

/// An outside program or module, and the Debian package that holds it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tool {
    file: &'static str,
    package: &'static str,
}

impl Tool {
    pub const WRK: Self = Self {
        file: "wrk",
        package: "wrk",
    };
    pub const GREP: Self = Self {
        file: "grep",
        package: "grep",
    };
    pub const NGINX: Self = Self {
        file: "nginx",
        package: "nginx-light",
    };
    pub const NCHAN: Self = Self {
        file: "ngx_nchan_module.so",
        package: "libnginx-mod-nchan",
    };
    pub const REDIS: Self = Self {
        file: "redis-server",
        package: "redis-server",
    };
    pub const ETCD: Self = Self {
        file: "etcd",
        package: "etcd-server",
    };

    pub fn path(self) -> Result<PathBuf> {
        // Debian leaves /usr/sbin out of an ordinary user's PATH.
        let further = ["/usr/sbin", "/usr/lib/nginx/modules"].map(PathBuf::from);
        let path = env::var_os("PATH").unwrap_or_default();
        let mut candidates = env::split_paths(&path)
            .chain(further)
            .map(|folder| folder.join(self.file));
        candidates
            .find(|candidate| candidate.is_file())
            .with_context(|| format!("{} is missing", self.file))
    }
}

/// Where a server keeps its data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Storage {
    #[default]
    Disk,
    /// A sync costs nothing there, so any stall is the server's own.
    Tmpfs,
}

pub struct Rig<'a> {
    pub options: &'a Options,
    pub all_cpus: Vec<usize>,
    pub load_cpu: usize,
    /// Every CPU but the load's. A server gets the first, or as many as it has cores.
    server_cpus: Vec<usize>,
    scratch: TempDir,
    pub machine: String,
    /// What the server answered to each read, for nginx to serve.
    pub bodies: HashMap<Work, String>,
    /// Signing takes longer than a run, and a fresh server has seen none of them, so the rounds share these.
    pub signed_requests: Vec<String>,
    pub default_is_io_uring: bool,
    /// Peak resident memory while filling, in KiB, by the number of rooms.
    pub fill_memory_kib: HashMap<usize, f64>,
}

impl<'a> Rig<'a> {
    pub fn new(options: &'a Options, trials: impl Iterator<Item = Trial>) -> Result<Self> {
        require(trials.flat_map(Trial::tools).copied().collect())?;

        let allowed = sched_getaffinity(None)?;
        let mut server_cpus: Vec<usize> = (0..CpuSet::MAX_CPU)
            .filter(|&cpu| allowed.is_set(cpu))
            .collect();
        ensure!(
            server_cpus.len() >= 2,
            "this needs two CPUs: one for the server and one for the load"
        );
        let machine = describe_machine(server_cpus.len())?;
        let all_cpus = server_cpus.clone();
        let load_cpu = server_cpus.remove(server_cpus.len() - 1);
        process::pin_self(load_cpu)?;

        let descriptors = getrlimit(Resource::Nofile).maximum;
        setrlimit(
            Resource::Nofile,
            Rlimit {
                current: descriptors,
                maximum: descriptors,
            },
        )?;

        let dir = &options.dir;
        fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
        let in_memory = rustix::fs::statfs(dir)?.f_type == TMPFS_MAGIC;
        ensure!(
            !in_memory,
            "{} is on tmpfs, where a sync costs nothing: give --dir a folder on a disk",
            dir.display()
        );
        Ok(Self {
            options,
            all_cpus,
            load_cpu,
            server_cpus,
            scratch: TempDir::with_prefix_in("run-", dir.canonicalize()?)?,
            machine,
            bodies: HashMap::new(),
            signed_requests: Vec::new(),
            default_is_io_uring: false,
            fill_memory_kib: HashMap::new(),
        })
    }

    /// One CPU for each of a server's cores, as far as the machine has them.
    pub fn server_cpus(&self, cores: usize) -> &[usize] {
        &self.server_cpus[..cores.min(self.server_cpus.len())]
    }

    /// A folder that is removed when the benchmark ends.
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// A folder for one server, which is removed when it is dropped.
    pub fn new_folder(&self, storage: Storage) -> Result<TempDir> {
        if storage == Storage::Disk {
            return Ok(TempDir::new_in(self.scratch())?);
        }
        let parent = &self.options.tmpfs;
        let is_tmpfs = rustix::fs::statfs(parent).is_ok_and(|volume| volume.f_type == TMPFS_MAGIC);
        ensure!(
            is_tmpfs,
            "{} is not on tmpfs: give --tmpfs a folder that is",
            parent.display()
        );
        Ok(TempDir::with_prefix_in("compare-", parent)?)
    }

    /// Writes out what earlier runs left dirty or deleted, so that the next run's syncs do not pay for it.
    pub fn settle_disk(&self) -> Result<()> {
        Ok(rustix::fs::syncfs(fs::File::open(self.scratch())?)?)
    }
}

fn require(mut tools: BTreeSet<Tool>) -> Result<()> {
    tools.retain(|tool| tool.path().is_err());
    if !tools.is_empty() {
        let files = Vec::from_iter(tools.iter().map(|tool| tool.file)).join(", ");
        let packages =
            Vec::from_iter(BTreeSet::from_iter(tools.iter().map(|tool| tool.package))).join(" ");
        bail!("missing: {files}\nOn Debian or Ubuntu: sudo apt-get install {packages}");
    }
    Ok(())
}

fn describe_machine(cpus: usize) -> Result<String> {
    let info = fs::read_to_string("/proc/cpuinfo")?;
    let model = info
        .lines()
        .find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    Ok(format!(
        "{cpus} CPUs ({}), Linux {}",
        model.map_or(env::consts::ARCH, |(_, name)| name),
        kernel.trim()
    ))
}
