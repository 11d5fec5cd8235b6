//! Random breaks, fixes, relists, lost permissions and restarts. Whenever they settle, every replica agrees with `audit`.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;

use lab::objects::*;
use lab::{ControlPlane, Fate, Options, Proxy, Run, Webhook, wait_for};
use serde_json::Value;

use crate::differential::setting;
use crate::support::{A, binary};

const SHOPS: [&str; 2] = ["east", "west"];
const FLAGS: &[&str] = &["--standing-after=1s", "--stale-after=4s"];

type Counts = BTreeMap<String, usize>;

fn counts(keys: impl Iterator<Item = String>) -> Counts {
    keys.fold(Counts::new(), |mut counts, key| {
        *counts.entry(key).or_default() += 1;
        counts
    })
}

/// Each is an object, and the values that a part of it takes in turn. The first is the one that works.
fn parts() -> Vec<(Value, Vec<String>)> {
    let each = |pattern: &str, values: &[&str]| values.iter().map(|value| pattern.replace('?', value)).collect();
    let container = "spec: {template: {spec: {containers: [{name: web, image: web, ports: [{containerPort: ?}]}]}}}";
    vec![
        (service(), each("spec: {selector: {app: ?}}", &["web", "idle", "wbe"])),
        (service(), each("spec: {ports: [{name: ?, port: 80, targetPort: 8080}]}", &["http", "www"])),
        (service(), each("metadata: {labels: {scraped: ?}}", &["always", "never"])),
        (deployment(), each(container, &["8080", "3000"])),
        (ingress("web", ""), each("spec: {defaultBackend: {service: {name: ?}}}", &["web", "gone"])),
        (slice(&[]).of("db"), each("ports: [{name: ?, port: 8080}]", &["http", "sql"])),
    ]
}

struct World {
    plane: ControlPlane,
    /// The status that the replicas get: 403 for anything about Ingresses, or 410 for any watch.
    refusal: Arc<AtomicU16>,
    proxy: Proxy,
    replicas: Vec<Webhook>,
}

impl World {
    fn start() -> Self {
        let plane = ControlPlane::start(Options::default());
        plane.define("monitoring.coreos.com/v1", "ServiceMonitor", "default");
        for shop in SHOPS {
            let (idle, web) =
                (deployment().of("idle").with("spec: {replicas: 0}"), selector_service().labelled("scraped", "always"));
            plane.namespace(
                shop,
                "none",
                &[deployment(), idle, web, ingress("web", "name: http"), service().of("db"), slice(&[A]).of("db")],
            );
        }
        let spec =
            "{namespaceSelector: {any: true}, selector: {matchLabels: {scraped: always}}, endpoints: [{port: http}]}";
        plane.namespace("monitoring", "none", &[monitor(spec)]);
        let refusal = Arc::new(AtomicU16::new(0));
        let status = Arc::clone(&refusal);
        let proxy = Proxy::start(&plane, "admin", move |request| match status.load(Relaxed) {
            403 if request.contains("/ingresses") => Fate::Answer(403),
            410 if request.contains("watch=true") => Fate::Answer(410),
            _ => Fate::Forward,
        });
        let mut world = Self { plane, refusal, proxy, replicas: Vec::new() };
        world.replicas = vec![world.replica(), world.replica()];
        world
    }

    fn replica(&self) -> Webhook {
        Webhook::spawn(Command::new(binary()), self.plane.folder.path(), &self.proxy.kubeconfig, "", FLAGS).ready()
    }

    /// Until every replica has noticed.
    fn refuse(&self, status: u16) {
        let lists = |replica: &Webhook| replica.process.log().matches("cache is current").count();
        let before: Vec<_> = self.replicas.iter().map(lists).collect();
        self.refusal.store(status, Relaxed);
        self.proxy.end_watches();
        for (replica, before) in self.replicas.iter().zip(before) {
            wait_for("the refusal", || match status {
                403 => replica.admin.metric("sliceguard_kind_visible", &["\"Ingress\""]) < 1.0,
                _ => lists(replica) > before,
            });
        }
    }

    /// By rule and severity.
    fn audit(&self) -> Counts {
        let report = self.plane.shell("admin", "sliceguard audit -A -o json --fail-on never").ok().json();
        let key = |it: &Value| format!("rule={},severity={}", it["rule"], it["severity"]);
        counts(report["findings"].items().iter().map(key))
    }

    fn gauges(&self) -> Vec<Counts> {
        let of_replica = |replica: &Webhook| {
            let text = replica.admin.get("/metrics").ok().message().to_owned();
            let series = text.lines().filter_map(|line| {
                line.strip_prefix("sliceguard_standing_findings{")?.split_once(',')?.1.split_once("} ")
            });
            counts(series.flat_map(|(key, count)| vec![key.to_owned(); count.parse().unwrap()]))
        };
        self.replicas.iter().map(of_replica).collect()
    }

    /// Our Warning Events by name, each with its rule, its count and whether it is resolved.
    fn warnings(&self) -> BTreeMap<String, (String, Value, bool)> {
        let all =
            self.plane.admin.get("/api/v1/events?fieldSelector=reportingComponent=sliceguard,type=Warning").ok().body;
        let entry = |it: &Value| {
            let is_resolved = it["metadata"]["annotations"]["sliceguard.io/resolved"].is_string();
            (it.name().to_owned(), (it.name().split('.').nth(1).unwrap().to_owned(), it["count"].clone(), is_resolved))
        };
        all["items"].items().iter().map(entry).collect()
    }

    fn has_settled(&self) -> bool {
        let (audit, gauges) = (self.audit(), self.gauges());
        let shown = audit.iter().filter(|(key, _)| !key.contains("info"));
        let wanted = counts(shown.flat_map(|(key, count)| vec![key.split('"').nth(1).unwrap().to_owned(); *count]));
        let standing =
            counts(self.warnings().into_values().filter(|(.., is_resolved)| !is_resolved).map(|(rule, ..)| rule));
        eprintln!("audit {audit:?}\ngauges {gauges:?}\nEvents {standing:?}");
        gauges.iter().all(|gauge| *gauge == audit) && standing == wanted
    }

    /// A Service that is broken after all the other writes, and then fixed, shows that each replica has got past those.
    fn settle(&self) {
        let is_shown = |it: &Webhook| it.admin.metric("sliceguard_broken_services", &["service=\"marker\""]) > 0.0;
        self.plane.admin.create("monitoring", &service().of("marker")).ok();
        wait_for("the marker", || self.replicas.iter().all(is_shown));
        self.plane.admin.delete("monitoring", &service().of("marker")).ok();
        wait_for("the gauges and the Events to agree with the audit", || self.has_settled());
    }
}

#[test]
fn every_replica_shows_what_audit_shows_and_no_event_outlives_its_finding() {
    let mut random = fastrand::Rng::with_seed(setting("SLICEGUARD_SEED", 0) as u64);
    let (mut world, parts, mut rules) = (World::start(), parts(), Counts::new());
    for round in 0..setting("SLICEGUARD_ROUNDS", 6) {
        let fault = round % 3;
        if fault == 1 {
            world.refuse(403);
        }
        for _ in 0..random.usize(2..7) {
            let (shop, (object, values)) = (random.choice(SHOPS).unwrap(), random.choice(&parts).unwrap());
            let patch = random.choice(values).unwrap();
            eprintln!("round {round}: {shop} {} {patch}", object["kind"]);
            world.plane.admin.patch(shop, object, patch).ok();
        }
        if fault == 2 {
            world.refuse(410);
        }
        world.refusal.store(0, Relaxed);
        world.settle();
        let (audit, mut over) = (world.audit(), world.warnings());
        over.retain(|_, (.., is_resolved)| *is_resolved);

        // Afterwards, no replica has seen the changes.
        for place in 0..2 {
            world.replicas[place] = world.replica();
        }
        world.settle();
        let now = world.warnings();
        assert_eq!(world.audit(), audit);
        assert!(over.iter().all(|(name, was)| now[name] == *was), "{over:#?}\n{now:#?}");
        rules.extend(audit);
    }
    assert!(rules.len() >= 3, "the writes broke too little: {rules:?}");

    for (shop, (object, values)) in SHOPS.iter().flat_map(|shop| parts.iter().map(move |part| (shop, part))) {
        world.plane.admin.patch(shop, object, &values[0]).ok();
    }
    world.settle();
    // No controller here makes the Deployments' pods.
    assert_eq!(world.audit(), [(r#"rule="no-ready-pods",severity="critical""#.to_owned(), SHOPS.len())].into());
}
