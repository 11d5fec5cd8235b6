//! Whether the Endpoints controller and the mirroring controller can be switched off.

use serde::Serialize;

use super::{Dependents, Rbac, Snapshot};
use crate::auditlog::Reader;
use crate::index::Index;
use crate::model::text::shown;
use crate::model::{Group, Manager, Service, Text};

/// The API server serves `services/proxy` from Endpoints up to this version.
const LAST_MINOR_PROXYING_BY_ENDPOINTS: u32 = 36;

#[derive(Debug)]
pub struct Facts<'a> {
    pub server_version: &'a str,
    pub server_minor: u32,
    pub index: &'a Index,
    /// The groups whose Endpoints are mirrored, read whole.
    pub mirrored: &'a [Snapshot],
    pub dependents: &'a Dependents,
    /// `None` if we may not read it.
    pub rbac: Option<&'a Rbac>,
    /// `None` with no audit log.
    pub readers: Option<Vec<Reader>>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Readiness {
    pub ready: bool,
    pub server_version: String,
    pub endpoints_controller: Answer,
    pub mirroring_controller: Answer,
    /// The busiest first.
    pub readers: Option<Vec<Reader>>,
    /// Subjects that may read Endpoints but not slices. Leave to read is not use, so they stand in nobody's way.
    pub rbac_subjects: Option<Vec<String>>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Answer {
    pub ready: bool,
    pub blockers: Vec<Blocker>,
}

#[derive(Debug, Serialize)]
pub struct Blocker {
    pub reason: Reason,
    /// Empty for a reader.
    pub namespace: Text,
    /// Of the Service, or of the reader.
    pub name: Text,
    pub message: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub writers: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    DependsOnMirror,
    NoSlices,
    ApiBackend,
    GlusterVolume,
    Reader,
}

pub fn assess(facts: Facts<'_>) -> Readiness {
    let (mut endpoints_blockers, mut notes) = (Vec::new(), Vec::new());
    for group in facts.index.namespaces().into_iter().flat_map(|namespace| facts.index.groups(namespace)) {
        endpoints_blockers.extend(needs_endpoints_controller(&group, facts.dependents, &mut notes));
    }
    let selects_pods =
        |(namespace, name): &(Text, Text)| facts.index.service(namespace, name).is_some_and(Service::selects_pods);
    let affected = facts
        .readers
        .iter()
        .flatten()
        .filter(|reader| reader.named.as_ref().is_none_or(|named| named.iter().any(selects_pods)));
    endpoints_blockers.extend(affected.map(|reader| Blocker {
        reason: Reason::Reader,
        namespace: Text::default(),
        name: reader.user.as_str().into(),
        message: format!("reads Endpoints (as {}), which would go stale", shown(&reader.agent)),
        writers: Vec::new(),
    }));
    if facts.server_minor <= LAST_MINOR_PROXYING_BY_ENDPOINTS {
        notes.push(
            "This API server serves services/proxy from Endpoints, so that stops working for Services with a selector."
                .into(),
        );
    }
    let mirror_blockers =
        facts.mirrored.iter().filter_map(|snapshot| needs_mirror(snapshot, facts.dependents)).collect();
    let [endpoints_controller, mirroring_controller] =
        [endpoints_blockers, mirror_blockers].map(|blockers| Answer { ready: blockers.is_empty(), blockers });
    Readiness {
        ready: endpoints_controller.ready && mirroring_controller.ready,
        server_version: facts.server_version.into(),
        endpoints_controller,
        mirroring_controller,
        readers: facts.readers,
        rbac_subjects: facts.rbac.map(Rbac::reading_only_endpoints),
        notes,
    }
}

fn blocker(group: &Group, reason: Reason, message: String) -> Blocker {
    Blocker { reason, namespace: group.namespace.clone(), name: group.name.clone(), message, writers: Vec::new() }
}

fn needs_endpoints_controller(group: &Group, dependents: &Dependents, notes: &mut Vec<String>) -> Vec<Blocker> {
    let need = dependents.need(&group.namespace, &group.name);
    if !group.selects_pods() {
        notes.extend(
            need.map(|need| format!("Keep Endpoints {}/{}: {need}.", shown(&group.namespace), shown(&group.name))),
        );
        return Vec::new();
    }
    let has_slice = group.slices.iter().any(|slice| slice.manager == Manager::Controller);
    let no_slices = (!has_slice).then(|| {
        blocker(
            group,
            Reason::NoSlices,
            "has a selector but no slice: the EndpointSlice controller is off or stalled".into(),
        )
    });
    let is_volume = dependents.gluster.contains_key(&(group.namespace.clone(), group.name.clone()));
    let reason = if is_volume { Reason::GlusterVolume } else { Reason::ApiBackend };
    no_slices.into_iter().chain(need.map(|need| blocker(group, reason, need))).collect()
}

fn needs_mirror(snapshot: &Snapshot, dependents: &Dependents) -> Option<Blocker> {
    let (forecast, whole) = (&snapshot.forecast, snapshot.endpoints()?);
    // Empty Endpoints need the mirror only if something is going to fill them.
    forecast.mirrored().filter(|endpoints| !endpoints.is_empty() || whole.live_writer().is_some())?;
    let writers = whole.writers();
    let how = match (forecast.leftover_endpoints(), whole.tracker(), whole.live_writer()) {
        (Some(_), ..) => "they are left over from a selector (sliceguard repair)".into(),
        (.., Some(writer)) => writer,
        (_, Some(tracker), _) => format!("{tracker} deploys them (sliceguard convert)"),
        _ if writers.is_empty() => "they are hand-written (sliceguard migrate)".into(),
        _ => format!("{} wrote them (sliceguard migrate)", writers.join(", ")),
    };
    let caller = dependents.api_backends.get(&(forecast.stored.namespace.clone(), forecast.stored.name.clone()));
    let caller = caller.map(|backend| format!("; it backs {}", shown(&backend.caller))).unwrap_or_default();
    Some(Blocker {
        writers,
        ..blocker(
            &forecast.stored,
            Reason::DependsOnMirror,
            format!("depends on the mirror of its Endpoints: {how}{caller}"),
        )
    })
}
