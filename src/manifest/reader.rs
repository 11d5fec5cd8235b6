//! Reading files into a set, and deciding what to say of those that cannot be read.
//!
//! A file that is named on the command line is meant as a manifest, so whatever is wrong with it is an error. A folder
//! holds all sorts of files, so there only a broken Service, Endpoints object or slice is one.

use crate::model::Purpose;
use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::entry::Identity;
use super::flux::FluxPatches;
use super::kustomize::Inclusion;
use super::neighbours::is_neighbour;
use super::walk::Found;
use super::yaml::AliasBudget;
use super::{Document, Entry, Problem, Set, Source, triage};
use crate::model::text::{printable, shown};

#[derive(Debug)]
pub struct File {
    pub source: Source,
    /// Its path within the input, which says where it belongs.
    pub relative: PathBuf,
    pub is_named: bool,
    /// Otherwise it is read only because a kustomization includes it, and is never rewritten.
    pub is_input: bool,
    /// `--exclude` matches it, so nothing in it is reported.
    pub is_excluded: bool,
}

impl File {
    pub(super) fn new(found: &Found, source: Source) -> Self {
        Self { source, relative: found.relative.clone(), is_named: found.is_named, is_input: true, is_excluded: false }
    }
}

pub struct Reader<'a> {
    pub set: Set,
    default_namespace: &'a str,
    budget: AliasBudget,
    /// What is wrong with rendered objects, whichever overlay had it first.
    refused: HashSet<Problem>,
}

/// Whether a rule or `convert` reads the object.
pub fn matters(entry: &Entry<'_>) -> bool {
    matches!(entry.identity(), Identity::Ours(_)) || is_neighbour(entry) || FluxPatches::patches_endpoints(entry)
}

impl<'a> Reader<'a> {
    pub fn new(default_namespace: &'a str) -> Self {
        Self { set: Set::default(), default_namespace, budget: AliasBudget::default(), refused: HashSet::new() }
    }

    /// Adds each object once for each inclusion.
    pub fn add(&mut self, file: &Arc<File>, inclusions: &[Arc<Inclusion>]) {
        let source = &file.source;
        if source.text.trim().is_empty() && source.is_piped() {
            self.set.empty_pipe =
                Some(format!("{} is empty; did the command that writes it fail?", shown(&source.name)));
        }
        if !file.is_named && !source.text.contains("kind") {
            return;
        }
        if !file.is_named && triage::is_helm_template(&source.path, &source.text) {
            self.set.templates.push(Arc::clone(file));
            source.documents().for_each(|document| self.note_unread_reader(&document));
            return;
        }
        let (mut has_objects, is_json_file) = (false, source.path.extension().is_some_and(|found| found == "json"));
        for document in source.documents() {
            let (mut problems, mut is_exhausted) = (Vec::new(), false);
            let read = document.read(&mut self.budget, &mut |entry| {
                has_objects |= entry.is_object();
                // Its comments can pass for YAML keys.
                if file.is_named && is_json_file && !document.is_json && !entry.is_object() {
                    problems.push(entry.problem("this is neither JSON nor a manifest"));
                }
                problems.extend(take(&mut self.set, file, entry, inclusions, self.default_namespace).err());
            });
            if let Err(error) = read {
                if document.text().contains("containers") {
                    self.set.neighbours.unread.extend(file.relative.parent().map(PathBuf::from));
                }
                self.note_unread_reader(&document);
                let problem = source.problem(error.line, error.cause);
                let is_over_limit = error.is_over_limit && !document.is_template(&problem);
                let is_ours =
                    if is_over_limit { source.documents().any(|it| it.seems_ours()) } else { document.seems_ours() };
                if file.is_named || is_ours {
                    problems.push(problem);
                } else if document.text().contains("apiVersion") {
                    self.set.passed_over.push(problem);
                }
                is_exhausted = is_over_limit;
            }
            for problem in problems {
                self.refuse(file, &document, problem);
            }
            if is_exhausted {
                break;
            }
        }
        if file.is_input && (has_objects || file.is_named) {
            self.set.files.push(Arc::clone(file));
        }
    }

    /// The entry has the value that kustomize printed, and the place where the object is written.
    pub fn add_rendered(&mut self, file: &Arc<File>, entry: Entry<'_>, inclusion: Inclusion) {
        if file.is_excluded && !is_neighbour(&entry) {
            return;
        }
        let document = Document { source: &file.source, span: entry.span, is_json: false };
        let (overlay, is_ours) =
            (inclusion.overlay.clone().unwrap_or_default(), matches!(entry.identity(), Identity::Ours(_)));
        // A mistyped kind is found when the file itself is read.
        if let Err(problem) = take(&mut self.set, file, entry, &[Arc::new(inclusion)], self.default_namespace)
            && is_ours
            && self.refused.insert(problem.clone())
        {
            let cause = format!("{} (in kustomization {overlay})", problem.cause);
            self.refuse(file, &document, Problem { cause, ..problem });
        }
    }

    fn note_unread_reader(&mut self, document: &Document<'_>) {
        if let Some(kind) =
            document.seeming_kinds().find(|kind| matches!(kind.purpose(), Purpose::Monitor | Purpose::Reader))
        {
            self.set.unread_reader.get_or_insert((kind, Arc::clone(&document.source.name)));
        }
    }

    fn refuse(&mut self, file: &Arc<File>, document: &Document<'_>, problem: Problem) {
        // Looking for the reason takes a pass over the document, which may be a list of many broken items.
        const MAX_EXPLAINED: usize = 100;
        if self.set.errors.len() >= MAX_EXPLAINED {
            self.set.errors.push(file.source.traced(problem));
        } else if file.is_named || !document.is_template(&problem) {
            self.set.errors.push(file.source.traced(document.explain(problem)));
        } else {
            self.set.templates.push(Arc::clone(file));
        }
    }

    pub fn finish(mut self) -> Set {
        // Each overlay of a base repeats what is wrong with the base.
        keep_first(&mut self.set.notes, Clone::clone);
        keep_first(&mut self.set.misspelt_endpoints, Clone::clone);
        keep_first(&mut self.set.templates, Arc::as_ptr);
        if let [first, others @ ..] = &self.set.templates[..] {
            let (name, advice) = (printable(&first.source.name), "helm template CHART | sliceguard check -");
            self.set.notes.push(match others.len() {
                0 => format!("{name} is an unrendered template, and is left out; render it first, as in: {advice}"),
                more => format!(
                    "{name} and {more} more are unrendered templates, and are left out; render them first, as in: {advice}"
                ),
            });
        }
        self.set.sort();
        self.set
    }
}

fn keep_first<T, K: Eq + std::hash::Hash>(items: &mut Vec<T>, key: impl Fn(&T) -> K) {
    let mut seen = HashSet::new();
    items.retain(|item| seen.insert(key(item)));
}

fn take(
    set: &mut Set,
    file: &Arc<File>,
    entry: Entry<'_>,
    inclusions: &[Arc<Inclusion>],
    default_namespace: &str,
) -> Result<(), Problem> {
    match entry.identity() {
        // Its directives are comments, so it can be parsed, as something that it is not.
        Identity::Ours(_) if triage::is_ytt(entry.text()) => Err(entry.problem("this has ytt directives")),
        Identity::Ours(kind) => set.add(file, entry, kind, inclusions, default_namespace),
        Identity::Mistyped(cause) if file.is_named || entry.is_object() => Err(entry.problem(cause)),
        Identity::NoManifest(cause) if file.is_named => Err(entry.problem(cause)),
        _ => {
            if entry.is_template_of_ours() {
                let advice = "the objects of an OpenShift Template are left out; render it first, as in: \
                              oc process --local -f FILE | sliceguard check -";
                set.notes.push(entry.problem(advice).as_note());
            }
            if entry.is_object() {
                *if is_neighbour(&entry) { &mut set.count } else { &mut set.other_kinds } += inclusions.len();
            }
            set.flux_patches.add(&entry);
            set.neighbours.add(file, &entry, inclusions, default_namespace);
            set.notes.extend(entry.invisible_key().map(|problem| problem.as_note()));
            Ok(())
        }
    }
}
