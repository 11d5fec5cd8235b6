//! The table test beside each rule: cases that fire, and near misses that do not.

pub use serde_json::{Value, json};

use crate::config::Config;
use crate::engine::{Baseline, Batch, Judge, Request, Situation};
pub use crate::fixtures::*;
use crate::index::{Index, Overlay, Sight, Source};
pub use crate::model::Severity::{Critical, Info, Warning};
use crate::model::{Finding, KubernetesVersion, Mode, RuleId, Severity, Write, Writer};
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
}

fn row(objects: &[Value], occasion: Occasion) -> Row {
    Row { objects: objects.to_vec(), occasion, config: "", minor: None, forbidden: None }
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

    fn findings(&self, rule: RuleId) -> Vec<Finding> {
        let (config, mut index) = (Config::parse(self.config).unwrap(), index(&self.objects));
        self.forbidden.into_iter().for_each(|kind| index.set_sight(kind, Sight::Forbidden));
        let environment = config.environment(self.minor.map(|minor| KubernetesVersion { minor }), index.proxy());
        let judge = Judge { config: &config, environment };
        // As if the pods had been read live.
        let with_pods = |index: &Index| {
            let mut live = Overlay::new(NAMESPACE);
            live.scope.all_pods = true;
            let keys = self.objects.iter().map(|it| version(it).object.key(NAMESPACE));
            keys.filter_map(|key| index.view().get(&key)).for_each(|object| live.index.insert(NAMESPACE, object));
            live
        };
        let mut findings = match &self.occasion {
            Occasion::Write(write) => {
                let write = Write::clone(write);
                let request = Request { namespace: NAMESPACE.into(), write, dry_run: false, writer: Writer::Program };
                let batch = request.batch(index.view().with(&with_pods(&index))).unwrap();
                request.verdict(batch, &judge, Mode::Enforce, true).findings
            }
            Occasion::Watched(write) => {
                let (key, mut baseline) = (write.object().key(NAMESPACE), Baseline::of(index.group(NAMESPACE, "web")));
                baseline.remember(&key, write.old_object());
                index.remove(Source::Objects(key.kind), NAMESPACE, &key.name);
                write.new_object().into_iter().for_each(|new| index.insert(NAMESPACE, new.clone()));
                judge
                    .standing(&Situation::of(index.view().with(&with_pods(&index)), NAMESPACE, "web", [&baseline]))
                    .findings
            }
            Occasion::State => judge.namespace(index.view().with(&with_pods(&index)), NAMESPACE),
            Occasion::Files => {
                let writes: Vec<_> = self.objects.iter().map(create).collect();
                judge.manifests(Batch::new(Index::partial().view(), NAMESPACE, &writes), Mode::Enforce, |_, _| true)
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
