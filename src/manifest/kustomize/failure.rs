//! Why a render failed, in words of our own.
//!
//! kustomize's messages quote literals, lines of env files and whole patches, so none of their text is passed on.

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use super::sandbox::MAX_MEMORY_MIB;
use crate::model::text::shell_word;

/// Words of kustomize's, and what they say about this machine.
const MACHINE_CAUSES: [(&str, &str); 5] = [
    ("unknown field \"buildMetadata\"", TOO_OLD),
    ("unknown field \"sortOptions\"", TOO_OLD),
    ("no space left on device", "the disk is full"),
    ("too many open files", "too many files are open"),
    ("permission denied", "it may not read a file"),
];
const TOO_OLD: &str = "it is older than kustomize 5 or kubectl 1.27";

/// Words of kustomize's, and what they say about the kustomization. The first that match count.
const BUILD_CAUSES: [(&str, &str); 18] = [
    ("Get \"http", "it names something remote, and sliceguard fetches nothing"),
    ("cycle detected", "kustomizations include each other"),
    ("plugins disabled", "it needs a plugin"),
    ("--enable-helm", "it needs Helm"),
    ("is not in or below", "it loads a file from outside its folder"),
    ("invalid Kustomization", "a kustomization has an unknown field, or a value of the wrong type"),
    ("already registered id", "an object is included twice"),
    ("MalformedYAMLError", "a file is not valid YAML"),
    ("unable to parse SM or JSON patch", "a patch cannot be parsed"),
    ("no resource matches strategic merge patch", "a patch matches no object"),
    ("failed to find unique target for patch", "a patch matches no object, or several"),
    ("operation does not apply", "a JSON patch names a path that its object does not have"),
    ("loading KV pairs", "a generator has a malformed literal or file"),
    ("illegally repeats the key", "a generator has a key twice"),
    ("cannot merge or replace", "a generator has no object to merge with or replace"),
    ("nothing selected by", "a replacement's source matches no object"),
    ("missing Resource metadata", "an object has no kind or no name"),
    ("missing metadata.name", "an object has no name"),
];

#[derive(Clone, Copy, Debug)]
pub struct Program {
    pub name: &'static str,
    pub verb: &'static str,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("neither kustomize nor kubectl is on PATH")]
    NoProgram,
    #[error("{} took more than {}; --render-timeout gives it longer", .0.name, humantime::format_duration(*.1))]
    TimedOut(Program, Duration),
    #[error("{} ran out of memory, of which it may take {MAX_MEMORY_MIB} MiB", .0.name)]
    OutOfMemory(Program),
    /// The program refuses the kustomization, as it would on any machine.
    #[error("{} failed: {}", .0.name, .1)]
    Build(Program, &'static str),
    /// The program cannot do its work here.
    #[error("{} failed: {}", .0.name, .1)]
    Broken(Program, String),
    #[error("kustomize cannot be run: {0}")]
    Io(#[from] io::Error),
}

impl Failure {
    /// `errors` is the program's standard error.
    pub(super) fn of_exit(program: Program, status: ExitStatus, errors: &str) -> Self {
        let starts_line = |start: &str| errors.lines().any(|line| line.starts_with(start));
        let find = |causes: &[(&str, &'static str)]| causes.iter().find(|it| errors.contains(it.0)).map(|it| it.1);
        let is_refusal = status.code() == Some(1) && (starts_line("Error: ") || starts_line("error: "));
        match find(&MACHINE_CAUSES) {
            Some(cause) => Self::Broken(program, cause.into()),
            None if is_refusal => Self::Build(program, find(&BUILD_CAUSES).unwrap_or("the build has an error")),
            None if errors.contains("out of memory") || errors.contains("cannot allocate memory") => {
                Self::OutOfMemory(program)
            }
            None => Self::Broken(program, status.to_string()),
        }
    }

    /// Whether the fault is in the files. Otherwise they were not looked at, and the command must not pass.
    pub fn is_in_repository(&self) -> bool {
        matches!(self, Self::Build(..))
    }

    /// How to see the program's own message for the kustomization in `folder`.
    pub fn advice(&self, folder: &str) -> Option<String> {
        let (Self::Build(Program { name, verb }, _) | Self::Broken(Program { name, verb }, _)) = self else {
            return None;
        };
        Some(format!("for its own message, which may hold secrets, run: {name} {verb} {}", shell_word(folder)))
    }
}
