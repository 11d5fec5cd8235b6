//! A file's bytes as text, and back.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::Problem;
use super::paths::{is_stdin, shown_name};
use super::syntax::{Span, line_breaks};

const MAX_BYTES: u64 = 512 << 20;

#[derive(Debug)]
pub struct Source {
    pub path: PathBuf,
    /// As it is shown.
    pub name: Arc<str>,
    /// With no byte order mark. Its lines end in `\n` or `\r\n`.
    pub text: String,
    /// The encoding that its byte order mark gave.
    marked: Option<&'static Encoding>,
    /// Some bytes were no text, and were replaced, as kubectl replaces them.
    is_lossy: bool,
    /// Some lines ended in a bare `\r`, which is a line break to YAML.
    had_returns: bool,
    pub(super) templates: OnceLock<Templates>,
}

impl Source {
    /// `-` is standard input.
    pub fn read(path: &Path) -> Result<Self, Problem> {
        read_bytes(path).map(|bytes| Self::decode(path, &bytes)).map_err(|error| Problem::of_file(path, error))
    }

    pub fn decode(path: &Path, bytes: &[u8]) -> Self {
        let (text, _, is_lossy) = UTF_8.decode(bytes);
        let (mut text, marked) = (text.into_owned(), Encoding::for_bom(bytes).map(|(encoding, _)| encoding));
        let mut returns = memchr::memchr_iter(b'\r', text.as_bytes());
        let had_returns = returns.any(|at| text.as_bytes().get(at + 1) != Some(&b'\n'));
        if had_returns {
            text = text.split("\r\n").map(|part| part.replace('\r', "\n")).collect::<Vec<_>>().join("\r\n");
        }
        Self {
            path: path.into(),
            name: shown_name(path),
            text,
            marked,
            is_lossy,
            had_returns,
            templates: OnceLock::new(),
        }
    }

    /// Text with a byte order mark, if this had one.
    pub fn with_mark<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if self.marked.is_some() { format!("\u{feff}{text}").into() } else { text.into() }
    }

    /// Other text, saved the way that this was.
    pub fn encode(&self, text: &str) -> Vec<u8> {
        let text = self.with_mark(text);
        match self.marked {
            Some(encoding) if encoding == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Some(encoding) if encoding == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => text.as_bytes().into(),
        }
    }

    /// For those who write the text out again.
    pub fn require_lossless(&self) -> Result<(), Problem> {
        let Some(place) = self.is_lossy.then(|| self.text.find('\u{fffd}')).flatten() else { return Ok(()) };
        let cause = format!("this is not {} text; save the file as UTF-8", self.marked.unwrap_or(UTF_8).name());
        Err(self.problem(line_breaks(&self.text[..place]) + 1, cause))
    }

    /// A diff has to match the file's bytes.
    pub fn require_patchable(&self) -> Result<(), Problem> {
        let fault = match self.marked {
            Some(encoding) if encoding != UTF_8 => "is UTF-16",
            _ if self.had_returns => "has lines that end in a bare carriage return",
            _ => return Ok(()),
        };
        let advice = "use --in-place without --diff, or save it as UTF-8 with LF or CRLF line ends";
        Err(Problem::of_file(&self.path, format_args!("this file {fault}, so a diff would not apply to it; {advice}")))
    }

    /// A command feeds it, and nothing tells us whether that command failed.
    pub fn is_piped(&self) -> bool {
        is_stdin(&self.path) || self.path.metadata().is_ok_and(|metadata| is_fifo(&metadata))
    }

    pub fn slice(&self, span: Span) -> &str {
        &self.text[span.start..span.end]
    }

    pub fn problem(&self, line: usize, cause: impl Into<String>) -> Problem {
        Problem { file: Arc::clone(&self.name), line: Some(line), cause: cause.into() }
    }
}

#[cfg(unix)]
fn is_fifo(metadata: &std::fs::Metadata) -> bool {
    std::os::unix::fs::FileTypeExt::is_fifo(&metadata.file_type())
}

#[cfg(not(unix))]
fn is_fifo(_: &std::fs::Metadata) -> bool {
    false
}

fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other(format!("it is larger than {} MiB", MAX_BYTES >> 20));
    let mut bytes = Vec::new();
    let input: Box<dyn Read> = if is_stdin(path) {
        Box::new(io::stdin())
    } else {
        let file = File::open(path)?;
        let size = Some(file.metadata()?.len()).filter(|size| *size <= MAX_BYTES).ok_or_else(too_large)?;
        bytes.try_reserve_exact(usize::try_from(size).unwrap_or_default())?;
        Box::new(file)
    };
    if input.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES { Err(too_large()) } else { Ok(bytes) }
}

/// Where the documents of a stream came from.
#[derive(Debug, Default)]
pub struct Templates(pub Vec<Part>);

#[derive(Debug)]
pub struct Part {
    /// Its first line in the stream.
    pub start: usize,
    /// The file and the line, unless the document names no template.
    pub place: Option<(Arc<str>, usize)>,
}
