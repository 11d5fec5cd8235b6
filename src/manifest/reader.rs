//! Reading files into a set, and deciding what to say of those that cannot be read.
//!
//! A file that is named on the command line is meant as a manifest, so whatever is wrong with it is an error. A folder
//! holds all sorts of files, so there only a broken Service, Endpoints object or slice is one.

use std::collections::HashSet;
use std::sync::Arc;

use super::entry::Identity;
use super::flux::FluxPatches;
use super::kustomize::Inclusion;
use super::neighbours::is_neighbour;
use super::releases::Release;
use super::yaml::AliasBudget;
use super::{Document, Entry, File, OmissionKind, Problem, Set, triage};
use crate::model::text::shown;

pub struct SetBuilder {
    pub set: Set,
    budget: AliasBudget,
    /// What is wrong with rendered objects, whichever overlay had it first.
    refused: HashSet<Problem>,
}

/// Whether a rule or `convert` reads the object.
pub fn matters(entry: &Entry<'_>) -> bool {
    matches!(entry.identity(), Identity::Ours(_)) || is_neighbour(entry) || FluxPatches::patches_endpoints(entry)
}

impl SetBuilder {
    pub fn new(default_namespace: &str) -> Self {
        Self {
            set: Set { default_namespace: default_namespace.into(), ..Set::default() },
            budget: AliasBudget::default(),
            refused: HashSet::new(),
        }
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
            source.documents().for_each(|document| self.leave_template(file, &document));
            return;
        }
        let (mut has_objects, is_json_file) = (false, source.path.extension().is_some_and(|found| found == "json"));
        for document in source.documents() {
            let (mut problems, mut is_exhausted) = (Vec::new(), false);
            let read = document.read(&mut self.budget, &mut |entry| {
                has_objects |= entry.is_object();
                // Its comments can pass for YAML keys.
                if file.is_named && is_json_file && !document.is_json && !entry.is_object() {
                    problems.push((entry.problem("this is neither JSON nor a manifest"), document));
                }
                let part = entry.part();
                problems.extend(take(&mut self.set, file, entry, inclusions).err().map(|problem| (problem, part)));
            });
            if let Err(error) = read {
                let problem = source.problem(error.line, error.cause);
                let is_over_limit = error.is_over_limit && !document.is_template(&problem);
                let is_ours =
                    if is_over_limit { source.documents().any(|it| it.seems_ours()) } else { document.seems_ours() };
                if file.is_named || is_ours {
                    problems.push((problem, document));
                } else if document.text().contains("apiVersion") && document.is_template(&problem) {
                    self.leave_template(file, &document);
                } else if document.text().contains("apiVersion") {
                    let kind = if document.seeming_kinds().is_empty() {
                        OmissionKind::OtherKind
                    } else {
                        OmissionKind::Unreadable
                    };
                    self.set.omissions.add_text(file, &document, problem, kind);
                }
                is_exhausted = is_over_limit;
            }
            for (problem, part) in problems {
                self.refuse(file, &part, problem);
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
        let document = entry.part();
        let (overlay, is_ours) =
            (inclusion.overlay.clone().unwrap_or_default(), matches!(entry.identity(), Identity::Ours(_)));
        // A mistyped kind is found when the file itself is read.
        if let Err(problem) = take(&mut self.set, file, entry, &[Arc::new(inclusion)])
            && is_ours
            && self.refused.insert(problem.clone())
        {
            let cause = format!("{} (in kustomization {overlay})", problem.cause);
            self.refuse(file, &document, Problem { cause, ..problem });
        }
    }

    fn leave_template(&mut self, file: &File, part: &Document<'_>) {
        let cause = "this is an unrendered template; render it first, as in: helm template CHART | sliceguard check -";
        self.set.omissions.add_text(file, part, file.source.problem(part.span.line, cause), OmissionKind::Template);
    }

    fn refuse(&mut self, file: &File, part: &Document<'_>, problem: Problem) {
        if file.is_named || !part.is_template(&problem) {
            self.set.omissions.add_text(file, part, file.source.traced(part.explain(problem)), OmissionKind::Error);
        } else {
            self.leave_template(file, part);
        }
    }

    pub fn finish(mut self) -> Set {
        // Each overlay of a base repeats what is wrong with the base.
        keep_first(&mut self.set.notes);
        keep_first(&mut self.set.misspelt_endpoints);
        self.set.sort();
        self.set
    }
}

fn keep_first<T: Clone + Eq + std::hash::Hash>(items: &mut Vec<T>) {
    let mut seen = HashSet::new();
    items.retain(|item| seen.insert(item.clone()));
}

fn take(set: &mut Set, file: &Arc<File>, entry: Entry<'_>, inclusions: &[Arc<Inclusion>]) -> Result<(), Problem> {
    match entry.identity() {
        // Its directives are comments, so it can be parsed, as something that it is not.
        Identity::Ours(_) if triage::is_ytt(entry.text()) => Err(entry.problem("this has ytt directives")),
        Identity::Ours(kind) => set.add(file, entry, kind, inclusions),
        Identity::Mistyped(cause) if file.is_named || entry.is_object() => Err(entry.problem(cause)),
        Identity::NoManifest(cause) if file.is_named => Err(entry.problem(cause)),
        _ => {
            if let Some(cause) = entry.why_left_out() {
                set.omissions.add_text(file, &entry.part(), entry.problem(cause), OmissionKind::Unreadable);
            }
            if entry.is_object() {
                *if is_neighbour(&entry) { &mut set.count } else { &mut set.other_kinds } += inclusions.len();
            }
            set.flux_patches.add(&entry);
            set.releases.extend(inclusions.first().and_then(|_| Release::of(&entry)));
            set.add_neighbour(file, &entry, inclusions);
            set.notes.extend(entry.invisible_key().map(|problem| problem.as_note()));
            Ok(())
        }
    }
}
