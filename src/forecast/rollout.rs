//! What the workload controllers make of the pods of a workload that is written.

use std::collections::HashSet;

use crate::model::{Candidate, Neighbour, Service, ServiceLinks, Template, Write};

/// Turns the pods of `after` into those that the Service will select once the written workloads have rolled out.
/// `before` has the pods that it selected until now.
pub fn roll_out(service: &Service, writes: &[&Write], before: &ServiceLinks, after: &mut ServiceLinks) {
    let rollouts: Vec<_> = writes.iter().filter_map(|write| write.neighbour()).filter_map(rollout).collect();
    if rollouts.is_empty() {
        return;
    }
    let selected: HashSet<_> = after.pods().map(|(pod, _)| &pod.object.meta.name).collect();
    let is_new = |pod: &&Candidate| !selected.contains(&pod.object.meta.name);
    let formerly: Vec<_> = before.pods().map(|(pod, _)| pod).filter(is_new).cloned().collect();
    after.selected.extend(formerly);
    after.selected.retain_mut(|it| {
        if it.pod().is_none() {
            return true;
        }
        match rollouts.iter().find(|(workload, ..)| workload.workload() == it.object.workload()) {
            Some((_, old, Some(new))) => it.template = replaced(&it.template, old, new).into(),
            Some((_, _, None)) => return false,
            None => {}
        }
        service.selector.selects(&it.template.labels)
    });
}

/// A workload with its old template and, unless it is deleted, its new one.
type Rollout<'a> = (&'a Neighbour, &'a Template, Option<&'a Template>);

fn rollout([old, new]: [Option<&Neighbour>; 2]) -> Option<Rollout<'_>> {
    Some((old?, old?.template.as_deref()?, new.and_then(|new| new.template.as_deref())))
}

/// What a pod has beyond its template, its successor will be given too: an injected sidecar, or a label set at run time.
fn replaced(pod: &Template, old: &Template, new: &Template) -> Template {
    let is_templated = |key: &str| old.labels.get(key).is_some() || new.labels.get(key).is_some();
    let labels = pod.labels.pairs().filter(|(key, _)| !is_templated(key)).chain(new.labels.pairs()).collect();
    let injected = pod.ports.iter().filter(|port| !old.ports.contains(port) && !new.ports.contains(port));
    let (own, sidecars) = new.ports.split_at(new.ports.len() - new.sidecar_ports);
    let ports = own.iter().chain(injected).chain(sidecars).cloned().collect();
    Template { labels, ports, activity: pod.activity, hold: None, ..new.clone() }
}
