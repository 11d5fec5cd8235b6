//! Asking kustomize whether it would treat slices as it treats the Endpoints that they replace.
//!
//! A copy of each kustomization is rendered with the slices in place. The rendered slices have to equal the slices of
//! the rendered Endpoints.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::{as_written, slices_of};
use crate::manifest::{Application, Edits, Entry, Member, Problem, Replacements, Rewritten, Set, in_parallel};
use crate::model::keys;
use crate::model::text::printable;

/// An annotation that follows a slice through the render, and gives the position of its Endpoints among the candidates.
const MARK: &str = "sliceguard.io/trial";

/// The candidates that have to stay as they are, each with the reason.
pub fn objections<'a>(set: &Set, candidates: &[&'a Member]) -> Vec<(&'a Member, String)> {
    let (mut by_file, mut seen) = (HashMap::<_, Vec<_>>::new(), HashSet::new());
    for member in candidates.iter().filter(|member| seen.insert((member.location.id(), member.written_name()))) {
        by_file.entry(Arc::as_ptr(&member.location.file)).or_default().push(*member);
    }
    let trials = set.rendered.iter().map(|application| {
        let files: HashSet<_> = application.files.iter().map(|(_, file)| Arc::as_ptr(file)).collect();
        (application, files.iter().filter_map(|file| by_file.get(file)).flatten().copied().collect::<Vec<_>>())
    });
    let trials: Vec<_> = trials.filter(|(_, members)| !members.is_empty()).collect();
    let mut objections = Vec::new();
    in_parallel(&trials, |(application, members)| trial(application, members), |_, found| objections.extend(found));
    objections
}

fn trial<'a>(application: &Application, members: &[&'a Member]) -> Vec<(&'a Member, String)> {
    let name = printable(&application.name);
    let uses = format!(
        "kustomization {name} has a patch, replacement or transformer that uses them, and would not use a slice; \
         to convert them anyway, name this file alone"
    );
    let rendered = match changes(application, members).map(|changes| application.render_with(&changes)) {
        Ok(Ok(Some(rendered))) => rendered,
        Ok(Err(failure)) => {
            let reason = format!("kustomization {name} could not be rendered with the slices: {failure}");
            application.trial_error.get_or_init(|| members[0].location.problem(&reason));
            return members.iter().map(|member| (*member, reason.clone())).collect();
        }
        _ if members.len() == 1 => return vec![(members[0], uses)],
        // kustomize does not say which of them it missed.
        _ => return members.chunks(members.len().div_ceil(2)).flat_map(|half| trial(application, half)).collect(),
    };
    let mut actual = HashMap::<_, Vec<_>>::new();
    for mut slice in rendered {
        let mark = slice.pointer_mut("/metadata/annotations").and_then(|it| it.as_object_mut()?.remove(MARK));
        if let Some(position) = mark.and_then(|mark| mark.as_str()?.parse::<usize>().ok()) {
            actual.entry(position).or_default().push(comparable(slice));
        }
    }
    let mut expected = HashMap::<_, Vec<_>>::new();
    for endpoints in &application.endpoints {
        let slices = converted(&endpoints.location.entry(endpoints.value.clone())).unwrap_or_default();
        let key = (endpoints.location.id(), endpoints.written_name.as_str());
        expected.entry(key).or_default().extend(slices.into_iter().map(comparable));
    }
    let objection = |(position, member): (usize, &&'a Member)| {
        let actual = actual.remove(&position).unwrap_or_default();
        let expected = expected.remove(&(member.location.id(), member.written_name())).unwrap_or_default();
        let link = |slice: &Value| slice["metadata"]["labels"][keys::SERVICE_NAME].clone();
        if actual == expected {
            None
        } else if actual.iter().zip(&expected).any(|(actual, expected)| link(actual) != link(expected)) {
            let reason = format!(
                "kustomization {name} renames their Service, and would not change the label by which a slice names it; \
                 add a nameReference or a replacement for that label first"
            );
            Some((*member, reason))
        } else {
            Some((*member, uses.clone()))
        }
    };
    members.iter().enumerate().filter_map(objection).collect()
}

/// An error means that the Endpoints are complete only once they are patched.
fn changes<'a>(application: &'a Application, members: &[&Member]) -> Result<Edits<'a>, Problem> {
    let mut by_file = HashMap::<_, Replacements<usize>>::new();
    for (position, member) in members.iter().enumerate() {
        let of_file = by_file.entry(Arc::as_ptr(&member.location.file)).or_default();
        of_file.entry(&member.location, member.written_name()).or_insert(position);
    }
    let marked = |entry: &Entry<'_>, position: &usize| {
        let mut slices = converted(entry)?;
        for slice in &mut slices {
            json_patch::merge(slice, &json!({"metadata": {"annotations": {MARK: position.to_string()}}}));
        }
        Ok(slices)
    };
    let changed =
        application.files.iter().filter_map(|(real, file)| Some((real, file, by_file.get(&Arc::as_ptr(file))?)));
    changed.map(|(real, file, plans)| Ok((&**real, Rewritten::new(file, plans, true, marked)?.text()))).collect()
}

fn converted(endpoints: &Entry<'_>) -> Result<Vec<Value>, Problem> {
    slices_of(endpoints).map(|(slices, unknowns)| as_written(&slices, &unknowns))
}

/// A slice's own name means nothing, and a suffix lands in another place in it.
fn comparable(mut slice: Value) -> Value {
    if let Some(metadata) = slice["metadata"].as_object_mut() {
        metadata.retain(|key, value| key != "name" && *value != json!({}));
    }
    slice
}
