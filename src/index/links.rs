//! Finding the two ends of a link in one namespace, with no scan.

use std::sync::Arc;

use super::lists::Lists;
use crate::model::text::{digest, has_variable};
use crate::model::{
    Anchor, Detail, LabelSelector, LabelSet, Neighbour, Purpose, Service, Target, TargetPort, Template, Text, keys,
    stem,
};

/// What an object is filed under.
#[derive(Clone, Copy, Hash)]
enum Tag<'a> {
    HasLabel((&'a str, &'a str)),
    /// One label of its selector. Anything that it selects has that label, so one is enough.
    Selects((&'a str, &'a str)),
    /// Its selector asks only for a label's key.
    SelectsKey(&'a str),
    /// Its selector asks for no particular label.
    SelectsAny,
    HasSelector,
    Stem(&'a str),
    /// The part of a Service's name before the first dash.
    FirstWord(&'a str),
    PortNumber(u16),
    PortName(&'a str),
    ClusterWide,
    /// A monitor of this namespace, wherever it looks.
    Monitor,
    /// Some of its fields are not known, and that may matter to a Service which it has no link to.
    HasGap,
    /// A grant for the routes of this namespace, to the Service of this name. An empty name stands for any.
    Grants(&'a str, &'a str),
    /// A route of this namespace with a reference that needs a grant.
    NeedsGrant,
    /// A Rollout that runs the template of this Deployment.
    Runs(&'a str),
}

/// Objects by the digest of a tag. Callers check what they find, so two tags with one digest do no harm.
#[derive(Debug)]
struct Postings<T>(Lists<u64, T>);

impl<T> Default for Postings<T> {
    fn default() -> Self {
        Self(Lists::default())
    }
}

impl<T> Postings<T> {
    fn get(&self, tag: Tag<'_>) -> &[Arc<T>] {
        self.0.get(&digest(&tag))
    }

    fn add(&mut self, tag: Tag<'_>, object: &Arc<T>) {
        self.0.add(digest(&tag), object);
    }

    fn remove(&mut self, tag: Tag<'_>, object: &Arc<T>) {
        self.0.remove(&digest(&tag), object);
    }

    /// The tag with the shortest list. A label that a whole release shares is thus seldom used.
    fn rarest<'a>(&self, tags: impl Iterator<Item = Tag<'a>>) -> Option<Tag<'a>> {
        tags.min_by_key(|tag| self.get(*tag).len())
    }
}

#[derive(Debug, Default)]
pub(super) struct Links {
    services: Postings<Service>,
    neighbours: Postings<Neighbour>,
    /// By the name of a Service, which need not exist.
    named: Lists<Text, Neighbour>,
}

/// The labels of a Service's selector that a template can have.
fn template_labels(selector: &LabelSet) -> impl Iterator<Item = (&str, &str)> {
    selector.pairs().filter(|(key, _)| !keys::RUN_TIME_LABELS.contains(key))
}

fn first_word(name: &str) -> Tag<'_> {
    Tag::FirstWord(name.split_once('-').map_or(name, |(first, _)| first))
}

fn service_tags(service: &Service) -> impl Iterator<Item = Tag<'_>> {
    service.labels.pairs().map(Tag::HasLabel).chain([first_word(&service.meta.name)])
}

fn own_tags(neighbour: &Neighbour) -> impl Iterator<Item = Tag<'_>> {
    let is_monitor =
        neighbour.kind.purpose() == Purpose::Monitor && neighbour.references.iter().any(|it| it.selector().is_some());
    let needs_grant = neighbour.references.iter().any(|it| neighbour.needs_grant(it));
    let runs = if let Some(Detail::Runs(name)) = neighbour.detail.as_deref() { Some(Tag::Runs(name)) } else { None };
    let grants = neighbour.grant().into_iter().flat_map(|grant| {
        grant.from.iter().flat_map(|(_, from)| grant.services.iter().map(move |service| Tag::Grants(from, service)))
    });
    let marks = [
        is_monitor.then_some(Tag::Monitor),
        neighbour.gap.as_ref().filter(|gap| gap.only_about.is_none() || !gap.is_ordinary).map(|_| Tag::HasGap),
        needs_grant.then_some(Tag::NeedsGrant),
        runs,
    ];
    marks.into_iter().flatten().chain(grants).chain(neighbour.template.iter().flat_map(|template| {
        let numbers = template.ports.iter().filter_map(|port| port.number).map(Tag::PortNumber);
        let names = template.ports.iter().filter(|port| !port.name.is_empty()).map(|port| Tag::PortName(&port.name));
        let others = numbers.chain(names).chain([Tag::Stem(stem(neighbour.workload().1))]);
        template.all_labels().map(Tag::HasLabel).chain(others)
    }))
}

fn selector_tags(selector: &LabelSelector) -> Vec<Tag<'_>> {
    match selector.anchor() {
        Anchor::EachOf(labels) | Anchor::OneOf(labels) => labels.into_iter().map(Tag::Selects).collect(),
        Anchor::Key(key) => vec![Tag::SelectsKey(key)],
        Anchor::None => vec![Tag::SelectsAny],
    }
}

impl Links {
    pub fn is_empty(&self) -> bool {
        self.services.0.is_empty() && self.neighbours.0.is_empty() && self.named.is_empty()
    }

    pub fn add_service(&mut self, service: &Arc<Service>) {
        let selecting = self.services.rarest(template_labels(&service.selector).map(Tag::Selects));
        service_tags(service).chain(selecting).for_each(|tag| self.services.add(tag, service));
    }

    pub fn remove_service(&mut self, service: &Arc<Service>) {
        let tags = service_tags(service).chain(service.selector.pairs().map(Tag::Selects));
        tags.for_each(|tag| self.services.remove(tag, service));
    }

    pub fn add_neighbour(&mut self, neighbour: &Arc<Neighbour>) {
        own_tags(neighbour).for_each(|tag| self.neighbours.add(tag, neighbour));
    }

    pub fn remove_neighbour(&mut self, neighbour: &Arc<Neighbour>) {
        own_tags(neighbour).for_each(|tag| self.neighbours.remove(tag, neighbour));
    }

    /// The referrer may be of another namespace.
    pub fn add_reference(&mut self, target: &Target, referrer: &Arc<Neighbour>) {
        match target {
            Target::Named { name, .. } => self.named.add(name.clone(), referrer),
            Target::Selected(selected) => {
                let mut tags = selector_tags(&selected.selector);
                if matches!(selected.selector.anchor(), Anchor::EachOf(_)) {
                    tags = Vec::from_iter(self.neighbours.rarest(tags.into_iter()));
                }
                tags.into_iter().chain([Tag::HasSelector]).for_each(|tag| self.neighbours.add(tag, referrer));
            }
        }
    }

    pub fn remove_reference(&mut self, target: &Target, referrer: &Arc<Neighbour>) {
        match target {
            Target::Named { name, .. } => self.named.remove(name, referrer),
            Target::Selected(selected) => {
                let tags = selector_tags(&selected.selector).into_iter().chain([Tag::HasSelector]);
                tags.for_each(|tag| self.neighbours.remove(tag, referrer));
            }
        }
    }

    pub fn add_cluster_wide(&mut self, neighbour: &Arc<Neighbour>) {
        self.neighbours.add(Tag::ClusterWide, neighbour);
    }

    pub fn remove_cluster_wide(&mut self, neighbour: &Arc<Neighbour>) {
        self.neighbours.remove(Tag::ClusterWide, neighbour);
    }

    pub fn referred_names(&self) -> impl Iterator<Item = &Text> {
        self.named.keys()
    }

    /// All that may refer to the Service, and perhaps others.
    pub fn referrers<'a>(
        &'a self,
        name: &str,
        service: Option<&'a Service>,
    ) -> impl Iterator<Item = &'a Arc<Neighbour>> {
        let selecting = service.filter(|_| !self.neighbours.get(Tag::HasSelector).is_empty());
        let tags = selecting.into_iter().flat_map(|service| {
            let rest = if has_variable(service.labels.as_str()) { Tag::HasSelector } else { Tag::SelectsAny };
            service.labels.pairs().flat_map(|pair| [Tag::Selects(pair), Tag::SelectsKey(pair.0)]).chain([rest])
        });
        self.named.get(name).iter().chain(tags.flat_map(|tag| self.neighbours.get(tag)))
    }

    pub fn cluster_wide(&self) -> &[Arc<Neighbour>] {
        self.neighbours.get(Tag::ClusterWide)
    }

    pub fn monitors(&self) -> &[Arc<Neighbour>] {
        self.neighbours.get(Tag::Monitor)
    }

    /// All that may let a route of namespace `from` use the Service, and perhaps others.
    pub fn grants<'a>(&'a self, from: &str, service: &str) -> impl Iterator<Item = &'a Arc<Neighbour>> + use<'a> {
        [(from, service), (from, ""), ("", service), ("", "")]
            .map(|(from, service)| self.neighbours.get(Tag::Grants(from, service)))
            .into_iter()
            .flatten()
    }

    pub fn needing_grants(&self) -> &[Arc<Neighbour>] {
        self.neighbours.get(Tag::NeedsGrant)
    }

    /// The Rollouts that run a Deployment's template.
    pub fn running(&self, deployment: &str) -> &[Arc<Neighbour>] {
        self.neighbours.get(Tag::Runs(deployment))
    }

    pub fn with_gaps(&self) -> &[Arc<Neighbour>] {
        self.neighbours.get(Tag::HasGap)
    }

    /// All the workloads and pods that the selector may take, and perhaps others.
    pub fn workloads(&self, selector: &LabelSet) -> &[Arc<Neighbour>] {
        let tag = self.neighbours.rarest(template_labels(selector).map(Tag::HasLabel));
        tag.or(selector.pairs().next().map(Tag::HasLabel)).map_or(&[], |tag| self.neighbours.get(tag))
    }

    /// Lists of the workloads and pods that have the Service's name, one of its labels or one of its target ports.
    pub fn nearby<'a>(&'a self, service: &'a Service) -> impl Iterator<Item = &'a [Arc<Neighbour>]> {
        let ports = service.ports.iter().filter_map(|port| port.target.as_ref()).map(|target| match target {
            TargetPort::Number(number) => Tag::PortNumber(*number),
            TargetPort::Name(name) => Tag::PortName(name),
        });
        let tags = [Tag::Stem(stem(&service.meta.name))].into_iter().chain(service.selector.pairs().map(Tag::HasLabel));
        tags.chain(ports).map(|tag| self.neighbours.get(tag))
    }

    /// The workloads and pods that have a Service's name, and perhaps others.
    pub fn namesakes(&self, service: &str) -> &[Arc<Neighbour>] {
        self.neighbours.get(Tag::Stem(stem(service)))
    }

    /// The Services whose names start with the same word.
    pub fn named_alike(&self, service: &str) -> &[Arc<Service>] {
        self.services.get(first_word(service))
    }

    /// All the Services that may select these pods, and perhaps others.
    pub fn selecting<'a>(&'a self, template: &'a Template) -> impl Iterator<Item = &'a Arc<Service>> {
        template.all_labels().flat_map(|pair| self.services.get(Tag::Selects(pair)))
    }

    /// Lists of all the Services that the selector may take, and perhaps others. `None` if it has no labels to go by.
    pub fn labelled(&self, selector: &LabelSelector) -> Option<Vec<&[Arc<Service>]>> {
        let tags = match selector.anchor() {
            Anchor::EachOf(labels) => Vec::from_iter(self.services.rarest(labels.into_iter().map(Tag::HasLabel))),
            Anchor::OneOf(labels) => labels.into_iter().map(Tag::HasLabel).collect(),
            Anchor::Key(_) | Anchor::None => return None,
        };
        Some(tags.into_iter().map(|tag| self.services.get(tag)).collect())
    }
}
