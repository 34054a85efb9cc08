//! Locks on empty files. The kernel knows who holds each, so there is no file of pids to go stale
//! or be damaged.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

/// A lock that is held until this value is dropped, or the process ends or opens the file again.
#[derive(Debug)]
pub struct Lock(#[expect(dead_code, reason = "closing it lets go")] File);

impl Lock {
    /// Returns `None` if another process holds the lock.
    pub fn take(path: &Path) -> io::Result<Option<Self>> {
        let file = OpenOptions::new().append(true).create(true).open(path)?;
        match control(&file, libc::F_SETLK) {
            Ok(_) => Ok(Some(Self(file))),
            Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// The pid of the other process that holds the lock.
    pub fn holder(path: &Path) -> Option<i32> {
        let found = control(&File::open(path).ok()?, libc::F_GETLK).ok()?;
        // A holder in another pid namespace shows as 0, which to `kill` means this whole group.
        Some(found.l_pid).filter(|&pid| found.l_type != libc::F_UNLCK as libc::c_short && pid > 0)
    }
}

fn control(file: &File, command: libc::c_int) -> io::Result<libc::flock> {
    // SAFETY: `flock` is plain numbers, and all zeros means the whole file.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    lock.l_type = libc::F_WRLCK as libc::c_short;
    // SAFETY: the file is open, and both commands take a pointer to a `flock`.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &mut lock) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(lock),
    }
}
