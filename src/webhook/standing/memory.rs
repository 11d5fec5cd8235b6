//! The breaks that this replica knows of, each for as long as its finding stands.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::model::{Break, Breaks, BrokenLink, Fact, Finding, LabelSet, ServiceKey};

/// A write to a workload shows in the state only after its rollout, which Kubernetes gives this long by default.
const ROLLOUT_TIME: SignedDuration = SignedDuration::from_mins(10);

#[derive(Debug, Default)]
pub struct Memory {
    breaks: Breaks,
    /// Those that the state has yet to show, each with its Service.
    awaited: BTreeMap<BrokenLink, ServiceKey>,
}

impl Memory {
    pub fn breaks(&self) -> &Breaks {
        &self.breaks
    }

    /// For when the Service's pods or ports change again before a rollout has shown the last change.
    pub fn forget_awaited(&mut self, service: &ServiceKey) {
        for (link, _) in self.awaited.extract_if(.., |_, other| other == service) {
            self.breaks.remove(&link);
        }
    }

    /// Takes what some writes to a Service's links have broken.
    pub fn note<'f>(
        &mut self,
        service: &ServiceKey,
        broken: impl Iterator<Item = &'f Finding>,
        former_selector: Option<&LabelSet>,
        now: Timestamp,
    ) {
        for finding in broken {
            let former_selector = former_selector.filter(|_| finding.facts.has(Fact::Selection)).cloned();
            for link in finding.links() {
                self.awaited.insert(link.clone(), service.clone());
                self.breaks.insert(
                    link,
                    Break { at: now, severity: finding.severity, former_selector: former_selector.clone() },
                );
            }
        }
    }

    /// Takes what our Events have on record.
    pub fn recall(&mut self, recorded: &Breaks) {
        for (link, known) in recorded {
            self.breaks.entry(link.clone()).or_insert_with(|| known.clone());
        }
    }

    pub fn of(&self, finding: &Finding) -> Breaks {
        finding.links().filter_map(|link| Some((link.clone(), self.breaks.get(&link)?.clone()))).collect()
    }

    /// Forgets the breaks whose findings have ended, and returns those that have lapsed while their findings stand.
    pub fn sweep(&mut self, now: Timestamp, stands: impl Fn(&BrokenLink) -> bool) -> Vec<BrokenLink> {
        let mut lapsed = Vec::new();
        self.breaks.retain(|link, known| {
            let stands = stands(link);
            if stands || now.duration_since(known.at) > ROLLOUT_TIME {
                self.awaited.remove(link);
            }
            lapsed.extend((stands && known.has_lapsed(now)).then(|| link.clone()));
            (stands || self.awaited.contains_key(link)) && !known.has_lapsed(now)
        });
        lapsed
    }
}
