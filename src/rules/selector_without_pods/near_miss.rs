//! With no change to go by: which workload a selector that matches nothing was meant for.

use crate::model::text::shown;
use crate::model::{Candidate, LabelSet, Service, ServiceLinks, keys, stem};
use crate::rules::Case;

/// A running workload that has the Service's name, or that declares its target port and has no Service.
pub fn nearest<'a>(service: &Service, case: &Case<'a>) -> Option<&'a Candidate> {
    // The platform's own pods are in nobody's files.
    let links = Some(case.links).filter(|_| case.sees_everything() || case.after.stored.namespace != "kube-system")?;
    let is_near = |it: &&Candidate| {
        it.template.is_serving()
            && !lacks_only_keys(service, it)
            && (are_namesakes(service, it) || (listens(service, it) && it.other_services.is_empty()))
    };
    links.nearby.iter().rev().filter(is_near).max_by_key(|it| (are_namesakes(service, it), shared(service, it)))
}

pub fn are_namesakes(service: &Service, candidate: &Candidate) -> bool {
    stem(&service.meta.name) == stem(candidate.object.workload().1)
}

fn listens(service: &Service, candidate: &Candidate) -> bool {
    service.ports.iter().any(|port| candidate.template.declares(port))
}

/// How many labels both have, of those that tell one workload from another.
fn shared(service: &Service, candidate: &Candidate) -> usize {
    let is_shared = |(key, value): &(&str, &str)| candidate.template.labels.get(key) == Some(value);
    service.selector.pairs().filter(|(key, _)| !keys::RELEASE_LABELS.contains(key)).filter(is_shared).count()
}

/// Whether the two agree in some label and disagree in none, and more than their release ties them together. The other
/// labels may then be set at run time.
pub fn lacks_only_keys(service: &Service, candidate: &Candidate) -> bool {
    let (selector, labels) = (&service.selector, &candidate.template.labels);
    let agrees = selector.pairs().any(|(key, value)| labels.get(key) == Some(value));
    let may_be_its_own = shared(service, candidate) > 0
        || are_namesakes(service, candidate)
        || candidate.template.ports.is_empty()
        || listens(service, candidate);
    agrees && may_be_its_own && selector.missing_from(labels).all(|(key, _)| labels.get(key).is_none())
}

/// A template that lacks only keys, and whose ready pods go without them too.
pub fn never_labelled<'a>(service: &Service, links: &'a ServiceLinks) -> Option<&'a Candidate> {
    links
        .nearby
        .iter()
        .find(|it| it.pod().is_none() && lacks_only_keys(service, it) && !may_get_keys(service, it, links))
}

/// Whether an operator, or the pods themselves, may yet set the labels. Until the pods are read, that is not known.
pub fn may_be_labelled_later(service: &Service, links: &ServiceLinks) -> bool {
    let may_be = |it: &Candidate| match it.pod() {
        Some(pod) => pod.operated && shared(service, it) > 0,
        None => lacks_only_keys(service, it) && may_get_keys(service, it, links),
    };
    links.nearby.iter().any(may_be)
}

fn may_get_keys(service: &Service, workload: &Candidate, links: &ServiceLinks) -> bool {
    let labels = &workload.template.labels;
    let own = || links.nearby.iter().filter(|it| it.pod().is_some() && labels.selects(&it.template.labels));
    let is_never_set = |(key, _): (&str, &str)| own().all(|pod| pod.template.labels.get(key).is_none());
    let has_ready_pod = own().filter_map(Candidate::pod).any(|pod| pod.ready);
    links.knows_pods() && !(has_ready_pod && service.selector.missing_from(labels).any(is_never_set))
}

/// The message and the fix, with only the labels that differ.
pub fn describe(service: &Service, nearest: Option<&Candidate>) -> (String, String) {
    let name = shown(&service.meta.name);
    let Some(Candidate { object, template, .. }) = nearest else {
        let message = format!("no pod matches the selector of Service {name} ({})", service.selector);
        return (message, "start the pods that it is for, or delete the Service if it is unused".into());
    };
    let wanted: LabelSet = service.selector.missing_from(&template.labels).collect();
    let has_the_value =
        |(key, value): &(&str, &str)| service.selector.get(key).is_none() && wanted.pairs().any(|(_, it)| it == *value);
    let by_key: LabelSet = template.labels.pairs().filter(|(key, _)| wanted.get(key).is_some()).collect();
    let found = if by_key.is_empty() { template.labels.pairs().filter(has_the_value).collect() } else { by_key };
    if found.is_empty() {
        let message = format!("no pod matches Service {name}: it selects {wanted}, which {object} lacks");
        (message, format!("add the label {wanted} to the pod template of {object}"))
    } else {
        let message = format!("no pod matches Service {name}: it selects {wanted}, and {object} has {found}");
        (message, format!("change {wanted} to {found} in the Service's selector"))
    }
}
