//! Tracing the output of `helm template` back to the templates, which it names in `# Source:` comments.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, LazyLock};

use ignore::WalkBuilder;

use super::paths::{normalised, shown_name};
use super::source::{Part, Templates};
use super::{Problem, Source};
use crate::model::Place;

/// The working directory may be a whole home folder.
const MAX_SEARCHED: usize = 50_000;
const MAX_DEPTH: usize = 8;

/// The folders of the charts in the working directory, by the charts' names.
static CHARTS: LazyLock<HashMap<String, Vec<PathBuf>>> = LazyLock::new(|| {
    let mut charts = HashMap::<_, Vec<_>>::new();
    let entries = WalkBuilder::new(".").max_depth(Some(MAX_DEPTH)).git_global(false).build().take(MAX_SEARCHED);
    for file in entries.flatten().filter(|entry| entry.file_name() == "Chart.yaml") {
        let values = Source::read(file.path()).and_then(|source| source.values()).unwrap_or_default();
        if let Some(name) = values.first().and_then(|chart| chart["name"].as_str()) {
            charts.entry(name.into()).or_default().push(normalised(&file.path().join("..")));
        }
    }
    charts
});

impl Templates {
    pub fn of(source: &Source) -> Self {
        if !source.text.contains("# Source: ") {
            return Self::default();
        }
        let parts = source.documents().map(|document| {
            let mut head = document.text().lines().take_while(|line| line.starts_with(['#', '-']));
            let template = head.find_map(|line| line.strip_prefix("# Source: "));
            Part { start: document.span.line, place: template.and_then(|name| place(name.trim(), document.text())) }
        });
        Self(parts.collect())
    }

    /// For a line of the stream.
    pub fn place_of(&self, line: usize) -> Option<(Arc<str>, usize)> {
        self.0[..self.0.partition_point(|part| part.start <= line)].last()?.place.clone()
    }
}

/// `name` starts with the chart's name, which need not be that of its folder.
fn place(name: &str, rendered: &str) -> Option<(Arc<str>, usize)> {
    let (chart, within) = name.split_once('/')?;
    if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
        return None;
    }
    let mut files: Vec<_> = CHARTS.get(chart).into_iter().flatten().map(|folder| folder.join(within)).collect();
    if files.len() > 1 {
        files.retain(|file| file.is_file());
    }
    let file = if let [only] = &files[..] { only } else { Path::new(name) };
    let line = file.is_file().then(|| first_line(&Source::read(file).ok()?.text, rendered)).flatten();
    Some((shown_name(file), line.unwrap_or(1)))
}

/// Where the template starts its first object of the rendered one's kind.
fn first_line(template: &str, rendered: &str) -> Option<usize> {
    let kind = rendered.lines().find(|line| line.starts_with("kind:"))?.trim_end();
    let lines: Vec<_> = template.lines().collect();
    let at = lines.iter().position(|line| line.trim_end() == kind)?;
    Some(if at > 0 && lines[at - 1].starts_with("apiVersion:") { at } else { at + 1 })
}

impl Source {
    pub fn place(&self, line: usize) -> Place {
        let (file, line) = self.template_of(line).unwrap_or_else(|| (Arc::clone(&self.name), line));
        Place { file, line, overlays: Vec::new() }
    }

    /// The problem at the Helm template that it came from, if there is one.
    pub fn traced(&self, problem: Problem) -> Problem {
        let Some((line, (file, start))) = problem.line.and_then(|line| Some((line, self.template_of(line)?))) else {
            return problem;
        };
        Problem { file, line: Some(start), cause: format!("{} (line {line} of {})", problem.cause, self.name) }
    }

    fn template_of(&self, line: usize) -> Option<(Arc<str>, usize)> {
        self.templates
            .get_or_init(|| if self.is_piped() { Templates::of(self) } else { Templates::default() })
            .place_of(line)
    }
}
