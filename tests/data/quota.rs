//! A quota that runs out inside SQLite counts as a full disk, though SQLite reports it as any failed write.
//!
//! Only root can set a real quota, so SQLite is given another `pwrite`.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::path::PathBuf;
use std::sync::Arc;
use std::{mem, ptr};

use rusqlite::ffi;
use rustix::io::Errno;
use technocore_chat::config::Settings;
use technocore_chat::protocol::Timestamp;
use technocore_chat::storage::disk::{Contents, DataDirectory};
use technocore_chat::storage::recover;

use crate::sample::{assert_serves_sample, sample};

unsafe extern "C" {
    fn pwrite(fd: c_int, bytes: *const c_void, count: usize, offset: i64) -> isize;
    safe fn __errno_location() -> *mut c_int;
}

thread_local! {
    /// This thread is over its quota for as long as this file exists. Other tests' threads never are.
    static EXCESS: RefCell<Option<PathBuf>> = const { RefCell::new(None) };
}

unsafe extern "C" fn pwrite_within_quota(
    fd: c_int,
    bytes: *const c_void,
    count: usize,
    offset: i64,
) -> isize {
    if EXCESS.with_borrow(|excess| excess.as_ref().is_some_and(|path| path.exists())) {
        // SAFETY: the pointer is to this thread's errno.
        unsafe { *__errno_location() = Errno::DQUOT.raw_os_error() };
        return -1;
    }
    // SAFETY: the arguments are the ones that SQLite meant for this function.
    unsafe { pwrite(fd, bytes, count, offset) }
}

fn exceed_quota_by(file: PathBuf) {
    EXCESS.set(Some(file));
    // SAFETY: the default VFS lives for ever, and SQLite casts the function back to its own type.
    let code = unsafe {
        let vfs = ffi::sqlite3_vfs_find(ptr::null());
        let address = pwrite_within_quota as *const ();
        let function = mem::transmute::<*const (), unsafe extern "C" fn()>(address);
        (*vfs).xSetSystemCall.unwrap()(vfs, c"pwrite".as_ptr(), Some(function))
    };
    assert_eq!(code, ffi::SQLITE_OK);
}

#[test]
fn a_spent_quota_releases_the_ballast() {
    let data = sample();
    let disk = Arc::new(DataDirectory::open(data.root(), Contents::Any).unwrap());
    let settings =
        Settings::from_variables([("CHAT_AUDIENCE", "public"), ("CHAT_CORES", "1")]).unwrap();
    let mut checkpointer = recover(disk, Arc::new(settings)).unwrap().checkpointer;

    exceed_quota_by(data.path("FORMAT"));
    let error = checkpointer.checkpoint(Timestamp::now()).unwrap_err();
    assert!(error.is_disk_full(), "{error}");
    assert!(
        data.path("ballast").exists(),
        "its space was left for others to take"
    );

    exceed_quota_by(data.path("ballast"));
    assert!(checkpointer.checkpoint(Timestamp::now()).unwrap().is_some());
    drop(checkpointer);
    assert_serves_sample(&data.serve());
}
