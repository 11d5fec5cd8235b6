//! Running a renderer so that it fetches nothing, takes bounded memory, and does not outlive us.
//!
//! Setting a child's limits between `fork` and `exec` takes unsafe code. So on Linux this program starts itself with
//! a hidden first argument, limits itself, and then becomes the renderer.

use std::io::{self, ErrorKind};
#[cfg(unix)]
use std::os::unix::process::CommandExt as _;
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::time::{Duration, Instant};

#[cfg(unix)]
use rustix::process::{self, Pid, Signal};
use wait_timeout::ChildExt as _;

use crate::manifest::signals::SignalDelay;

const HIDDEN_ARGUMENT: &str = "--become-renderer";
pub const MAX_MEMORY_MIB: u64 = 1024;
/// A shell's exit code for a program that is not on PATH.
const NOT_FOUND: u8 = 127;

pub fn command(program: &str) -> io::Result<Command> {
    let mut command = Command::new(program);
    if cfg!(target_os = "linux") {
        command = Command::new(std::env::current_exe()?);
        command.args([HIDDEN_ARGUMENT, program]);
    }
    // The renderer may be a script, whose own children have to be ended too.
    #[cfg(unix)]
    command.process_group(0);
    // A kuberc can turn on plugins and Helm by default.
    command.env("KUBERC", "off").env("GIT_ALLOW_PROTOCOL", "none");
    // Nothing can listen on port 0.
    for name in ["HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy"] {
        command.env(name, "http://127.0.0.1:0");
    }
    // Go uses no proxy for loopback addresses. But if it takes itself for a CGI program, it refuses all plain HTTP.
    command.env_remove("NO_PROXY").env_remove("no_proxy").env("REQUEST_METHOD", "GET");
    // With fewer garbage collections, it takes a quarter less time. Near the limit it has to collect anyway.
    command.env("GOGC", std::env::var_os("GOGC").unwrap_or_else(|| "400".into()));
    command.env("GOMEMLIMIT", format!("{}MiB", MAX_MEMORY_MIB * 3 / 4));
    Ok(command)
}

/// `None` if the time ran out. However this returns, the process has ended.
pub fn run(command: &mut Command, timeout: Duration, delay: &SignalDelay) -> io::Result<Option<ExitStatus>> {
    delay.check()?;
    let mut child = command.spawn()?;
    let outcome = wait(&mut child, timeout, delay);
    if !matches!(outcome, Ok(Some(_))) {
        #[cfg(unix)]
        let _ = process::kill_process_group(Pid::from_child(&child), Signal::KILL);
        child.kill()?;
        child.wait()?;
    }
    match outcome? {
        Some(status) if status.code() == Some(NOT_FOUND.into()) => Err(ErrorKind::NotFound.into()),
        status => Ok(status),
    }
}

fn wait(child: &mut Child, timeout: Duration, delay: &SignalDelay) -> io::Result<Option<ExitStatus>> {
    let start = Instant::now();
    while let Some(left) = timeout.checked_sub(start.elapsed()) {
        delay.check()?;
        if let Some(status) = child.wait_timeout(left.min(Duration::from_millis(50)))? {
            return Ok(Some(status));
        }
    }
    Ok(None)
}

/// `None` unless [`command`] started this process.
#[cfg(target_os = "linux")]
pub fn become_renderer() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    arguments.next().filter(|first| first == HIDDEN_ARGUMENT)?;
    // An emulator or a kernel without seccomp refuses some of these, and each has a second guard.
    let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
    let _ = limit_memory();
    let _ = forbid_network();
    let error = Command::new(arguments.next()?).args(arguments).exec();
    Some(if error.kind() == ErrorKind::NotFound { NOT_FOUND.into() } else { ExitCode::FAILURE })
}

#[cfg(not(target_os = "linux"))]
pub fn become_renderer() -> Option<ExitCode> {
    None
}

/// The limit is on data, not on address space, of which Go reserves far more than it uses.
#[cfg(target_os = "linux")]
fn limit_memory() -> io::Result<()> {
    use process::{Resource, Rlimit};

    let bytes = Some(process::getrlimit(Resource::Data).current.unwrap_or(u64::MAX).min(MAX_MEMORY_MIB << 20));
    Ok(process::setrlimit(Resource::Data, Rlimit { current: bytes, maximum: bytes })?)
}

/// Unlike a network namespace, a seccomp filter needs no privilege, so it works in CI's containers.
#[cfg(target_os = "linux")]
fn forbid_network() -> seccompiler::Result<()> {
    use seccompiler::{
        BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
    };

    let is_not_local =
        SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, libc::AF_UNIX.unsigned_abs().into())?;
    let rules = [(libc::SYS_socket, vec![SeccompRule::new(vec![is_not_local])?])];
    let refusal = SeccompAction::Errno(libc::ENETUNREACH.unsigned_abs());
    let filter = SeccompFilter::new(rules.into(), SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}
