//! Who reads Endpoints, from the API server's audit log. Admission never sees a read.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io::{self, BufRead, BufReader, Read};
use std::time::Duration;

use flate2::bufread::MultiGzDecoder;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::is_control_plane;
use crate::model::Text;

/// An event at the `RequestResponse` level holds two objects, or a whole list.
const MOST_LINE_BYTES: u64 = 64 << 20;
const MOST_NAMES: usize = 1000;
/// The API server ends every watch within twice its `--min-request-timeout`.
const LONGEST_WATCH: Duration = Duration::from_secs(3600);
const GZIP_MAGIC: u8 = 0x1f;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reader {
    pub user: String,
    /// Its user agent, less the version.
    pub agent: String,
    pub gets: u64,
    pub lists: u64,
    pub watches: u64,
    pub last_seen: String,
    /// The Endpoints that it has read, by namespace and name, or `None` if it reads whichever there are.
    #[serde(skip)]
    pub named: Option<BTreeSet<(Text, Text)>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event {
    #[serde(rename = "auditID")]
    id: Text,
    stage: Text,
    verb: Text,
    user: User,
    impersonated_user: Option<User>,
    #[serde(default)]
    user_agent: String,
    #[serde(default)]
    object_ref: Target,
    response_status: Option<Status>,
    #[serde(default)]
    stage_timestamp: String,
}

#[derive(Clone, Debug, Deserialize)]
struct User {
    #[serde(default)]
    username: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Target {
    api_group: Text,
    resource: Text,
    namespace: Text,
    name: Text,
}

#[derive(Clone, Debug, Deserialize)]
struct Status {
    code: Option<u16>,
}

#[derive(Debug, Default)]
pub struct Tally {
    since: Option<Timestamp>,
    readers: BTreeMap<(String, String), Reader>,
    /// A watch is logged when it starts and again when it ends.
    open_watches: HashSet<Text>,
    /// Watches that started before `since` and have not been seen to end.
    early_watches: HashMap<Text, Event>,
    /// Reads of Endpoints by anybody, the control plane and ourselves included.
    reads: u64,
    /// Whether any event is as late as `since`.
    is_recent: bool,
}

impl Tally {
    pub fn new(since: Option<Timestamp>) -> Self {
        Self { since, ..Self::default() }
    }

    /// Reads JSON lines, gzipped or not. Returns how many lines were no audit event, as one that is being written is not.
    pub fn read(&mut self, input: impl Read) -> io::Result<u64> {
        let mut input = BufReader::new(input);
        if input.fill_buf()?.first() == Some(&GZIP_MAGIC) {
            self.read_lines(BufReader::new(MultiGzDecoder::new(input)))
        } else {
            self.read_lines(input)
        }
    }

    fn read_lines(&mut self, mut input: impl BufRead) -> io::Result<u64> {
        let (mut line, mut events, mut others) = (Vec::new(), 0_u64, 0);
        while (&mut input).take(MOST_LINE_BYTES).read_until(b'\n', &mut line)? > 0 {
            if line.last() != Some(&b'\n') {
                input.skip_until(b'\n')?;
            }
            // A log collector may put a time or a byte order mark before the event.
            let start = line.iter().position(|byte| *byte == b'{').unwrap_or(0);
            match serde_json::from_slice(&line[start..]) {
                Ok(event) => {
                    self.count(&event);
                    events += 1;
                }
                Err(_) => others += u64::from(!line.trim_ascii().is_empty()),
            }
            line.clear();
        }
        if events == 0 && others > 0 {
            Err(io::Error::other("it holds no audit events in JSON lines"))
        } else {
            Ok(others)
        }
    }

    fn count(&mut self, event: &Event) {
        let Event { object_ref: target, verb, .. } = event;
        let is_read = target.resource == "endpoints"
            && target.api_group.is_empty()
            && matches!(verb.as_str(), "get" | "list" | "watch");
        let is_refused = matches!(event.response_status, Some(Status { code: Some(401 | 403) }));
        let times = self.since.and_then(|since| Some((since, event.stage_timestamp.parse::<Timestamp>().ok()?)));
        let is_before = |margin: Duration| {
            times.is_some_and(|(since, time)| time.saturating_add(margin).is_ok_and(|time| time < since))
        };
        self.is_recent |= !is_before(Duration::ZERO);
        if !is_read || is_refused || event.stage == "RequestReceived" {
            return;
        }
        self.reads += 1;
        self.early_watches.remove(&event.id);
        if !is_before(Duration::ZERO) {
            self.credit(event);
        } else if event.stage == "ResponseStarted" && !is_before(LONGEST_WATCH) {
            self.early_watches.insert(event.id.clone(), event.clone());
        }
    }

    fn credit(&mut self, event: &Event) {
        let Event { object_ref: target, verb, .. } = event;
        let user = &event.impersonated_user.as_ref().unwrap_or(&event.user).username;
        let agent = event.user_agent.split(['/', ' ']).next().unwrap_or_default();
        if is_control_plane(user) || agent == "sliceguard" {
            return;
        }
        let reader = self.readers.entry((user.clone(), agent.into())).or_insert_with_key(|(user, agent)| Reader {
            user: user.clone(),
            agent: agent.clone(),
            gets: 0,
            lists: 0,
            watches: 0,
            last_seen: String::new(),
            named: Some(BTreeSet::new()),
        });
        match verb.as_str() {
            "get" => reader.gets += 1,
            "list" => reader.lists += 1,
            _ if event.stage == "ResponseStarted" => {
                reader.watches += u64::from(self.open_watches.insert(event.id.clone()));
            }
            _ => reader.watches += u64::from(!self.open_watches.remove(&event.id)),
        }
        if event.stage_timestamp > reader.last_seen {
            reader.last_seen.clone_from(&event.stage_timestamp);
        }
        match &mut reader.named {
            Some(named) if !target.name.is_empty() && named.len() < MOST_NAMES => {
                named.insert((target.namespace.clone(), target.name.clone()));
            }
            _ => reader.named = None,
        }
    }

    /// Whether the log stops before `since`, and so tells nothing of the time that was asked about.
    pub fn ends_too_early(&self) -> bool {
        self.since.is_some() && !self.is_recent
    }

    /// The busiest first. `None` if the log shows no read at all, for then its policy most likely does not record them.
    pub fn readers(mut self) -> Option<Vec<Reader>> {
        for event in std::mem::take(&mut self.early_watches).values() {
            self.credit(event);
        }
        let mut readers: Vec<_> = self.readers.into_values().collect();
        readers.sort_by_key(|reader| std::cmp::Reverse(reader.gets + reader.lists + reader.watches));
        (self.reads > 0).then_some(readers)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write as _;

    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::With;

    fn event(user: &str, verb: &str) -> Value {
        json!({"auditID": "1", "stage": "ResponseComplete", "verb": verb, "user": {"username": user}, "userAgent": "ingress/v1 (linux)",
               "objectRef": {"resource": "endpoints"}, "stageTimestamp": "2026-01-02T00:00:00.000000Z"})
    }

    fn log() -> String {
        let events = [
            event("a", "get").with("objectRef: {namespace: shop, name: web}"),
            event("b", "watch").with("stage: RequestReceived"),
            event("b", "watch").with("stage: ResponseStarted"),
            event("b", "watch"),
            event("b", "list"),
            event("c", "update"),
            event("c", "list").with("responseStatus: {code: 403}"),
            event("c", "list").with("objectRef: {apiGroup: example.com}"),
            event("c", "list").with("userAgent: sliceguard/1.0"),
            event("c", "list").with("stageTimestamp: '2025-12-31T00:00:00Z'"),
            event("system:kube-controller-manager", "list"),
        ];
        events.map(|event| event.to_string()).join("\r\n") + "\n\n{\"auditID\": \"cut sh"
    }

    #[test]
    fn readers_are_ranked_and_each_request_counts_once() {
        let mut gzipped = Vec::new();
        for half in [&log()[..100], &log()[100..]] {
            let mut member = flate2::write::GzEncoder::new(&mut gzipped, flate2::Compression::fast());
            member.write_all(half.as_bytes()).unwrap();
        }
        for input in [log().as_bytes(), &gzipped] {
            let mut tally = Tally::new("2026-01-01T00:00:00Z".parse().ok());
            assert_eq!(tally.read(input).unwrap(), 1);
            let readers = tally.readers().unwrap();
            let counts: Vec<_> = readers
                .iter()
                .map(|it| (&*it.user, &*it.agent, it.gets, it.lists, it.watches, it.named.is_some()))
                .collect();
            assert_eq!(counts, [("b", "ingress", 0, 1, 1, false), ("a", "ingress", 1, 0, 0, true)]);
        }
        assert!(Tally::default().read(&gzipped[..gzipped.len() - 20]).is_err());
    }

    #[test]
    fn a_watch_that_is_still_open_counts_though_it_began_earlier() {
        let watch = |user: &str, stage: &str| {
            event(user, "watch").with(&format!("{{auditID: {user}, stage: {stage}}}")).to_string() + "\n"
        };
        let mut tally = Tally::new("2026-01-02T00:05:00Z".parse().ok());
        tally
            .read(
                [
                    watch("open", "ResponseStarted"),
                    watch("ended", "ResponseStarted"),
                    watch("ended", "ResponseComplete"),
                ]
                .concat()
                .as_bytes(),
            )
            .unwrap();
        assert_eq!(tally.readers().unwrap().iter().map(|reader| &reader.user).collect::<Vec<_>>(), ["open"]);
    }

    #[test]
    fn a_log_that_ends_before_the_time_asked_about_proves_nothing() {
        for (since, is_too_early) in [("2026-01-01T00:00:00Z", false), ("2026-01-03T00:00:00Z", true)] {
            let mut tally = Tally::new(since.parse().ok());
            tally.read(log().as_bytes()).unwrap();
            assert_eq!(tally.ends_too_early(), is_too_early);
        }
    }

    #[test]
    fn a_log_with_no_reads_proves_nothing_and_other_text_is_an_error() {
        let mut tally = Tally::default();
        tally.read(event("a", "update").to_string().as_bytes()).unwrap();
        assert_eq!(tally.readers(), None);
        assert!(Tally::default().read(&b"I0101 00:00:00 started\n"[..]).is_err());
    }
}
