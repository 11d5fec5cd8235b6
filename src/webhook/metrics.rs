//! What `/metrics` reports. Every label has a bounded set of values.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};
use strum::VariantArray;

use crate::model::{Decision, Finding, RuleId, Severity, Text};

const MAX_WRITERS: usize = 100;
/// Past this many series, a gauge of standing findings counts the rest without their names, the least severe first.
const MAX_STANDING_SERIES: usize = 1000;
const WRITER_BYTES: usize = 160;
const LATENCY_BUCKETS: [f64; 12] =
    [0.000_1, 0.000_25, 0.000_5, 0.001, 0.002_5, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5];

const ACTIONS: [&str; 4] = ["warn", "deny", "would-deny", "unconfirmed-deny"];

type Fixed<const N: usize> = [(&'static str, &'static str); N];

type StandingLabels = [(&'static str, String); 3];

/// A family whose series are all set at once, and go when they are no longer set.
#[derive(Debug)]
struct Gauges {
    family: Family<StandingLabels, Gauge<u64, AtomicU64>>,
    series: Mutex<HashMap<StandingLabels, u64>>,
}

impl Gauges {
    fn new(family: Family<StandingLabels, Gauge<u64, AtomicU64>>) -> Self {
        Self { family, series: Mutex::default() }
    }

    fn replace(&self, counts: impl Iterator<Item = (StandingLabels, u64)>) {
        let mut series = HashMap::new();
        counts.for_each(|(labels, count)| *series.entry(labels).or_default() += count);
        for (labels, count) in &series {
            self.family.get_or_create(labels).set(*count);
        }
        let mut former = self.series.lock();
        for fixed in former.keys().filter(|labels| !series.contains_key(*labels)) {
            self.family.remove(fixed);
        }
        *former = series;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Webhook {
    Validate,
    Mutate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Outcome {
    Allowed,
    Warned,
    Denied,
    Patched,
    Unchecked,
    Exempt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Rejection {
    Malformed,
    TooLarge,
    Busy,
    Slow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum LiveRead {
    Confirmed,
    Failed,
    Timeout,
}

#[derive(Debug)]
pub struct Metrics {
    registry: Registry,
    reviews: Family<Fixed<4>, Counter>,
    /// By webhook.
    latency: [Histogram; 2],
    /// By rule, and by action as in [`ACTIONS`].
    findings: Vec<[Counter; 4]>,
    rejected: Family<Fixed<1>, Counter>,
    live_reads: Family<Fixed<1>, Counter>,
    writes: Family<[(&'static str, String); 1], Counter>,
    /// By user, so that a known one needs no label made.
    writers: Mutex<foldhash::HashMap<String, Counter>>,
    standing: Gauges,
    broken_services: Gauges,
    kind_visible: Family<Fixed<1>, Gauge>,
    cache_objects: Family<Fixed<1>, Gauge<u64, AtomicU64>>,
    cache_contact_age: Family<Fixed<1>, Gauge<f64, AtomicU64>>,
    pub cache_in_contact: Gauge,
    pub certificate_expiry: Gauge,
    pub panics: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }

        let mut registry = Registry::with_prefix("sliceguard");
        let latency: Family<Fixed<1>, _> = Family::new_with_constructor(|| Histogram::new(LATENCY_BUCKETS));
        registry.register("review_duration_seconds", "Time from a review's last byte to its answer", latency.clone());
        let it = &mut registry;
        let findings: Family<Fixed<2>, Counter> = add(it, "findings", "Findings, by rule and by what was done");
        let of_rule = |rule: &RuleId| {
            ACTIONS.map(|action| findings.get_or_create_owned(&[("rule", rule.name()), ("action", action)]))
        };
        let metrics = Self {
            latency: [Webhook::Validate, Webhook::Mutate]
                .map(|it| latency.get_or_create_owned(&[("webhook", it.into())])),
            reviews: add(it, "reviews", "Reviews answered"),
            findings: RuleId::VARIANTS.iter().map(of_rule).collect(),
            rejected: add(it, "rejected_requests", "Requests that got an HTTP error in place of a review"),
            live_reads: add(it, "live_reads", "Reads of the API server to confirm a verdict"),
            writes: add(it, "endpoints_writes", "Creates and updates of v1 Endpoints, by user"),
            writers: Mutex::default(),
            standing: Gauges::new(add(it, "standing_findings", "Findings that have lasted and are not fixed yet")),
            broken_services: Gauges::new(add(it, "broken_services", "Critical standing findings, by Service")),
            kind_visible: add(it, "kind_visible", "0 while the objects of a kind may not be listed, or cannot be"),
            cache_objects: add(it, "cache_objects", "Objects in the cache"),
            cache_contact_age: add(
                it,
                "cache_contact_age_seconds",
                "Time since the cache was last known to be current",
            ),
            cache_in_contact: add(
                it,
                "cache_in_contact",
                "1 while writes are checked, 0 while they are admitted unchecked",
            ),
            certificate_expiry: add(it, "certificate_expiry_timestamp_seconds", "When the serving certificate expires"),
            panics: add(it, "panics", "Reviews admitted unchecked after an internal error"),
            registry,
        };
        metrics.start_at_zero();
        metrics
    }
}

impl Metrics {
    /// A rate over a series that first appears at 1 misses that event.
    fn start_at_zero(&self) {
        for reason in Rejection::VARIANTS {
            self.rejected.get_or_create_owned(&[("reason", reason.into())]);
        }
        for result in LiveRead::VARIANTS {
            self.live_reads.get_or_create_owned(&[("result", result.into())]);
        }
    }

    pub fn review(
        &self,
        webhook: Webhook,
        kind: &'static str,
        operation: &'static str,
        outcome: Outcome,
        took: Duration,
    ) {
        let labels =
            [("webhook", webhook.into()), ("kind", kind), ("operation", operation), ("result", outcome.into())];
        self.reviews.get_or_create(&labels).inc();
        self.latency[webhook as usize].observe(took.as_secs_f64());
    }

    pub fn finding(&self, finding: &Finding) {
        let [warn, deny, would_deny, unconfirmed] = &self.findings[finding.rule as usize];
        match finding.decision {
            Decision::Deny => deny,
            Decision::WouldDeny => would_deny,
            Decision::UnconfirmedDeny => unconfirmed,
            Decision::Warn | Decision::DryRunDeny => warn,
        }
        .inc();
    }

    pub fn rejection(&self, reason: Rejection) {
        self.rejected.get_or_create(&[("reason", reason.into())]).inc();
    }

    pub fn live_read(&self, result: LiveRead) {
        self.live_reads.get_or_create(&[("result", result.into())]).inc();
    }

    pub fn endpoints_write(&self, user: &str) {
        let (user, mut known) = (&user[..user.floor_char_boundary(WRITER_BYTES)], self.writers.lock());
        if let Some(counter) = known.get(user) {
            counter.inc();
            return;
        }
        let has_room = known.len() < MAX_WRITERS;
        let writer = if has_room { label_value(user) } else { "other".into() };
        let counter = self.writes.get_or_create_owned(&[("writer", writer)]);
        counter.inc();
        known.extend(has_room.then(|| (user.into(), counter)));
    }

    /// Replaces the counts of standing findings, by namespace, rule and severity. A series that is fixed goes.
    pub fn standing(&self, counts: BTreeMap<(Text, RuleId, Severity), u64>) {
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|((.., severity), _)| Reverse(*severity));
        self.standing.replace(counts.into_iter().enumerate().map(|(place, ((namespace, rule, severity), count))| {
            let namespace = name_at(place, &namespace);
            ([("namespace", namespace), ("rule", rule.to_string()), ("severity", severity.to_string())], count)
        }));
    }

    /// Likewise for the critical ones, by namespace, Service and rule.
    pub fn broken_services(&self, counts: BTreeMap<(Text, Text, RuleId), u64>) {
        self.broken_services.replace(counts.into_iter().enumerate().map(
            |(place, ((namespace, service, rule), count))| {
                let [namespace, service] = [namespace, service].map(|name| name_at(place, &name));
                ([("namespace", namespace), ("service", service), ("rule", rule.to_string())], count)
            },
        ));
    }

    pub fn cache(&self, kind: &'static str, objects: usize, contact_age: Option<Duration>) {
        self.cache_objects.get_or_create(&[("kind", kind)]).set(objects as u64);
        if let Some(age) = contact_age {
            self.cache_contact_age.get_or_create(&[("kind", kind)]).set(age.as_secs_f64());
        }
    }

    pub fn kind_visible(&self, kind: &'static str, is_visible: bool) {
        self.kind_visible.get_or_create(&[("kind", kind)]).set(is_visible.into());
    }

    pub fn encode(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).expect("writing to a string cannot fail");
        text
    }
}

/// A route can name a Service, and its namespace, by any text.
fn name_at(place: usize, name: &str) -> String {
    if place < MAX_STANDING_SERIES { label_value(name) } else { "(other)".into() }
}

fn label_value(text: &str) -> String {
    text.replace(|character: char| !character.is_ascii_graphic() || matches!(character, '"' | '\\'), "_")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writers_beyond_the_cap_are_counted_as_other() {
        let metrics = Metrics::default();
        for number in (0..MAX_WRITERS + 5).chain([0]) {
            metrics.endpoints_write(&format!("user-{number}"));
        }
        let text = metrics.encode();
        assert!(text.contains("sliceguard_endpoints_writes_total{writer=\"user-0\"} 2\n"));
        assert!(text.contains("sliceguard_endpoints_writes_total{writer=\"other\"} 5\n"));
        assert_eq!(text.matches("sliceguard_endpoints_writes_total").count(), MAX_WRITERS + 1);
    }

    #[test]
    fn standing_findings_beyond_the_cap_lose_their_namespace_and_mended_ones_go() {
        let metrics = Metrics::default();
        let info = (0..MAX_STANDING_SERIES + 4)
            .map(|number| ((format!("n{number}").into(), RuleId::MissingManager, Severity::Info), 1));
        metrics.standing(info.chain([(("z".into(), RuleId::NoBackends, Severity::Critical), 2)]).collect());
        let text = metrics.encode();
        assert!(text.contains("{namespace=\"z\",rule=\"no-backends\",severity=\"critical\"} 2\n"));
        assert!(text.contains("{namespace=\"(other)\",rule=\"missing-manager\",severity=\"info\"} 5\n"));
        assert_eq!(text.matches("sliceguard_standing_findings{").count(), MAX_STANDING_SERIES + 1);
        metrics.standing(BTreeMap::new());
        assert!(!metrics.encode().contains("sliceguard_standing_findings{"));
    }

    #[test]
    fn broken_services_beyond_the_cap_lose_their_names() {
        let metrics = Metrics::default();
        let each =
            (0..MAX_STANDING_SERIES + 2).map(|at| (("shop".into(), format!("s{at}").into(), RuleId::NoBackends), 1));
        metrics.broken_services(each.collect());
        let text = metrics.encode();
        assert!(
            text.contains("sliceguard_broken_services{namespace=\"shop\",service=\"s0\",rule=\"no-backends\"} 1\n")
        );
        assert!(text.contains("{namespace=\"(other)\",service=\"(other)\",rule=\"no-backends\"} 2\n"));
    }

    #[test]
    fn a_writers_name_stays_inside_its_label() {
        let metrics = Metrics::default();
        metrics.endpoints_write("a\"} 1\nforged\\");
        assert!(metrics.encode().contains("{writer=\"a_}_1_forged_\"} 1\n"));
    }
}
