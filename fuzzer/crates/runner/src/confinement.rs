//! Keeps generated calls from harming the machine.
//!
//! Landlock lets a confined thread, and all that it starts, write only in a scratch folder and execute no file. A seccomp filter
//! refuses every system call that is not listed here, so no socket reaches another process, and there is and no change to a file's owner or mode. This guards
//! against accidents, and not against a hostile crate, whose build script runs unconfined anyway.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result};
use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, LandlockStatus, Ruleset, RulesetAttr,
    RulesetCreatedAttr, Scope, path_beneath_rules,
};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use tempfile::TempDir;

/// The newest Landlock that the rules are written for. It is the first that keeps signals inside the confinement.
const LANDLOCK: ABI = ABI::V6;
/// The kernel needs to execute one of these to start a program.
const LOADERS: [&str; 2] = ["/lib64/ld-linux-x86-64.so.2", "/lib/ld-linux-aarch64.so.1"];

macro_rules! system_calls {
    ($($name:ident)+) => { &[$(libc::$name),+] };
}

/// These calls affect only the process itself, or go through Landlock.
const ALLOWED: &[i64] = system_calls!(
    SYS_read SYS_write SYS_readv SYS_writev SYS_pread64 SYS_pwrite64 SYS_lseek SYS_close SYS_close_range SYS_openat SYS_fcntl SYS_dup
    SYS_dup3 SYS_pipe2 SYS_fstat SYS_newfstatat SYS_statx SYS_statfs SYS_fstatfs SYS_faccessat SYS_faccessat2 SYS_readlinkat
    SYS_getdents64 SYS_getcwd SYS_mkdirat SYS_unlinkat SYS_renameat2 SYS_symlinkat SYS_linkat SYS_ftruncate SYS_fsync SYS_fdatasync
    SYS_copy_file_range SYS_memfd_create SYS_ppoll SYS_pselect6 SYS_eventfd2 SYS_epoll_create1 SYS_epoll_ctl SYS_epoll_pwait
    SYS_brk SYS_mmap SYS_munmap SYS_mremap SYS_mprotect SYS_madvise SYS_mincore SYS_msync SYS_membarrier
    SYS_rt_sigaction SYS_rt_sigprocmask SYS_rt_sigreturn SYS_rt_sigpending SYS_rt_sigtimedwait SYS_sigaltstack SYS_restart_syscall
    SYS_tgkill SYS_clone SYS_clone3 SYS_execve SYS_wait4 SYS_waitid SYS_exit SYS_exit_group SYS_futex SYS_rseq SYS_set_robust_list
    SYS_set_tid_address SYS_prctl SYS_personality SYS_prlimit64 SYS_sched_yield SYS_sched_getaffinity SYS_getcpu SYS_nanosleep
    SYS_clock_nanosleep SYS_clock_gettime SYS_clock_getres SYS_gettimeofday SYS_getrusage SYS_getrandom SYS_uname SYS_sysinfo
    SYS_getpid SYS_getppid SYS_gettid SYS_getuid SYS_geteuid SYS_getgid SYS_getegid SYS_chdir SYS_socketpair SYS_recvfrom SYS_recvmsg
);
/// Only x86-64 has these older forms of the calls above.
#[cfg(target_arch = "x86_64")]
const OLDER: &[i64] = system_calls!(
    SYS_open SYS_stat SYS_lstat SYS_access SYS_readlink SYS_mkdir SYS_rmdir SYS_unlink SYS_rename SYS_renameat SYS_symlink SYS_link
    SYS_pipe SYS_dup2 SYS_poll SYS_select SYS_epoll_wait SYS_fork SYS_vfork SYS_arch_prctl SYS_time SYS_getrlimit
);
#[cfg(not(target_arch = "x86_64"))]
const OLDER: &[i64] = &[];

static IS_WAIVED: AtomicBool = AtomicBool::new(false);

/// Lets generated calls run unconfined from here on, because the user has asked for that.
pub fn waive() {
    IS_WAIVED.store(true, Relaxed);
}

pub fn is_waived() -> bool {
    IS_WAIVED.load(Relaxed)
}

pub fn scratch_folder() -> io::Result<TempDir> {
    tempfile::Builder::new().prefix("oraclefuzz-scratch-").tempdir()
}

/// Has a process take `scratch` for its current folder and for its temporary files.
pub fn work_in(command: &mut Command, scratch: &Path) {
    command.current_dir(scratch).env("TMPDIR", scratch);
}

/// Fails with advice if this machine cannot confine a thread, unless confinement is waived.
pub fn check() -> Result<()> {
    in_confined_thread(scratch_folder()?.path(), None, || ())
}

/// Calls `work` in a new thread, which is [confined](confine_thread) unless that is waived.
pub fn in_confined_thread<T: Send>(
    scratch: &Path,
    program: Option<&Path>,
    work: impl FnOnce() -> T + Send,
) -> Result<T> {
    let confined =
        || (!is_waived()).then(|| confine_thread(scratch, program)).transpose().map(|_| work());
    std::thread::scope(|scope| scope.spawn(confined).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Confines the calling thread for good. It may still write in `scratch`, and start the one `program`.
pub fn confine_thread(scratch: &Path, program: Option<&Path>) -> Result<()> {
    restrict_files(scratch, program).and_then(restrict_system_calls).context(
        "cannot keep the generated calls from harming this machine, which needs Landlock (Linux 5.13) and seccomp; \
         on a machine that can be thrown away, add --unconfined",
    )
}

/// Applies Landlock, and returns whether that also keeps signals from reaching other processes.
fn restrict_files(scratch: &Path, program: Option<&Path>) -> Result<bool> {
    let programs =
        program.into_iter().flat_map(|it| LOADERS.map(Path::new).into_iter().chain([it]));
    let harmless = AccessFs::from_write(LANDLOCK) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    let status = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_write(ABI::V1) | AccessFs::Execute)?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_write(LANDLOCK))?
        .scope(Scope::from_all(LANDLOCK))?
        .create()?
        .add_rules(path_beneath_rules([scratch, Path::new("/dev/null")], harmless))?
        .add_rules(path_beneath_rules(programs, AccessFs::Execute))?
        .restrict_self()?;
    match status.landlock {
        LandlockStatus::Available { effective_abi, .. } => Ok(effective_abi >= LANDLOCK),
        _ => anyhow::bail!("the kernel has no Landlock"),
    }
}

fn restrict_system_calls(may_signal: bool) -> Result<()> {
    let allowed = ALLOWED.iter().chain(OLDER).chain(may_signal.then_some(&libc::SYS_kill));
    let rules = BTreeMap::from_iter(allowed.map(|&call| (call, Vec::new())));
    // The C library falls back on an older call when it is told that a newer one does not exist.
    let refusal = SeccompAction::Errno(libc::ENOSYS as u32);
    let filter = SeccompFilter::new(
        rules,
        refusal,
        SeccompAction::Allow,
        std::env::consts::ARCH.try_into()?,
    )?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::net::TcpListener;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_confined_thread_can_only_read_and_use_its_scratch_folder() {
        let (scratch, outside) = (scratch_folder().unwrap(), scratch_folder().unwrap());
        let kept = outside.path().join("kept");
        fs::write(&kept, "kept").unwrap();
        let attempts = || {
            [
                fs::read(&kept).is_ok(),
                fs::write(scratch.path().join("new"), "").is_ok(),
                fs::write(&kept, "").is_ok(),
                fs::remove_file(&kept).is_ok(),
                fs::set_permissions(&kept, fs::Permissions::from_mode(0o777)).is_ok(),
                TcpListener::bind("127.0.0.1:0").is_ok(),
                Command::new("true").status().is_ok_and(|it| it.success()),
            ]
        };
        assert_eq!(
            in_confined_thread(scratch.path(), None, attempts).unwrap(),
            [true, true, false, false, false, false, false]
        );
        assert_eq!(fs::read_to_string(&kept).unwrap(), "kept");
    }
}
