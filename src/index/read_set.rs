//! Which objects to read from the API server, or have been read.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{EventId, Key, Kind, LabelSet, Purpose, Text};

/// Past this many objects of one kind in one namespace, a list costs less.
const MAX_SINGLE_READS: usize = 20;

#[derive(Clone, Debug, Default)]
pub struct ReadSet {
    /// For slices, the name is that of their Service.
    pub objects: BTreeSet<Key>,
    /// By namespace, the pods that these selectors take.
    pub pods: BTreeSet<(Text, LabelSet)>,
    /// Every object of a kind in a namespace.
    pub lists: BTreeSet<(Kind, Text)>,
    /// Our own Events, for the breaks that they record.
    pub events: BTreeSet<EventId>,
    /// Otherwise one page of pods is read for a selector, and one that takes more counts as not read.
    pub has_all_pages: bool,
}

impl ReadSet {
    /// Members of a group. One with no name cannot be asked for.
    pub fn add(&mut self, namespace: &str, name: &str, kinds: &[Kind]) {
        self.objects.extend(kinds.iter().filter(|_| !name.is_empty()).map(|kind| Key::new(*kind, namespace, name)));
    }

    /// A workload or a referrer, or with no name every one of its kind and namespace. Says whether it is new.
    pub fn add_side(&mut self, key: &Key) -> bool {
        if key.name.is_empty() {
            self.lists.insert((key.kind, key.namespace.clone()))
        } else {
            self.objects.insert(key.clone())
        }
    }

    /// Every pod of a namespace, and all that makes pods there and that no index holds.
    pub fn add_all_pods(&mut self, namespace: &str) {
        self.lists.extend([Kind::Pod, Kind::ReplicaSet, Kind::Job, Kind::CronJob].map(|kind| (kind, namespace.into())));
    }

    pub fn add_workloads(&mut self, namespace: &str) {
        let kinds = Kind::all().filter(|kind| kind.purpose() == Purpose::Workload);
        self.lists.extend(kinds.map(|kind| (kind, namespace.into())));
    }

    pub fn append(&mut self, other: &mut Self) {
        self.objects.append(&mut other.objects);
        self.pods.append(&mut other.pods);
        self.lists.append(&mut other.lists);
        self.events.append(&mut other.events);
    }

    /// Puts lists in the place of many single reads.
    pub fn with_lists(mut self) -> Self {
        let mut counts = BTreeMap::<_, usize>::new();
        for key in &self.objects {
            *counts.entry((key.kind, key.namespace.clone())).or_default() += 1;
        }
        self.lists.extend(counts.into_iter().filter(|(_, count)| *count > MAX_SINGLE_READS).map(|(list, _)| list));
        let lists = &self.lists;
        self.objects.retain(|key| !lists.contains(&(key.kind, key.namespace.clone())));
        self.pods.retain(|(namespace, _)| !lists.contains(&(Kind::Pod, namespace.clone())));
        self
    }

    pub fn has_list(&self, kind: Kind, namespace: &str) -> bool {
        !self.lists.is_empty() && self.lists.contains(&(kind, namespace.into()))
    }

    pub fn has_pods(&self, namespace: &str, selector: &LabelSet) -> bool {
        self.has_list(Kind::Pod, namespace)
            || (!self.pods.is_empty() && self.pods.contains(&(namespace.into(), selector.clone())))
    }

    pub fn has(&self, kind: Kind, namespace: &str, name: &str) -> bool {
        self.has_list(kind, namespace)
            || (!self.objects.is_empty() && self.objects.contains(&Key::new(kind, namespace, name)))
    }

    pub fn len(&self) -> usize {
        self.objects.len() + self.pods.len() + self.lists.len() + self.events.len()
    }

    /// About how many it takes to read it. The slices of several Services share one, and so do their pods.
    pub fn requests(&self) -> usize {
        let single = self.objects.iter().filter(|key| key.kind != Kind::EndpointSlice).count();
        let shared = usize::from(single < self.objects.len()) + usize::from(!self.pods.is_empty());
        single + shared + self.lists.len() + self.events.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}
