//! Following the links: from a Service to its workloads and referrers, and from those back to their Services.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::links::Links;
use super::monitors::too_wide_gap;
use super::{Overlay, Source, View};
use crate::model::{
    Activity, Candidate, Fact, Fit, Gap, IngressController, Kind, Neighbour, Object, PodsRead, PortSet, Purpose, Reads,
    Reference, Referral, Service, ServiceKey, ServiceLinks, Template, Text,
};

/// A namespace can have thousands of workloads on port 8080. A near miss is seldom only the hundredth of those.
const MAX_NEARBY: usize = 32;
const MAX_OTHER_SERVICES: usize = 64;
/// How many Services one lookup goes through for the ports that its monitors miss. The index is held meanwhile.
const MAX_MONITORED: usize = 20_000;

fn takes(service: &Service, neighbour: &Neighbour, template: &Template) -> bool {
    service.selects_pods()
        && if neighbour.pod().is_some() {
            service.selector.selects(&template.labels)
        } else {
            template.may_match(&service.selector) && neighbour.may_make_pod_of(&service.selector)
        }
}

fn order(neighbour: &Neighbour) -> (Kind, &Text, &Text) {
    (neighbour.kind, &neighbour.namespace, &neighbour.meta.name)
}

/// The order of a list in the index is that of the watch, which differs between replicas.
fn ordered<'a>(found: impl Iterator<Item = &'a Arc<Neighbour>>) -> Vec<&'a Arc<Neighbour>> {
    let mut found: Vec<_> = found.collect();
    found.sort_by_key(|it| order(it));
    found.dedup_by_key(|it| order(it));
    found
}

/// The Service to look up the links of.
#[derive(Clone, Copy, Debug)]
pub struct Lookup<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub service: Option<&'a Service>,
    /// Its referrals before a change.
    pub earlier: &'a [Referral],
    /// It is changed itself, so it answers for a monitor that finds its port in none of its Services. Otherwise the
    /// first of those does.
    pub is_changed: bool,
}

impl<'a> Lookup<'a> {
    pub fn of(namespace: &'a str, name: &'a str, service: Option<&'a Service>) -> Self {
        Self { namespace, name, service, earlier: &[], is_changed: false }
    }
}

impl<'a> View<'a> {
    /// What refers to a Service. The empty name stands for no Service, and has the monitors that select none and the
    /// references that need a grant.
    pub fn referrers(self, lookup: Lookup<'a>) -> ServiceLinks {
        let Lookup { namespace, name, service, earlier, .. } = lookup;
        let mut found = Vec::new();
        for there in [namespace, ""] {
            self.neighbours(there, move |links| links.referrers(name, service)).for_each(|it| found.push(it));
        }
        if found.is_empty() && earlier.is_empty() && !name.is_empty() {
            return ServiceLinks { gaps: self.gaps(lookup, &[]), ..ServiceLinks::default() };
        }
        let (mut referrals, ports) = (Vec::new(), service.map(PortSet::of));
        let was_served: BTreeSet<_> = earlier.iter().filter(|it| it.finds_port()).map(Referral::reference).collect();
        let (mut room, mut too_wide) = (MAX_MONITORED, Vec::new());
        let place = (!lookup.is_changed).then_some((namespace, name));
        let classes = LazyCell::new(|| self.neighbours("", Links::cluster_wide).map(Arc::as_ref).collect::<Vec<_>>());
        let mut add = |referrer: &Arc<Neighbour>, positions: &mut dyn Iterator<Item = usize>, has_left: bool| {
            // A referrer that selects has one selector for all of its ports.
            let (mut elsewhere, mut beside_alias) = (None, None);
            let controller = match referrer.kind {
                Kind::Ingress => referrer.ingress_controller(classes.iter().copied()),
                _ => IngressController::Unknown,
            };
            for position in positions {
                let reference = &referrer.references[position];
                let fit = ports.as_ref().filter(|_| !has_left).map_or(Fit::Missing, |it| it.fit(reference, controller));
                let is_served_elsewhere = fit == Fit::Missing && reference.selector().is_some() && {
                    let served = elsewhere.get_or_insert_with(|| self.served_elsewhere(reference, place, &mut room));
                    served.has(&reference.port)
                        || (self.looks_further(reference, namespace) && !was_served.contains(reference))
                };
                let has_only_aliases = referrer.kind.purpose() == Purpose::Monitor
                    && service.is_some_and(Service::is_external_name)
                    && reference.selector().is_none_or(|_| {
                        let served =
                            beside_alias.get_or_insert_with(|| self.served_beside_aliases(reference, &mut room));
                        !served.has(&reference.port) && !self.looks_further(reference, namespace)
                    });
                let found = Referral::new(referrer, position);
                referrals.push(Referral { has_left, fit, controller, is_served_elsewhere, has_only_aliases, ..found });
            }
            too_wide.extend(elsewhere.or(beside_alias).filter(|_| room == 0).map(|_| too_wide_gap(referrer)));
        };
        let is_for_this = |reference: &Reference| reference.may_be_for(namespace, name, service);
        for referrer in ordered(found.into_iter()) {
            let counts = |at: &usize| {
                is_for_this(&referrer.references[*at]) && self.is_followed(referrer, &referrer.references[*at])
            };
            add(referrer, &mut (0..referrer.references.len()).filter(counts), false);
        }
        for former in earlier.chunk_by(|a, b| Arc::ptr_eq(&a.referrer, &b.referrer)) {
            if former[0].reference().selector().is_some()
                && let Some(Object::Neighbour(referrer)) = self.get(&former[0].referrer.key())
            {
                let has_left =
                    |at: &usize| referrer.references.get(*at).is_some_and(|reference| !is_for_this(reference));
                add(&referrer, &mut former.iter().map(|it| it.position).filter(has_left), true);
            }
        }
        let strays =
            (name.is_empty() && self.has_listed(namespace)).then(|| self.neighbours(namespace, Links::monitors));
        for monitor in strays.into_iter().flatten() {
            if self.selected(&monitor.references[0]).next().is_none() {
                add(monitor, &mut (0..monitor.references.len()), false);
            }
        }
        if name.is_empty() {
            referrals.extend(self.references_needing_grants(namespace));
        }
        referrals.sort_by(|a, b| order(&a.referrer).cmp(&order(&b.referrer)));
        let has_monitor = referrals.iter().any(|it| it.reference().reads == Reads::AsItsPrometheus);
        let cluster_wide = self.neighbours("", Links::cluster_wide).filter(|_| has_monitor);
        let prometheuses = cluster_wide.filter(|it| it.prometheus().is_some()).cloned().collect();
        let gaps = [self.gaps(lookup, &referrals), too_wide].concat();
        let misses_port = referrals.iter().any(|it| it.sends_requests() && !it.finds_port() && !it.is_foreign());
        let siblings = service.filter(|_| misses_port).map(|_| self.named_alike(namespace, name)).unwrap_or_default();
        ServiceLinks { referrals, prometheuses, siblings, gaps, ..ServiceLinks::default() }
    }

    /// A referrer of this namespace that cannot be read may be meant for any Service in it. Another tenant's is not.
    fn gaps(self, Lookup { namespace, name, .. }: Lookup<'_>, referrals: &[Referral]) -> Vec<Arc<Gap>> {
        let known =
            self.indexes().flat_map(|index| index.kind_gaps().iter().chain(index.unreadable_members(namespace, name)));
        let referring = referrals.iter().filter(|it| it.reference().reads != Reads::PossiblyEndpoints);
        let beside = self
            .neighbours(namespace, Links::with_gaps)
            .filter_map(|it| it.gap.as_ref())
            .filter(|gap| !gap.is_ordinary);
        let of_referrers = referring.filter_map(|it| it.referrer.gap.as_ref()).chain(beside);
        known.chain(of_referrers.filter(|gap| gap.only_about.is_some())).cloned().collect()
    }

    /// What refers to a Service, and the workloads and pods below it.
    pub fn links(self, lookup: Lookup<'a>) -> ServiceLinks {
        let (mut links, namespace) = (self.referrers(lookup), lookup.namespace);
        let Some(service) = lookup.service.filter(|service| !service.is_external_name()) else { return links };
        let candidate = |object: &Arc<Neighbour>, is_selected: bool| {
            let mut template = Arc::clone(object.template.as_ref()?);
            if (object.kind, template.activity) == (Kind::Deployment, Activity::ScaledToZero)
                && self.neighbours(namespace, |links| links.running(&object.meta.name)).next().is_some()
            {
                Arc::make_mut(&mut template).activity = Activity::Serving;
            }
            let is_reached =
                is_selected && (template.ports.is_empty() || service.ports.iter().any(|it| template.declares(it)));
            let others = self.selecting(namespace, object).filter(|other| other.meta.name != lookup.name);
            let other_services = others.take(if is_reached { 0 } else { MAX_OTHER_SERVICES }).cloned().collect();
            Some(Candidate { object: Arc::clone(object), template, other_services })
        };
        if !service.has_selector() {
            let namesakes = self.neighbours(namespace, |links| links.namesakes(lookup.name).iter().take(MAX_NEARBY));
            links.nearby = ordered(namesakes).into_iter().filter_map(|it| candidate(it, false)).collect();
            return links;
        }
        let is_taken = |it: &&Arc<Neighbour>| it.template.as_ref().is_some_and(|template| takes(service, it, template));
        let selected = self.neighbours(namespace, |links| links.workloads(&service.selector)).filter(is_taken);
        links.selected = ordered(selected).into_iter().filter_map(|it| candidate(it, true)).collect();
        if links.selected.is_empty() {
            let nearby =
                self.neighbours(namespace, |links| links.nearby(service).flat_map(|list| list.iter().take(MAX_NEARBY)));
            links.nearby = ordered(nearby).into_iter().filter_map(|it| candidate(it, false)).collect();
        }
        let workload_gap = |it: &Arc<Neighbour>| {
            let gap = it.gap.as_ref().filter(|gap| gap.only_about.is_none())?;
            let could_match = it.template.as_ref().is_none_or(|template| template.could_match(&service.selector));
            let matters = if is_taken(&it) { gap.doubts.has(Fact::ContainerPorts) } else { could_match };
            matters.then(|| Arc::clone(gap))
        };
        links.gaps.extend(self.neighbours(namespace, Links::with_gaps).filter_map(workload_gap));
        let about_one = links.selected.iter().chain(&links.nearby).filter_map(|it| it.object.gap.clone());
        links.gaps.extend(about_one.filter(|gap| gap.only_about.is_some()));
        let pods_read = |it: &Overlay| match it.index.count(Source::Objects(Kind::Pod)) {
            0 if it.read.has_list(Kind::Pod, namespace) => PodsRead::NoneExist,
            _ if it.read.has_pods(namespace, &service.selector) => PodsRead::Selected,
            _ => PodsRead::No,
        };
        links.pods_read = self.overlays().map(pods_read).max().unwrap_or_default();
        links
    }

    /// Each Service that selects the object's pods.
    pub fn selectors_of(self, neighbour: &Neighbour) -> BTreeSet<ServiceKey> {
        let namespace = &neighbour.namespace;
        self.selecting(namespace, neighbour).map(|it| (namespace.clone(), it.meta.name.clone())).collect()
    }

    /// Those, and each Service that the object refers to.
    pub fn concerned(self, neighbour: &Neighbour) -> BTreeSet<ServiceKey> {
        let mut found = self.selectors_of(neighbour);
        found.append(&mut self.allowed_by(neighbour));
        for same in neighbour.references.chunk_by(|a, b| a.target == b.target) {
            let named = same[0].named().filter(|_| self.is_followed(neighbour, &same[0]));
            found.extend(named.map(|(namespace, name)| (namespace.clone(), name.clone())));
            found.extend(neighbour.needs_grant(&same[0]).then(|| (neighbour.namespace.clone(), Text::default())));
            found.extend(self.selected(&same[0]).map(|(there, it)| (there.clone(), it.meta.name.clone())));
        }
        found
    }

    /// The names of the Services that select a workload which this one selects.
    pub fn siblings(self, namespace: &'a str, service: &'a Service) -> BTreeSet<&'a Text> {
        let is_taken = |it: &&Arc<Neighbour>| it.template.as_ref().is_some_and(|template| takes(service, it, template));
        let workloads = self.neighbours(namespace, |links| links.workloads(&service.selector)).filter(is_taken);
        workloads.flat_map(|it| self.selecting(namespace, it)).map(|it| &it.meta.name).collect()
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

    /// The other Services whose names have the same first word, as those of one chart do. None if there are many.
    fn named_alike(self, namespace: &str, name: &str) -> Vec<Arc<Service>> {
        let found = self.services(namespace, |found| found.links.named_alike(name)).filter(|it| it.meta.name != name);
        let found: BTreeMap<_, _> = found.take(MAX_NEARBY).map(|it| (&it.meta.name, Arc::clone(it))).collect();
        if found.len() < MAX_NEARBY { found.into_values().collect() } else { Vec::new() }
    }
}
