//! Asks the kernel whether any process has a file open for writing.

use std::fs::File;

use crate::source::Writers;

/// A read lease is refused exactly while a writer exists. It needs the file's ownership or
/// `CAP_LEASE`, and is given back at once because it would hold up the next writer.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn writers(file: &File) -> Writers {
    use std::os::fd::AsRawFd;

    const F_SETSIG: libc::c_int = 10;
    let control = |command, argument: libc::c_int| {
        // SAFETY: these commands take integers only, and `file` keeps the descriptor open.
        unsafe { libc::fcntl(file.as_raw_fd(), command, argument) == 0 }
    };
    // A writer that opens the file during the lease signals us. SIGIO would kill; SIGURG is
    // ignored.
    if control(F_SETSIG, libc::SIGURG) && control(libc::F_SETLEASE, libc::F_RDLCK) {
        control(libc::F_SETLEASE, libc::F_UNLCK);
        Writers::None
    } else if std::io::Error::last_os_error().kind() == std::io::ErrorKind::WouldBlock {
        Writers::Some
    } else {
        Writers::Unknown
    }
}

#[cfg(not(target_os = "linux"))]
pub fn writers(_: &File) -> Writers {
    Writers::Unknown
}
