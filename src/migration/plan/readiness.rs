//! Whether the Endpoints controller and the mirroring controller can be switched off.

use serde::Serialize;

use super::dependents::Need;
pub use super::dependents::Reason;
use super::{Dependents, FullObject, Rbac};
use crate::forecast::Forecast;
use crate::index::Index;
use crate::migration::auditlog::{LoggedReader, Summary};
use crate::model::text::{listed, shown};
use crate::model::{Environment, Group, KubernetesVersion, Manager, Service, Text, kind_names};

/// The API server serves `services/proxy` from Endpoints up to this version.
const LAST_MINOR_PROXYING_BY_ENDPOINTS: u32 = 36;

#[derive(Debug)]
pub struct Facts<'a> {
    pub server_version: &'a str,
    pub version: KubernetesVersion,
    /// 0 if we may not list them.
    pub api_server_leases: usize,
    pub index: &'a Index,
    /// From [`needs_mirror`].
    pub mirror_blockers: Vec<Blocker>,
    pub dependents: &'a Dependents,
    /// `None` if we may not read it.
    pub rbac: Option<&'a Rbac>,
    /// `None` with no audit log.
    pub logs: Option<Summary>,
    pub notes: Vec<String>,
    pub ignores_unknown_readers: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Readiness {
    pub ready: bool,
    pub server_version: String,
    /// How many can be seen. Each writes its own audit log.
    pub api_servers: Option<usize>,
    pub endpoints_controller: ControllerVerdict,
    pub mirroring_controller: ControllerVerdict,
    /// The busiest first.
    pub readers: Option<Vec<LoggedReader>>,
    /// The audit logs lack some of the reads, as a note explains.
    pub logs_have_gaps: bool,
    /// Subjects that may read Endpoints but not slices. A permission does not show that it is used, so they block nothing.
    pub rbac_subjects: Option<Vec<String>>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct ControllerVerdict {
    pub ready: bool,
    pub blockers: Vec<Blocker>,
    /// What will or may stop working, though it does not stand in the way.
    pub caveats: Vec<String>,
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

pub fn assess(facts: Facts<'_>) -> Readiness {
    let (mut endpoints_blockers, mut notes) = (Vec::new(), facts.notes);
    let (mut empty, mut possibly_read, mut caveats) = (Vec::new(), Vec::new(), Vec::new());
    for group in facts.index.namespaces().into_iter().flat_map(|namespace| facts.index.groups(namespace)) {
        let (needs, possible): (Vec<_>, Vec<_>) =
            facts.dependents.needs(&group).into_iter().partition(|it| it.is_certain);
        endpoints_blockers.extend(needs_endpoints_controller(&group, needs, &mut notes));
        if let Some(need) = possible.into_iter().next().filter(|_| group.selects_pods()) {
            possibly_read.push((need.summary, format!("{}/{}", shown(&group.namespace), shown(&group.name))));
        }
        let is_blocker =
            || facts.mirror_blockers.iter().any(|it| (&it.namespace, &it.name) == (&group.namespace, &group.name));
        if may_be_filled(&group) && !is_blocker() {
            empty.push(format!("{}/{}", shown(&group.namespace), shown(&group.name)));
        }
    }
    if !empty.is_empty() {
        notes.push(format!(
            "Endpoints {} are empty now. If a program fills them, it needs the mirroring controller.",
            listed(empty)
        ));
    }
    let logs_have_gaps = facts.logs.as_ref().is_some_and(Summary::has_gaps);
    let api_servers = api_servers(facts.index, facts.api_server_leases);
    notes.extend(limits_of_logs(facts.logs.as_ref(), api_servers));
    let readers = facts.logs.and_then(|logs| logs.readers);
    let selects_pods =
        |(namespace, name): &(Text, Text)| facts.index.service(namespace, name).is_some_and(Service::selects_pods);
    let affected = readers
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
    notes.extend(readers.iter().flatten().filter_map(|reader| reads_what_is_gone(reader, facts.index)));
    if facts.version.minor <= LAST_MINOR_PROXYING_BY_ENDPOINTS {
        let proxy = "services/proxy will stop working for Services with a selector, as this API server serves it from Endpoints";
        caveats.push(proxy.into());
    }
    let hidden = kind_names(facts.dependents.hidden_readers());
    let hidden = hidden.map(|kinds| format!("you may not list {kinds}, so a reader among those is not seen"));
    if facts.ignores_unknown_readers {
        caveats.extend(hidden);
    } else {
        let log = match readers {
            None => Some("there is no --audit-log that records reads of Endpoints"),
            Some(_) => logs_have_gaps.then_some("the audit log is incomplete"),
        };
        endpoints_blockers.extend(log.map(String::from).into_iter().chain(hidden).map(|cause| Blocker {
            reason: Reason::UnknownReaders,
            namespace: Text::default(),
            name: Text::default(),
            message: format!("Readers are unknown: {cause}. To take that risk, give --ignore-unknown-readers."),
            writers: Vec::new(),
        }));
    }
    possibly_read.sort();
    for same in possibly_read.chunk_by(|a, b| a.0 == b.0) {
        caveats.push(format!("for Service {}, {}", listed(same.iter().map(|(_, service)| service)), same[0].0));
    }
    let [endpoints_controller, mirroring_controller] =
        [(endpoints_blockers, caveats), (facts.mirror_blockers, Vec::new())]
            .map(|(blockers, caveats)| ControllerVerdict { ready: blockers.is_empty(), blockers, caveats });
    Readiness {
        ready: endpoints_controller.ready && mirroring_controller.ready,
        server_version: facts.server_version.into(),
        api_servers,
        endpoints_controller,
        mirroring_controller,
        readers,
        logs_have_gaps,
        rbac_subjects: facts.rbac.map(Rbac::reading_only_endpoints),
        notes,
    }
}

/// Empty Endpoints that the controller would mirror. The field manager that emptied them leaves no trace.
fn may_be_filled(group: &Group) -> bool {
    let is_empty = group.endpoints.as_ref().is_some_and(|it| it.is_empty() && !it.by_controller);
    is_empty && !is_patroni_config(group) && Forecast::of(group.clone(), Environment::default()).mirrored().is_some()
}

/// Patroni keeps its settings in the annotations of these.
fn is_patroni_config(group: &Group) -> bool {
    group.name.ends_with("-config") && group.service.as_deref().is_some_and(Service::only_holds_endpoints)
}

/// A CI runner or an operator may wait for the Endpoints of each Service that it makes and later deletes.
fn reads_what_is_gone(reader: &LoggedReader, index: &Index) -> Option<String> {
    let is_gone = |(namespace, name): &&(Text, Text)| index.group(namespace, name).objects().next().is_none();
    let gone = listed(
        reader
            .named
            .iter()
            .flatten()
            .filter(is_gone)
            .map(|(namespace, name)| format!("{}/{}", shown(namespace), shown(name))),
    );
    (!gone.is_empty()).then(|| {
        format!("{} read Endpoints {gone}, which do not exist now. If such Services have a selector, it needs the Endpoints controller.", shown(&reader.user))
    })
}

/// Either sign may be missing or too low: a managed cluster lists a load balancer's address in `default/kubernetes`.
fn api_servers(index: &Index, leases: usize) -> Option<usize> {
    let endpoints = index.group("default", "kubernetes").endpoints;
    let addresses = endpoints.map_or(0, |endpoints| endpoints.backends().count());
    Some(leases.max(addresses)).filter(|count| *count > 0)
}

/// The ways in which a reader could be missing from the logs.
fn limits_of_logs(logs: Option<&Summary>, api_servers: Option<usize>) -> Vec<String> {
    let mut notes = Vec::from_iter(match api_servers {
        Some(1) => None,
        Some(count) => Some(format!(
            "There are {count} API servers, and each logs only its own requests. Give --audit-log the log of each one, or an export that holds them all."
        )),
        None => Some("The API servers cannot be counted. Each logs only its own requests, so give --audit-log the log of each one.".into()),
    });
    let Some(logs) = logs else { return notes };
    if logs.readers.is_none() {
        notes.push("The audit log records no read of Endpoints, not even the control plane's, so its policy leaves reads out. On GKE, turn on Data Access audit logs for the Kubernetes Engine API.".into());
        return notes;
    }
    if !logs.has_gets_or_lists {
        notes.push("The audit log records watches of Endpoints, but no get or list. On AKS, export kube-audit, not kube-audit-admin.".into());
    }
    if !logs.has_watches {
        notes.push("The audit log records no watch of Endpoints, not even the control plane's, so it is too short or leaves watches out. Most readers only watch.".into());
    }
    notes.extend(logs.span.map(|(first, last)| {
        format!("The audit log runs from {first:.0} to {last:.0}. A watch that was open for all of that time is not in it, and a watch can last for hours.")
    }));
    notes
}

fn blocker(group: &Group, reason: Reason, message: String) -> Blocker {
    Blocker { reason, namespace: group.namespace.clone(), name: group.name.clone(), message, writers: Vec::new() }
}

fn needs_endpoints_controller(group: &Group, needs: Vec<Need>, notes: &mut Vec<String>) -> Vec<Blocker> {
    let mut needs: Vec<_> = needs.into_iter().map(|need| (need.reason, need.text)).collect();
    if !group.selects_pods() {
        // No controller writes these Endpoints, so they outlast both.
        let keep = |(_, need)| format!("Keep Endpoints {}/{}: {need}.", shown(&group.namespace), shown(&group.name));
        notes.extend(needs.into_iter().filter(|_| group.endpoints.is_some()).map(keep));
        return Vec::new();
    }
    if !group.slices.iter().any(|slice| slice.manager == Manager::Controller) {
        let message = "has a selector but no slice: the EndpointSlice controller is off or stalled, or the namespace is being deleted";
        needs.insert(0, (Reason::NoSlices, message.into()));
    }
    needs.into_iter().map(|(reason, message)| blocker(group, reason, message)).collect()
}

/// `whole` is the group's Endpoints.
pub fn needs_mirror(forecast: &Forecast, whole: &FullObject, dependents: &Dependents) -> Option<Blocker> {
    // Empty Endpoints need the mirror only if something is going to fill them.
    let will_be_filled = whole.live_writer().is_some() && !is_patroni_config(&forecast.stored);
    forecast.mirrored().filter(|endpoints| !endpoints.is_empty() || will_be_filled)?;
    let writers = whole.writers();
    let how = match (forecast.leftover_endpoints(), whole.tracker(), whole.live_writer()) {
        (Some(_), ..) => "they are left over from a selector (sliceguard repair)".into(),
        (.., Some(writer)) => writer,
        (_, Some(tracker), _) => format!("{tracker} deploys them (sliceguard convert)"),
        _ if writers.is_empty() => "they are hand-written (sliceguard migrate)".into(),
        _ => format!("{} wrote them (sliceguard migrate)", writers.join(", ")),
    };
    let caller = dependents.api_caller(&forecast.stored);
    let caller = caller.map(|caller| format!("; it backs {caller}")).unwrap_or_default();
    Some(Blocker {
        writers,
        ..blocker(
            &forecast.stored,
            Reason::DependsOnMirror,
            format!("depends on the mirror of its Endpoints: {how}{caller}"),
        )
    })
}
