//! Our Events: writing them so that any number of replicas give one between them, and reading the breaks that they record.

use k8s_openapi::api::core::v1::Event as CoreEvent;
use k8s_openapi::api::events::v1::{Event, EventSeries};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use k8s_openapi::jiff::Timestamp;
use kube::api::Patch;
use kube::{Api, ResourceExt as _};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::{patch_params, post_params};
use super::{Cluster, Error};
use crate::model::{Break, Breaks, BrokenLink, EventId, Severity, Text, keys};

/// The value of the annotation [`keys::BROKEN_BY_CHANGE`].
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    at: jiff::Timestamp,
    severity: Severity,
    ports: Vec<Text>,
    former_selector: Option<Text>,
}

/// The annotation that records these breaks of one finding, if there are any.
pub fn break_annotation(breaks: &Breaks) -> Option<(String, String)> {
    let first = breaks.values().max_by_key(|it| it.at)?;
    let (ports, former_selector) = (breaks.keys().map(|link| link.port.clone()), first.former_selector.as_ref());
    let record = Record {
        at: first.at,
        severity: first.severity,
        ports: ports.collect(),
        former_selector: former_selector.map(|it| it.as_str().into()),
    };
    Some((keys::BROKEN_BY_CHANGE.into(), json!(record).to_string()))
}

impl Cluster {
    /// Through the core API, which whoever may view a namespace may read. `None` if there is no such Event.
    pub(super) async fn recorded_breaks(&self, id: &EventId) -> Result<Option<Breaks>, Error> {
        let (events, name) = (Api::<CoreEvent>::namespaced(self.client.clone(), id.namespace()), id.name());
        let stored = self.send(&format!("get events/{name} in {}", id.namespace()), events.get_opt(&name)).await?;
        let Some(stored) = stored else { return Ok(None) };
        let record = stored.annotations().get(keys::BROKEN_BY_CHANGE).and_then(|text| serde_json::from_str(text).ok());
        let Some(Record { at, severity, ports, former_selector }) = record else { return Ok(Some(Breaks::new())) };
        let known = Break { at, severity, former_selector: former_selector.as_deref().map(Into::into) };
        let links = ports.into_iter().map(|port| BrokenLink { rule: id.rule, object: id.object.clone(), port });
        Ok(Some(
            links.filter(|_| !known.has_lapsed(jiff::Timestamp::now())).map(|link| (link, known.clone())).collect(),
        ))
    }

    /// Creates the Warning Event, or brings the one of that name up to date. One that says the same and was last seen
    /// after `fresh_from` is left alone. Each renewal puts off its expiry.
    pub async fn record_event(&self, event: &Event, fresh_from: Timestamp) -> Result<(), Error> {
        let Some(stored) = self.stored_event(event).await? else { return self.create_event(event).await };
        let last_seen = stored.series.as_ref().map(|series| &series.last_observed_time).or(stored.event_time.as_ref());
        let has = |event: &Event, key: &str| event.annotations().contains_key(key);
        let is_current = stored.note == event.note
            && !has(&stored, keys::RESOLVED)
            && (has(&stored, keys::BROKEN_BY_CHANGE) || !has(event, keys::BROKEN_BY_CHANGE))
            && last_seen.is_some_and(|time| time.0 >= fresh_from);
        if is_current {
            return Ok(());
        }
        let (count, now) = (count(&stored).saturating_add(1), Timestamp::now());
        let mut annotations = json!(event.annotations());
        annotations[keys::RESOLVED] = Value::Null;
        // Argo CD reads only `count` and the two timestamps.
        let renewal = json!({
            "metadata": {"annotations": annotations}, "message": event.note,
            "series": EventSeries { count, last_observed_time: MicroTime(now) },
            "count": count, "firstTimestamp": stored.event_time.as_ref().map(|time| Time(time.0)), "lastTimestamp": Time(now),
        });
        self.patch_event(&stored, renewal).await
    }

    /// If the Warning Event that `normal` is named after still stands, creates `normal` and marks that one as resolved.
    pub async fn resolve_event(&self, mut normal: Event) -> Result<(), Error> {
        let standing = self.stored_event(&normal).await?.filter(|it| !it.annotations().contains_key(keys::RESOLVED));
        let Some(stored) = standing else { return Ok(()) };
        // A finding that comes back has a higher count when it ends again.
        normal.metadata.name = Some(format!("{}.resolved-{}", stored.name_any(), count(&stored)));
        self.create_event(&normal).await?;
        let annotations = json!({keys::RESOLVED: Timestamp::now().to_string(), keys::BROKEN_BY_CHANGE: null});
        self.patch_event(&stored, json!({"metadata": {"annotations": annotations}})).await
    }

    async fn stored_event(&self, event: &Event) -> Result<Option<Event>, Error> {
        self.send(&action(event), self.events::<Event>(event).get_opt(&event.name_any())).await
    }

    async fn create_event(&self, event: &Event) -> Result<(), Error> {
        unless_second(self.send(&action(event), self.events(event).create(&post_params(), event)).await)
    }

    /// Only the core API lets an Event's text and its older fields be changed.
    async fn patch_event(&self, stored: &Event, mut patch: Value) -> Result<(), Error> {
        patch["metadata"]["resourceVersion"] = json!(stored.metadata.resource_version);
        let (events, name) = (self.events::<CoreEvent>(stored), stored.name_any());
        unless_second(self.send(&action(stored), events.patch(&name, &patch_params(), &Patch::Merge(patch))).await)
    }

    fn events<K: kube::Resource<Scope = kube::core::NamespaceResourceScope, DynamicType = ()>>(
        &self,
        beside: &Event,
    ) -> Api<K> {
        Api::namespaced(self.client.clone(), &beside.namespace().unwrap_or_default())
    }
}

fn action(event: &Event) -> String {
    format!("write events/{} in {}", event.name_any(), event.namespace().unwrap_or_default())
}

fn count(event: &Event) -> i32 {
    event.series.as_ref().map_or(1, |series| series.count)
}

/// A conflict means that another replica was first.
fn unless_second<T>(written: Result<T, Error>) -> Result<(), Error> {
    written.map(drop).or_else(|error| if error.is_conflict() { Ok(()) } else { Err(error) })
}
