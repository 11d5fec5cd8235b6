//! The table test beside each rule: cases that fire, and near misses that do not.

pub use serde_json::{Value, json};

use crate::config::Config;
use crate::engine::{Engine, Origin, Writes};
pub use crate::fixtures::*;
use crate::index::{Index, Overlay, Source, kind_gap};
pub use crate::model::Severity::{Critical, Info, Warning};
use crate::model::{Break, Breaks, Finding, KubernetesVersion, Mode, Object, RuleId, Severity, Write};
pub use crate::model::{Kind, keys};

pub const A: &str = "192.0.2.1";
pub const B: &str = "192.0.2.2";
pub const HELM: &str = "metadata: {annotations: {meta.helm.sh/release-name: shop}}";
pub const HEADLESS: &str = "spec: {clusterIP: None}";
pub const LOCAL: &str = "spec: {internalTrafficPolicy: Local}";
pub const OTHER_PROXY: &str = "proxy: other";

enum Occasion {
    Write(Box<Write>),
    Watched(Box<Write>),
    State,
    Files,
}

pub struct Row {
    objects: Vec<Value>,
    occasion: Occasion,
    config: &'static str,
    minor: Option<u32>,
    forbidden: Option<Kind>,
    reads_pods: bool,
}

fn row(objects: &[Value], occasion: Occasion) -> Row {
    Row { objects: objects.to_vec(), occasion, config: "", minor: None, forbidden: None, reads_pods: true }
}

/// A write to a cluster that holds `objects`.
pub fn on(objects: &[Value], write: Write) -> Row {
    row(objects, Occasion::Write(Box::new(write)))
}

/// The standing findings once a watch has shown such a write.
pub fn watched(objects: &[Value], write: Write) -> Row {
    row(objects, Occasion::Watched(Box::new(write)))
}

/// An audit of such a cluster.
pub fn state(objects: &[Value]) -> Row {
    row(objects, Occasion::State)
}

/// A check of one file, with no cluster.
pub fn files(objects: &[Value]) -> Row {
    row(objects, Occasion::Files)
}

impl Row {
    pub fn config(self, config: &'static str) -> Self {
        Self { config, ..self }
    }

    pub fn on_minor(self, minor: u32) -> Self {
        Self { minor: Some(minor), ..self }
    }

    pub fn forbidden(self, kind: Kind) -> Self {
        Self { forbidden: Some(kind), ..self }
    }

    /// As the webhook sees it before any live read.
    pub fn with_pods_unread(self) -> Self {
        Self { reads_pods: false, ..self }
    }

    fn findings(&self, rule: RuleId) -> Vec<Finding> {
        let (config, mut index) = (Config::parse(self.config).unwrap(), index(&self.objects));
        self.forbidden.into_iter().for_each(|kind| index.add_gap(kind_gap(kind, "may not be listed")));
        let environment = config.environment(self.minor.map(|minor| KubernetesVersion { minor }), index.proxy());
        let engine = Engine { config: &config, environment };
        // As if the pods had been read live.
        let with_pods = |index: &Index| {
            let mut live = Overlay::default();
            if self.reads_pods {
                live.read.add_all_pods(NAMESPACE);
            }
            let keys = self.objects.iter().map(|it| version(it).object.key(NAMESPACE));
            keys.filter_map(|key| index.view().get(&key)).for_each(|object| live.index.insert(NAMESPACE, object));
            live
        };
        let audit =
            |index: &Index, breaks| engine.audit(index.view().with(&with_pods(index)), NAMESPACE, breaks, |_| true);
        let review = |index: &Index, write: &Write, origin| {
            engine.evaluate_all(index.view().with(&with_pods(index)), NAMESPACE, std::slice::from_ref(write), origin)
        };
        let mut breaks = Breaks::new();
        let mut findings = match &self.occasion {
            Occasion::Write(write) => {
                review(&index, write, Origin::Review { mode: Mode::Enforce, dry_run: false, may_wait: true }).findings
            }
            Occasion::Watched(write) => {
                let key = write.object().key(NAMESPACE);
                let selectors = write.service().and_then(|(old, new)| Some((&old?.selector, &new.selector)));
                let former_selector = selectors.filter(|(old, new)| old != new).map(|(old, _)| old.clone());
                for finding in review(&index, write, Origin::Watch).findings.iter().filter(|it| it.breaks) {
                    let known = Break {
                        at: jiff::Timestamp::now(),
                        severity: finding.severity,
                        former_selector: former_selector.clone(),
                    };
                    breaks.extend(finding.links().map(|link| (link, known.clone())));
                }
                index.remove(Source::Objects(key.kind), NAMESPACE, &key.name);
                write.new_object().into_iter().for_each(|new| index.insert(NAMESPACE, new.clone()));
                audit(&index, &breaks).findings
            }
            Occasion::State => audit(&index, &breaks).findings,
            Occasion::Files => {
                let (all, files) = (self.objects.iter().map(create).collect::<Vec<_>>(), Index::unlisted());
                let (writes, mut findings) = (Writes::new(NAMESPACE, &all), Vec::new());
                let services = writes.services(files.view(), false);
                let unfed = services.values().filter_map(|own| match (&own[..], own[0].object()) {
                    ([_], Object::Service(service)) if service.needs_written_backends() => Some(service.clone()),
                    _ => None,
                });
                let unfed: Vec<_> = unfed.collect();
                for (service, own) in services {
                    let mut change = writes.change([files.view(); 2], &service, own);
                    change.add(Vec::new(), [Vec::new(), unfed.clone()]);
                    findings.extend(engine.evaluate(change, Origin::Files(Mode::Enforce)).findings);
                }
                findings
            }
        };
        findings.retain(|finding| finding.rule == rule);
        findings
    }
}

/// Each of `fires` has the severity, and words of the message or the fix. Each of `quiet` says why it is.
#[track_caller]
pub fn table(rule: RuleId, fires: &[(Severity, &str, Row)], quiet: &[(&str, Row)]) {
    assert!(!fires.is_empty() && !quiet.is_empty());
    let mut faults = Vec::new();
    for (severity, words, row) in fires {
        let said: Vec<_> =
            row.findings(rule).iter().map(|it| (it.severity, format!("{}; {}", it.message, it.fix_text()))).collect();
        // Every object here is `web` or starts so, and a warning has to name its own.
        if !said.iter().any(|(found, text)| found == severity && text.contains(words) && text.contains("web")) {
            faults.push(format!("wanted {severity} '{words}', got {said:?}"));
        }
    }
    for (why, row) in quiet {
        faults.extend(row.findings(rule).iter().map(|finding| format!("{why}: {}", finding.message)));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
