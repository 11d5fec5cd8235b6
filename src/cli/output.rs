//! Standard output and standard error. Colour follows the terminal and `NO_COLOR`.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use anstream::ColorChoice;
use anyhow::Context as _;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::manifest::Problem;
use crate::report::Unchecked;

pub fn data(text: &str) -> anyhow::Result<()> {
    // Left to the stream, stripping makes a write of each stretch between two colours.
    match anstream::stdout().current_choice() {
        ColorChoice::Never => verbatim(&anstream::adapter::strip_str(text).collect::<String>()),
        _ => write(anstream::stdout().lock(), text),
    }
}

/// For users' own text, from which nothing may be stripped.
pub fn verbatim(text: &str) -> anyhow::Result<()> {
    write(std::io::stdout().lock(), text)
}

/// A reader that has gone, as `head` does, is no error: the command goes on, and keeps its exit code.
fn write(mut stdout: impl Write, text: &str) -> anyhow::Result<()> {
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

pub fn note(line: impl Display) {
    let _ = writeln!(anstream::stderr(), "{line}");
}

/// A count of objects, which shows only on a terminal and is cleared when dropped.
pub fn progress() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} read {human_pos} objects").expect("the template is valid");
    ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear)
}

pub fn unchecked(unchecked: &Unchecked) {
    unchecked.clauses().iter().for_each(|clause| note(format_args!("not checked: {clause}")));
}

/// A cause that is the same for many whole files, such as a missing program, is said once.
pub fn errors(errors: &[Problem]) {
    for alike in errors.chunk_by(|a, b| a.line.is_none() && (a.line, &a.cause) == (b.line, &b.cause)) {
        let file = if alike.len() > 1 {
            format!("{} and {} more", alike[0].file, alike.len() - 1).into()
        } else {
            alike[0].file.clone()
        };
        note(Problem { file, ..alike[0].clone() });
    }
}
