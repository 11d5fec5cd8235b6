//! Following the links: from a Service to its workloads and referrers, and from those back to their Services.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Source, View};
use crate::model::{
    Candidate, Kind, Neighbour, Object, Path, PodsRead, Reads, Reference, Referral, Selected, Service, Target,
    Template, Text,
};

/// A namespace can have thousands of workloads on port 8080. A near miss is seldom only the hundredth of those.
const MAX_NEARBY: usize = 32;
const MAX_OTHER_SERVICES: usize = 64;
/// A monitor that selects more Services than this is meant for whichever of them have its port.
const MAX_SELECTED: usize = 100;
/// To follow one object to more Services than this would hold the index for too long.
pub const MAX_CONCERNED: usize = 500;

fn takes(service: &Service, neighbour: &Neighbour, template: &Template) -> bool {
    service.selects_pods()
        && if neighbour.pod().is_some() {
            service.selector.selects(&template.labels)
        } else {
            template.may_match(&service.selector) && neighbour.may_make_pod_of(&service.selector)
        }
}

/// The order of a list in the index is that of the watch, which differs between replicas.
fn ordered<'a>(found: impl Iterator<Item = &'a Arc<Neighbour>>) -> Vec<&'a Arc<Neighbour>> {
    let key = |it: &&'a Arc<Neighbour>| (it.kind, &it.namespace, &it.meta.name);
    let mut found: Vec<_> = found.collect();
    found.sort_by_key(key);
    found.dedup_by_key(|it| key(it));
    found
}

impl<'a> View<'a> {
    /// What refers to a Service. `earlier` are its referrals before a change.
    pub fn referrers(self, namespace: &str, name: &str, service: Option<&'a Service>, earlier: &[Referral]) -> Path {
        let here = self.neighbours(namespace, |links| links.referrers(name, service));
        let from_all = self.neighbours("", |links| links.referrers(name, service));
        let mut referrals = Vec::new();
        let mut add = |referrer: &Arc<Neighbour>, position: usize, has_left: bool| {
            let reference = &referrer.references[position];
            let is_served_here = !has_left && service.is_some_and(|service| reference.finds_port_in(service));
            let was_served_here = |it: &Referral| !it.is_served_elsewhere && it.reference() == reference;
            let is_served_elsewhere = !is_served_here
                && (self.is_served(reference)
                    || (self.looks_further(reference, namespace) && !earlier.iter().any(was_served_here)));
            let referrer = Arc::clone(referrer);
            referrals.push(Referral { referrer, position, has_left, is_served_elsewhere, replaces: None });
        };
        let is_for_this = |reference: &Reference| reference.may_be_for(namespace, name, service);
        for referrer in ordered(here.chain(from_all)) {
            let positions = (0..referrer.references.len()).filter(|at| is_for_this(&referrer.references[*at]));
            positions.for_each(|position| add(referrer, position, false));
        }
        for former in earlier.iter().filter(|it| it.reference().selector().is_some()) {
            if let Some(Object::Neighbour(referrer)) = self.get(&former.referrer.key())
                && referrer.references.get(former.position).is_some_and(|reference| !is_for_this(reference))
            {
                add(&referrer, former.position, true);
            }
        }
        let has_monitor = referrals.iter().any(|it| it.reference().reads == Reads::AsItsPrometheus);
        let prometheuses = if has_monitor { self.prometheuses() } else { Vec::new() };
        Path { referrals, prometheuses, unseen: self.unseen(namespace), ..Path::default() }
    }

    /// Likewise, and with the workloads and pods below it.
    pub fn path(self, namespace: &str, name: &str, service: Option<&'a Service>, earlier: &[Referral]) -> Path {
        let mut path = self.referrers(namespace, name, service, earlier);
        let Some(service) = service.filter(|service| service.selects_pods()) else { return path };
        let candidate = |object: &Arc<Neighbour>| {
            let template = object.template.clone()?;
            let others = self.selecting(namespace, object).filter(|other| other.meta.name != name);
            let other_services = others.take(MAX_OTHER_SERVICES).cloned().collect();
            Some(Candidate { object: Arc::clone(object), template, other_services })
        };
        let is_taken = |it: &&Arc<Neighbour>| it.template.as_ref().is_some_and(|template| takes(service, it, template));
        let selected = self.neighbours(namespace, |links| links.workloads(&service.selector)).filter(is_taken);
        path.selected = ordered(selected).into_iter().filter_map(candidate).collect();
        if path.selected.is_empty() {
            let nearby =
                self.neighbours(namespace, |links| links.nearby(service).flat_map(|list| list.iter().take(MAX_NEARBY)));
            path.nearby = ordered(nearby).into_iter().filter_map(candidate).collect();
        }
        let reads = self.overlays().filter(|overlay| overlay.namespace == namespace);
        let reads = reads.filter(|it| it.scope.all_pods || it.scope.pods.contains(&service.selector));
        let has_none = |it: &super::Overlay| it.scope.all_pods && it.index.count(Source::Objects(Kind::Pod)) == 0;
        let read = reads.map(|it| if has_none(it) { PodsRead::NoneExist } else { PodsRead::Selected }).max();
        path.pods_read = read.filter(|_| !path.unseen.contains(Kind::Pod)).unwrap_or_default();
        path
    }

    /// The namespace and name of each Service that selects the object's pods, or that the object refers to.
    pub fn concerned(self, neighbour: &Neighbour) -> BTreeSet<(Text, Text)> {
        let namespace = &neighbour.namespace;
        let selecting = self.selecting(namespace, neighbour).map(|it| (namespace.clone(), it.meta.name.clone()));
        let mut found: BTreeSet<_> = selecting.collect();
        for reference in &neighbour.references {
            match &reference.target {
                Target::Named { namespace, name } => found.extend([(namespace.clone(), name.clone())]),
                Target::Selected(selected) => {
                    found.extend(
                        self.selected(reference, selected).map(|(there, it)| (there.clone(), it.meta.name.clone())),
                    );
                }
            }
        }
        found
    }

    fn selecting<'b>(self, namespace: &'b str, neighbour: &'b Neighbour) -> impl Iterator<Item = &'b Arc<Service>>
    where
        'a: 'b,
    {
        let view: View<'b> = self;
        neighbour.template.iter().flat_map(move |template| {
            let found = view.services(namespace, move |found| found.links.selecting(template));
            found.filter(move |service| takes(service, neighbour, template))
        })
    }

    /// Whether some Service that the reference selects has its port.
    fn is_served(self, reference: &Reference) -> bool {
        let Target::Selected(selected) = &reference.target else { return false };
        let mut services = self.selected(reference, selected).enumerate();
        services.any(|(place, (_, service))| place >= MAX_SELECTED || reference.finds_port_in(service))
    }

    /// Whether it also selects in a namespace that has not been listed.
    fn looks_further(self, reference: &Reference, namespace: &str) -> bool {
        let Target::Selected(selected) = &reference.target else { return false };
        selected.namespaces.as_ref().is_none_or(|names| names.iter().any(|name| name != namespace))
            && self.indexes().any(|index| index.is_limited)
    }

    fn selected<'b>(
        self,
        reference: &'b Reference,
        selected: &'b Selected,
    ) -> impl Iterator<Item = (&'b Text, &'b Arc<Service>)>
    where
        'a: 'b,
    {
        let view: View<'b> = self;
        let all = view.indexes().filter(|_| selected.namespaces.is_none()).flat_map(|index| index.namespaces.keys());
        selected.namespaces.iter().flatten().chain(all).flat_map(move |namespace| {
            let found = view.services(namespace, move |found| {
                let labelled = found.links.labelled(selected.selector.pairs());
                let every = labelled.is_none().then(|| found.groups.values()).into_iter().flatten();
                labelled.into_iter().flatten().chain(every.flat_map(|it| &it.service).map(|it| &it.value))
            });
            let is_taken = move |it: &&Arc<Service>| reference.may_be_for(namespace, &it.meta.name, Some(it));
            found.filter(is_taken).map(move |service| (namespace, service))
        })
    }

    fn prometheuses(self) -> Vec<Arc<Neighbour>> {
        self.neighbours("", super::links::Links::cluster_wide).filter(|it| it.prometheus().is_some()).cloned().collect()
    }
}
