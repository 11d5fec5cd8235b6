//! What can be told from the bare text of something that could not be read: is it any of our business, and why did it
//! fail?

use std::collections::BTreeSet;
use std::path::Path;

use super::validate::is_invisible;
use super::{Document, Entry, Problem};
use crate::model::Kind;

/// Those of Go templates, Jinja, ERB and ytt.
const TEMPLATE_MARKS: [&str; 4] = ["{{", "{%", "<%", "#@"];

/// Whether Helm would render the file.
pub fn is_helm_template(path: &Path, text: &str) -> bool {
    let is_charts = |folder: &Path| folder.ends_with("templates") && folder.with_file_name("Chart.yaml").exists();
    text.contains("{{") && std::path::absolute(path).is_ok_and(|path| path.ancestors().any(is_charts))
}

pub fn is_ytt(text: &str) -> bool {
    let is_directive =
        |line: &str| line.trim_start().starts_with("#@ ") || line.contains(": #@ ") || line.contains("- #@ ");
    text.contains("#@ ") && text.lines().any(is_directive)
}

/// The word after each `key:`, in YAML or JSON, and whether the key starts its line.
fn words_after<'a>(text: &'a str, key: &'a str) -> impl Iterator<Item = (&'a str, bool)> {
    let is_padding =
        |character: char| character.is_whitespace() || is_invisible(character) || "\"'".contains(character);
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    lines.flat_map(move |line| {
        line.match_indices(key).filter_map(move |(start, _)| {
            let rest = line[start + key.len()..].trim_start_matches(is_padding).strip_prefix(':')?;
            let ends_word = |character: char| !character.is_ascii_alphanumeric() && !"./".contains(character);
            Some((rest.trim_start_matches(is_padding).split(ends_word).next()?, start == 0))
        })
    })
}

impl Document<'_> {
    /// Whether it seems to be a Service, Endpoints or a slice, or a list with one. Routes and others name these kinds
    /// in their references, and Knative has a Service of its own.
    pub fn seems_ours(&self) -> bool {
        let text = self.text();
        let top = |key| words_after(text, key).filter(|(_, is_top)| *is_top).map(|(word, _)| word).collect::<Vec<_>>();
        let is_ours = |kind: &str| Kind::member(kind.trim_end_matches("List")).is_some();
        let is_our_version = |version: &str| !version.contains('.') || version.starts_with("discovery.");
        let (kinds, versions) = (top("kind"), top("apiVersion"));
        if kinds.iter().all(|kind| *kind == "List") {
            words_after(text, "kind").any(|(kind, _)| is_ours(kind))
                && words_after(text, "apiVersion").any(|(version, _)| is_our_version(version))
        } else {
            kinds.iter().any(|kind| is_ours(kind)) && (versions.is_empty() || versions.into_iter().any(is_our_version))
        }
    }

    /// Those that it names after `kind:`, and that of a pod template if it has containers.
    pub fn seeming_kinds(&self) -> BTreeSet<Kind> {
        let named =
            words_after(self.text(), "kind").filter_map(|(word, _)| Kind::all().find(|kind| kind.name() == word));
        let mut kinds: BTreeSet<_> =
            named.chain(self.text().contains("containers").then_some(Kind::PodTemplate)).collect();
        kinds.retain(|kind| !kind.is_member() || self.seems_ours());
        kinds
    }

    /// Whether the problem comes of the document's being a template. A mark within quotes breaks only its own line.
    pub fn is_template(&self, problem: &Problem) -> bool {
        let at_fault = problem.line.unwrap_or_default();
        self.lines().any(|(line, number)| {
            let line = if line.starts_with("# ") { "" } else { line.split(" # ").next().unwrap_or_default() };
            let code = line.split(['"', '\'']).next().unwrap_or_default();
            let has_mark = |text: &str| TEMPLATE_MARKS.iter().any(|mark| text.contains(mark));
            // envsubst can put in whole lines, and more than a plain variable can break a flow collection.
            let is_substituted = line.trim_start().starts_with("${") || number == at_fault && line.contains("${");
            has_mark(if number == at_fault { line } else { code }) || is_substituted
        })
    }

    /// Adds the likely reason, where it is one that the parser's own words hide.
    pub fn explain(&self, problem: Problem) -> Problem {
        if self.is_template(&problem) {
            let advice = "an unrendered template has to go through `helm template` or the like first";
            return Problem { cause: format!("{}; {advice}", problem.cause), ..problem };
        }
        let invisible = self.lines().filter_map(|(line, number)| {
            Some((line.split('#').next()?.chars().find(|character| is_invisible(*character))?, number))
        });
        let Some((character, line)) = invisible.min_by_key(|(_, line)| problem.line.map(|at| at.abs_diff(*line)))
        else {
            return problem;
        };
        let name = if character == '\u{a0}' { "a no-break space" } else { "an invisible character" };
        let advice =
            format!("line {line} has {name} (U+{:04X}), which YAML does not treat as a space", u32::from(character));
        Problem { cause: format!("{}; {advice}", problem.cause), ..problem }
    }

    fn lines(&self) -> impl Iterator<Item = (&str, usize)> {
        self.text().lines().zip(self.span.line..)
    }
}

impl<'a> Entry<'a> {
    /// Its own text, which may be only an item of a document.
    pub(super) fn part(&self) -> Document<'a> {
        Document { source: self.source, span: self.span, is_json: false }
    }
}
