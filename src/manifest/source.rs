//! Finding files and decoding them.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileTypeExt as _;
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use walkdir::WalkDir;

use super::Unreadable;

const MOST_BYTES: u64 = 512 << 20;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// A file's text, with `\n` for every line ending and no byte order mark.
#[derive(Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
    /// A command feeds it, and nothing tells us whether that command failed.
    pub is_piped: bool,
}

/// Reads each path in turn. `-` is standard input, and a folder is searched for manifests, in the order of their names.
pub fn sources(paths: &[PathBuf]) -> impl Iterator<Item = Result<Source, Unreadable>> {
    paths.iter().flat_map(|path| files(path)).map(|file| {
        let path = file?;
        let name = if path == Path::new("-") { "<stdin>".into() } else { path.display().to_string() };
        match read(&path) {
            Ok(bytes) => Source::decode(name, &bytes).map(|source| Source { is_piped: is_pipe(&path), ..source }),
            Err(error) => Err(Unreadable { file: name, line: None, cause: error.to_string() }),
        }
    })
}

fn files(root: &Path) -> Vec<Result<PathBuf, Unreadable>> {
    if root == Path::new("-") || !root.is_dir() {
        return vec![Ok(root.into())];
    }
    let failed = |path: &Path, cause: String| Err(Unreadable { file: path.display().to_string(), line: None, cause });
    let is_manifest = |path: &Path| {
        path.extension().is_some_and(|found| EXTENSIONS.iter().any(|known| found.eq_ignore_ascii_case(known)))
    };
    let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    let visible = walk.filter_entry(|entry| {
        entry.depth() == 0
            || !(entry.file_name().as_encoded_bytes().starts_with(b".") || entry.file_name() == "node_modules")
    });
    let found: Vec<_> = visible
        .filter_map(|entry| match entry {
            Ok(entry) => (entry.file_type().is_file() && is_manifest(entry.path())).then(|| Ok(entry.into_path())),
            // A link back up the tree, or a dangling one that is not named like a manifest, hides nothing.
            Err(error) => {
                let (path, cause) = (error.path().unwrap_or(root), error.io_error()?);
                (cause.kind() != io::ErrorKind::NotFound || is_manifest(path)).then(|| failed(path, cause.to_string()))
            }
        })
        .collect();
    if found.is_empty() { vec![failed(root, "this folder holds no .yaml, .yml or .json file".into())] } else { found }
}

fn is_pipe(path: &Path) -> bool {
    path == Path::new("-") || path.metadata().is_ok_and(|metadata| metadata.file_type().is_fifo())
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other(format!("it is larger than {} MiB", MOST_BYTES >> 20));
    let input: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        let file = File::open(path)?;
        if file.metadata()?.len() > MOST_BYTES {
            return Err(too_large());
        }
        Box::new(file)
    };
    let mut bytes = Vec::new();
    if input.take(MOST_BYTES + 1).read_to_end(&mut bytes)? as u64 > MOST_BYTES { Err(too_large()) } else { Ok(bytes) }
}

impl Source {
    pub fn decode(name: String, bytes: &[u8]) -> Result<Self, Unreadable> {
        // A manifest starts with ASCII, so a NUL gives away UTF-16 that has no byte order mark.
        let guess = match bytes {
            [0, _, ..] => UTF_16BE,
            [_, 0, ..] => UTF_16LE,
            _ => UTF_8,
        };
        let (text, encoding, malformed): (_, &Encoding, _) = guess.decode(bytes);
        if let Some(place) = text.find('\0').or_else(|| text.find('\u{fffd}').filter(|_| malformed)) {
            let line = Some(text[..place].matches('\n').count() + 1);
            return Err(Unreadable {
                file: name,
                line,
                cause: format!("this is not {} text; save the file as UTF-8", encoding.name()),
            });
        }
        let mut text = text.into_owned();
        // Files that are joined with `cat` bring their byte order marks along.
        for (from, to) in [("\r\n", "\n"), ("\r", "\n"), ("\n\u{feff}", "\n"), ("}\u{feff}{", "}{")] {
            if text.contains(from) {
                text = text.replace(from, to);
            }
        }
        Ok(Self { name, text, is_piped: false })
    }
}
