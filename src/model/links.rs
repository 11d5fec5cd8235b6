//! What lies on either side of one Service, as the index finds it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{
    Activity, Fit, Gap, IngressController, Key, Kind, Neighbour, Permission, Pod, PortSet, Purpose, Reference, Service,
    ServicePort, Template, Text, Unread,
};

#[derive(Clone, Debug, Default)]
pub struct ServiceLinks {
    /// The workloads and pods that the selector takes.
    pub selected: Vec<Candidate>,
    /// If it takes none: some that have one of its labels, the Service's name or one of its target ports. With no
    /// selector: those that have its name.
    pub nearby: Vec<Candidate>,
    pub pods_read: PodsRead,
    /// Sorted by referrer.
    pub referrals: Vec<Referral>,
    /// They are looked up only for a Service that a ServiceMonitor selects.
    pub prometheuses: Vec<Arc<Neighbour>>,
    /// If a router misses its port: the other Services whose names start with the same word.
    pub siblings: Vec<Arc<Service>>,
    /// If there is no Service: the selectorless ones that are written beside its backends, and that nothing feeds.
    pub unfed_services: Vec<Arc<Service>>,
    /// What is not known of the Service, its backends and its neighbours.
    pub gaps: Vec<Arc<Gap>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum PodsRead {
    /// None, or only some of those that the selector takes.
    #[default]
    No,
    /// The namespace has no pods at all.
    NoneExist,
    /// All that the selector takes.
    Selected,
}

/// A workload or a pod.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub object: Arc<Neighbour>,
    pub template: Arc<Template>,
    /// Some of the other Services that select it. They are looked up only if this Service misses all of its ports.
    pub other_services: Vec<Arc<Service>>,
}

impl Candidate {
    pub fn pod(&self) -> Option<&Pod> {
        self.object.pod()
    }
}

/// One reference that is for this Service, or that was before a change.
#[derive(Clone, Debug)]
pub struct Referral {
    pub referrer: Arc<Neighbour>,
    /// Its place among the referrer's.
    pub position: usize,
    /// It selects by labels, and no longer takes this Service.
    pub has_left: bool,
    /// `Missing` if the Service is.
    pub fit: Fit,
    /// `Unknown` for any referrer but an Ingress.
    pub controller: IngressController,
    /// Set only in the group with no name, which has the namespace's references that need a grant.
    pub permission: Option<Permission>,
    /// It selects by labels, and another of its Services answers for it: one that has its port, or else the first.
    pub is_served_elsewhere: bool,
    /// It is a monitor of an ExternalName, and selects no Service with its port that can have backends of its own.
    pub has_only_aliases: bool,
    /// The change that brings it also drops a working reference to this other Service.
    pub replaces: Option<Text>,
}

impl Referral {
    /// One that finds no Service.
    pub fn new(referrer: &Arc<Neighbour>, position: usize) -> Self {
        Self {
            referrer: Arc::clone(referrer),
            position,
            has_left: false,
            fit: Fit::Missing,
            controller: IngressController::Unknown,
            permission: None,
            is_served_elsewhere: false,
            has_only_aliases: false,
            replaces: None,
        }
    }

    pub fn finds_port(&self) -> bool {
        self.fit != Fit::Missing
    }

    pub fn reference(&self) -> &Reference {
        &self.referrer.references[self.position]
    }

    /// Whether its referrer is in another namespace than the Service.
    pub fn is_foreign(&self) -> bool {
        let own = &self.referrer.namespace;
        !own.is_empty() && self.reference().named().is_some_and(|(there, _)| there != own)
    }

    /// Whether it is foreign, and of a kind that needs no grant for that.
    pub fn is_uninvited(&self) -> bool {
        self.is_foreign() && !self.referrer.needs_grant(self.reference())
    }

    pub fn sends_requests(&self) -> bool {
        matches!(self.referrer.kind.purpose(), Purpose::Router | Purpose::ApiCaller)
    }
}

impl ServiceLinks {
    pub fn templates(&self) -> impl Iterator<Item = &Candidate> + Clone {
        self.selected.iter().filter(|it| it.pod().is_none())
    }

    pub fn pods(&self) -> impl Iterator<Item = (&Candidate, &Pod)> + Clone {
        self.selected.iter().filter_map(|it| Some((it, it.pod()?)))
    }

    /// Those that are meant to serve now.
    pub fn serving(&self) -> impl Iterator<Item = &Candidate> + Clone {
        self.running().filter(|it| it.template.is_serving())
    }

    /// The pods, and the workloads that have some or may have. Pods count for more than a template that is not rolled out.
    pub fn running(&self) -> impl Iterator<Item = &Candidate> + Clone {
        let has_pods = self.pods().next().is_some();
        self.selected.iter().filter(move |it| {
            it.template.activity != Activity::ScaledToZero && !(has_pods && it.template.hold.is_some())
        })
    }

    /// Says that a selected workload has not been rolled out, if one has not.
    pub fn hold(&self) -> Option<String> {
        let mut held = self.templates().filter(|it| it.template.is_serving());
        held.find_map(|it| {
            Some(format!("{} {}, so its template has not been rolled out", it.object, it.template.hold?))
        })
    }

    /// The ports that a router, a webhook or an APIService sends requests to. With no such referrer, those are all the
    /// ports of a Service that is exposed outside the cluster.
    pub fn ports_in_use<'s>(&self, service: &'s Service) -> BTreeSet<&'s ServicePort> {
        let (senders, ports) = (self.references().filter(|it| it.sends_requests()), PortSet::of(service));
        // Anybody can write an uninvited router, so it takes no port out of use.
        let is_exposed = service.exposed.contains(&true) && senders.clone().all(Referral::is_uninvited);
        let references: BTreeSet<_> = senders.filter(|it| it.finds_port()).map(Referral::reference).collect();
        references
            .into_iter()
            .flat_map(|it| ports.used_by(it))
            .chain(service.ports.iter().filter(|_| is_exposed))
            .collect()
    }

    pub fn knows_pods(&self) -> bool {
        self.pods_read != PodsRead::No
    }

    /// Whether an object of this kind may exist that is not here.
    pub fn may_lack(&self, kind: Kind) -> bool {
        self.gaps.iter().any(|gap| gap.unread == Unread::Kind(kind))
    }

    pub fn referrals_of(&self, referrer: &Key) -> &[Referral] {
        let order = |it: &Referral| {
            (it.referrer.kind, &it.referrer.namespace, &it.referrer.meta.name).cmp(&(
                referrer.kind,
                &referrer.namespace,
                &referrer.name,
            ))
        };
        let rest = &self.referrals[self.referrals.partition_point(|it| order(it).is_lt())..];
        &rest[..rest.partition_point(|it| order(it).is_eq())]
    }

    /// The references that are for this Service now.
    pub fn references(&self) -> impl Iterator<Item = &Referral> + Clone {
        self.referrals.iter().filter(|referral| !referral.has_left)
    }

    /// A measure of the work that judging it takes.
    pub fn size(&self) -> usize {
        self.selected.len() + self.nearby.len() + self.referrals.len()
    }
}
