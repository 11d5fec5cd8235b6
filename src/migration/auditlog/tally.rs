//! Counting reads by reader. Events may come in any order: `gcloud` prints the newest first.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::event::{Event, Read, Verb};
use super::export::{self, Contents};
use crate::config::is_control_plane;
use crate::model::Text;

const MAX_NAMES: usize = 1000;
/// The user of the components that AKS runs, the controller manager among them.
const AKS_CONTROL_PLANE: &str = "aksService";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LoggedReader {
    pub user: String,
    /// Its user agent, less the version.
    pub agent: String,
    pub gets: u64,
    pub lists: u64,
    pub watches: u64,
    #[serde(serialize_with = "as_in_an_audit_event")]
    pub last_seen: Option<Timestamp>,
    /// The Endpoints that it has read, by namespace and name, or `None` if it reads whichever there are.
    #[serde(skip)]
    pub named: Option<BTreeSet<(Text, Text)>>,
}

#[expect(clippy::ref_option, reason = "serde passes a reference to the field")]
fn as_in_an_audit_event<S: Serializer>(time: &Option<Timestamp>, output: S) -> Result<S::Ok, S::Error> {
    output.serialize_str(&time.map(|time| format!("{time:.6}")).unwrap_or_default())
}

/// What the logs show.
#[derive(Debug)]
pub struct Summary {
    /// The busiest first. `None` if the logs show no read at all, for then their policy most likely leaves reads out.
    pub readers: Option<Vec<LoggedReader>>,
    /// Whether they show a get or a list. AKS has a category that keeps only watches.
    pub has_gets_or_lists: bool,
    /// The controller manager renews its watch every few minutes, so logs that show none leave watches out.
    pub has_watches: bool,
    /// Part of some file is missing, or could not be read.
    pub has_lost_records: bool,
    /// The times of the first and the last event.
    pub span: Option<(Timestamp, Timestamp)>,
}

impl Summary {
    pub fn has_gaps(&self) -> bool {
        self.has_lost_records || !self.has_gets_or_lists || !self.has_watches
    }
}

#[derive(Debug, Default)]
pub struct Tally {
    since: Option<Timestamp>,
    readers: BTreeMap<(String, String), LoggedReader>,
    /// The latest stage of each watch.
    watches: HashMap<Text, (Read, Option<Timestamp>)>,
    /// These two count the control plane and ourselves.
    has_watches: bool,
    has_gets_or_lists: bool,
    has_lost_records: bool,
    span: Option<(Timestamp, Timestamp)>,
}

impl Tally {
    pub fn new(since: Option<Timestamp>) -> Self {
        Self { since, ..Self::default() }
    }

    /// Reads a log or an export, gzipped or not.
    pub fn read(&mut self, input: impl io::Read) -> io::Result<Contents> {
        export::read(input, |event| self.count(event)).inspect(|contents| self.has_lost_records |= contents.has_gaps())
    }

    fn count(&mut self, Event { time, read }: Event) {
        if let Some(time) = time {
            self.span = Some(self.span.map_or((time, time), |(first, last)| (first.min(time), last.max(time))));
        }
        let Some(read) = read else { return };
        self.has_watches |= read.verb == Verb::Watch;
        self.has_gets_or_lists |= read.verb != Verb::Watch;
        if is_control_plane(&read.user) || read.user == AKS_CONTROL_PLANE || agent(&read) == "sliceguard" {
            return;
        }
        if read.verb != Verb::Watch || read.id.is_empty() {
            self.credit(&read, time);
        } else if self.watches.get(&read.id).is_none_or(|(known, _)| !known.has_ended) {
            self.watches.insert(read.id.clone(), (read, time));
        }
    }

    fn credit(&mut self, read: &Read, time: Option<Timestamp>) {
        // The API server puts no cap on `timeoutSeconds`, and without it the length follows a flag that we cannot see.
        let end =
            if read.has_ended { time } else { time.zip(read.timeout).and_then(|(at, it)| at.checked_add(it).ok()) };
        if end.zip(self.since).is_some_and(|(end, since)| end < since) {
            return;
        }
        let reader = self.readers.entry((read.user.clone(), agent(read).into())).or_insert_with_key(|(user, agent)| {
            LoggedReader {
                user: user.clone(),
                agent: agent.clone(),
                named: Some(BTreeSet::new()),
                ..LoggedReader::default()
            }
        });
        match read.verb {
            Verb::Get => reader.gets += 1,
            Verb::List => reader.lists += 1,
            Verb::Watch => reader.watches += 1,
        }
        reader.last_seen = reader.last_seen.max(time);
        match &mut reader.named {
            Some(named) if !read.name.is_empty() && named.len() < MAX_NAMES => {
                named.insert((read.namespace.clone(), read.name.clone()));
            }
            _ => reader.named = None,
        }
    }

    /// Whether the logs stop before `since`, and so tell nothing of the time that was asked about.
    pub fn ends_too_early(&self) -> bool {
        self.since.is_some_and(|since| self.span.is_none_or(|(_, last)| last < since))
    }

    pub fn finish(mut self) -> Summary {
        for (read, time) in std::mem::take(&mut self.watches).into_values() {
            self.credit(&read, time);
        }
        let mut readers: Vec<_> = self.readers.into_values().collect();
        readers.sort_by_key(|reader| std::cmp::Reverse(reader.gets + reader.lists + reader.watches));
        Summary {
            readers: (self.has_watches || self.has_gets_or_lists).then_some(readers),
            has_gets_or_lists: self.has_gets_or_lists,
            has_watches: self.has_watches,
            has_lost_records: self.has_lost_records,
            span: self.span,
        }
    }
}

fn agent(read: &Read) -> &str {
    read.user_agent.split(['/', ' ']).next().unwrap_or_default()
}
