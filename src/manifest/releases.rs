//! Flux's HelmReleases, Argo CD's Applications and Flagger's Canaries, which bring objects that are in no file.

use std::sync::Arc;

use super::Entry;
use crate::model::text::{digest, has_variable, shown};
use crate::model::{Gap, Text, Unread};

#[derive(Debug)]
pub struct Release {
    /// Of its name and its `spec`.
    pub digest: u64,
    /// Where its objects go, if it says.
    namespace: Option<Text>,
    /// The workload that a Canary copies under other labels.
    pub copies: Option<Text>,
    pub gap: Arc<Gap>,
}

impl Release {
    pub fn of(entry: &Entry<'_>) -> Option<Self> {
        let (group, kind, name, spec) =
            (entry.api_version()?.split_once('/')?.0, entry.kind()?, entry.metadata("name")?, &entry.value["spec"]);
        let namespace = match (group, kind) {
            ("helm.toolkit.fluxcd.io", "HelmRelease") => {
                spec["targetNamespace"].as_str().or(entry.metadata("namespace"))
            }
            ("argoproj.io", "Application") => spec["destination"]["namespace"].as_str(),
            ("flagger.app", "Canary") => entry.metadata("namespace"),
            ("argoproj.io", "ApplicationSet") => None,
            _ => return None,
        };
        let place = entry.source.place(entry.span.line);
        let reason = format!("{kind} {} may bring a Service or pods that seem to be missing", shown(name));
        Some(Self {
            digest: digest(&(name, namespace, spec.to_string())),
            namespace: namespace.filter(|it| !has_variable(it)).map(Text::from),
            copies: spec["targetRef"]["name"].as_str().map(Text::from),
            gap: Gap::new(Unread::File(place.file, Some(place.line)), reason).into(),
        })
    }

    /// `namespace` is `None` for manifests that state none.
    pub fn may_reach(&self, namespace: Option<&str>) -> bool {
        self.namespace.as_ref().zip(namespace).is_none_or(|(own, other)| own == other)
    }
}
