//! Reading a few objects live, to lay them over an index.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::BoxFuture;
use futures_util::{FutureExt as _, StreamExt as _, TryStreamExt as _, stream};
use serde_json::value::RawValue;

use super::load::{FORBIDDEN, Filling};
use super::{Cluster, Error, Query, Resource};
use crate::index::{Index, Overlay, ReadSet, kind_gap};
use crate::model::{Breaks, EventId, Gap, Key, Kind, LabelSet, Purpose, Text, Unread, keys};

const REQUESTS_AT_ONCE: usize = 4;
/// They go in the URL.
const NAMES_PER_LIST: usize = 50;

/// What became of one request, besides the objects that it stored.
enum ReadResult {
    Read,
    Event(EventId, Breaks),
    ForbiddenObject(Key),
    ForbiddenList(Kind, Text),
    /// They are forbidden, or fill more than one page.
    PodsNotAllRead(Text, Vec<LabelSet>),
}

type PendingRead<'a> = BoxFuture<'a, Result<ReadResult, Error>>;

impl Cluster {
    /// What the overlay has read lacks what could not be: neighbours that may not be listed, and the pods of a selector
    /// that takes more than one page of them.
    pub async fn read(&self, mut read: ReadSet) -> Result<Overlay, Error> {
        let (mut index, mut breaks, mut events) = (Index::default(), Breaks::new(), BTreeSet::new());
        let outcomes: Vec<_> = {
            let filling = Filling::new(&mut index, &|| ());
            stream::iter(self.requests(&read, &filling))
                .buffer_unordered(REQUESTS_AT_ONCE)
                .try_collect()
                .boxed()
                .await?
        };
        for outcome in outcomes {
            match outcome {
                ReadResult::Read => {}
                ReadResult::Event(event, mut recorded) => {
                    events.insert(event);
                    breaks.append(&mut recorded);
                }
                ReadResult::ForbiddenObject(key) => drop(read.objects.remove(&key)),
                ReadResult::ForbiddenList(kind, namespace) => drop(read.lists.remove(&(kind, namespace))),
                ReadResult::PodsNotAllRead(there, selectors) => {
                    read.pods.retain(|(namespace, selector)| *namespace != there || !selectors.contains(selector));
                }
            }
        }
        Ok(Overlay { read, index, breaks, events })
    }

    fn requests<'a>(&'a self, read: &'a ReadSet, filling: &'a Filling<'_>) -> Vec<PendingRead<'a>> {
        let (mut requests, mut slices, mut selectors) =
            (Vec::<PendingRead<'a>>::new(), BTreeMap::new(), BTreeMap::new());
        // An owner reference can hold any text, and Endpoints a longer name than a label. Neither may fail the others.
        for key in read.objects.iter().filter(|key| !key.kind.is_member() || can_name(key.kind, &key.name)) {
            match key.kind.purpose() {
                _ if key.kind == Kind::EndpointSlice => {
                    slices.entry(&key.namespace).or_insert(Vec::new()).push(&key.name);
                }
                Purpose::Member => requests.push(self.read_member(key, filling).boxed()),
                _ => requests.push(self.read_neighbour(key, filling).boxed()),
            }
        }
        for (namespace, names) in slices {
            for query in names.chunks(NAMES_PER_LIST).map(|names| slices_of(namespace, names.iter().copied())) {
                requests.push(Box::pin(async move {
                    self.list(&query, filling.store(Kind::EndpointSlice)).await.map(|_| ReadResult::Read)
                }));
            }
        }
        for (namespace, selector) in &read.pods {
            let keys: Vec<_> = selector.pairs().map(|(key, _)| key).collect();
            selectors.entry((namespace, keys)).or_insert(Vec::new()).push(selector);
        }
        for ((namespace, _), alike) in selectors {
            requests.extend(
                alike
                    .chunks(NAMES_PER_LIST)
                    .map(|it| self.read_pods(namespace, it.to_vec(), read.has_all_pages, filling).boxed()),
            );
        }
        requests.extend(read.lists.iter().map(|(kind, namespace)| self.read_list(*kind, namespace, filling).boxed()));
        requests.extend(read.events.iter().map(|event| self.read_event(event, filling).boxed()));
        requests
    }

    async fn read_member(&self, key: &Key, filling: &Filling<'_>) -> Result<ReadResult, Error> {
        let query = Resource::from(key.kind).within(Some(&key.namespace)).named(&key.name);
        let found: Option<Box<RawValue>> = self.get(&query).await?;
        found.as_deref().into_iter().for_each(filling.store(key.kind));
        Ok(ReadResult::Read)
    }

    /// By a list, for which the webhook's role has permission.
    async fn read_neighbour(&self, key: &Key, filling: &Filling<'_>) -> Result<ReadResult, Error> {
        let versions = Query::versions(key.kind, Some(&key.namespace)).into_iter().map(|it| it.named(&key.name));
        let is_allowed = self.list_if_allowed(key.kind, &versions.collect::<Vec<_>>(), filling).await?;
        Ok(if is_allowed { ReadResult::Read } else { ReadResult::ForbiddenObject(key.clone()) })
    }

    async fn read_list(&self, kind: Kind, namespace: &Text, filling: &Filling<'_>) -> Result<ReadResult, Error> {
        if self.list_if_allowed(kind, &Query::versions(kind, Some(namespace)), filling).await? {
            return Ok(ReadResult::Read);
        }
        filling.index.lock().add_gap(kind_gap(kind, FORBIDDEN));
        Ok(ReadResult::ForbiddenList(kind, namespace.clone()))
    }

    /// Selectors with the same keys share one request.
    async fn read_pods(
        &self,
        namespace: &Text,
        selectors: Vec<&LabelSet>,
        has_all_pages: bool,
        filling: &Filling<'_>,
    ) -> Result<ReadResult, Error> {
        let requirement = |(key, _): (&str, &str)| {
            let values: BTreeSet<_> = selectors.iter().filter_map(|selector| selector.get(key)).collect();
            format!("{key} in ({})", Vec::from_iter(values).join(","))
        };
        let joined = match &selectors[..] {
            [only] => only.as_str().to_owned(),
            _ => selectors[0].pairs().map(requirement).collect::<Vec<_>>().join(","),
        };
        let query = Resource::from(Kind::Pod).within(Some(namespace)).selected_by(&joined);
        let store = filling.store(Kind::Pod);
        let is_whole = if has_all_pages {
            self.list(&query, store).await.map(|_| true)
        } else {
            self.first_page(&query, store).await
        };
        match is_whole {
            Ok(true) => return Ok(ReadResult::Read),
            Err(error) if error.is_forbidden() => filling.index.lock().add_gap(kind_gap(Kind::Pod, FORBIDDEN)),
            outcome => drop(outcome?),
        }
        Ok(ReadResult::PodsNotAllRead(namespace.clone(), selectors.into_iter().cloned().collect()))
    }

    async fn read_event(&self, event: &EventId, filling: &Filling<'_>) -> Result<ReadResult, Error> {
        match self.recorded_breaks(event).await {
            Err(error) if error.is_forbidden() => {
                let reason = "Events may not be read, so what a recent change has broken may be missing";
                filling.index.lock().add_gap(Gap::new(Unread::Everything, reason));
                Ok(ReadResult::Read)
            }
            breaks => Ok(breaks?.map_or(ReadResult::Read, |breaks| ReadResult::Event(event.clone(), breaks))),
        }
    }
}

pub fn slices_of<'a>(namespace: &str, services: impl Iterator<Item = &'a Text>) -> Query {
    let names = services.map(Text::as_str).collect::<Vec<_>>().join(",");
    Resource::SLICES.within(Some(namespace)).selected_by(&format!("{} in ({names})", keys::SERVICE_NAME))
}

/// Whether objects of this kind can be asked for by this name. For slices it is the value of a label.
pub fn can_name(kind: Kind, name: &str) -> bool {
    let max_bytes = if kind == Kind::EndpointSlice { 63 } else { 253 };
    let is_edge = |character: char| character.is_ascii_alphanumeric();
    name.len() <= max_bytes
        && name.starts_with(is_edge)
        && name.ends_with(is_edge)
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}
