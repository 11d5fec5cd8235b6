//! How costs grow with ten times as many links, and what one tenant's links cost the others.

use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use lab::objects::{Object as _, deployment, ingress, monitor, pod, selector_service};
use lab::{Run as _, Webhook, wait_for};
use serde_json::{Value, json};

use crate::{Bench, binary, fake, quantile, target};

pub const NAMESPACE: &str = "team-0";

/// One that holds only these objects, by their plural.
pub fn cluster(bench: &Bench, lists: Vec<(&'static str, Vec<Value>)>) -> fake::Cluster {
    let cluster = fake::Cluster::start(bench, 0, 1);
    let placed = |mut object: Value| {
        if object["metadata"]["namespace"].is_null() {
            object["metadata"]["namespace"] = NAMESPACE.into();
        }
        object.to_string()
    };
    let lists = lists.into_iter().map(|(plural, objects)| (plural, objects.into_iter().map(placed).collect()));
    *cluster.controls.lists.lock().unwrap() = [("endpointslices", Vec::new())].into_iter().chain(lists).collect();
    cluster
}

pub fn numbered(count: usize, object: impl Fn(usize) -> Value) -> Vec<Value> {
    (0..count).map(|number| object(number).with(&format!("metadata: {{name: n{number}}}"))).collect()
}

/// The median, in milliseconds.
fn time(turns: usize, work: impl Fn()) -> f64 {
    let once = |_| {
        let started = Instant::now();
        work();
        started.elapsed().as_secs_f64() * 1000.0
    };
    quantile((0..turns).map(once).collect(), 50)
}

fn reviewer(bench: &Bench, cluster: &fake::Cluster) -> Webhook {
    Webhook::spawn(Command::new(binary()), bench.folder.path(), &cluster.kubeconfig, "", &["--no-standing-findings"])
        .ready()
}

/// It has to be checked in full, and to have no finding.
fn review_time(webhook: &Webhook, old: Option<&Value>, new: &Value) -> f64 {
    let body = Webhook::body("writer", NAMESPACE, old, Some(new)).to_string();
    time(21, || {
        assert_eq!(
            webhook.https.send("POST", "/validate", body.as_bytes()).ok().body["response"]["warnings"],
            Value::Null
        );
    })
}

fn audit_of_monitors(bench: &Bench, count: usize) -> f64 {
    let services = numbered(count, |number| selector_service().labelled("app", &format!("n{number}")));
    let spec = |number| {
        format!(
            "{{selector: {{matchExpressions: [{{key: app, operator: In, values: [n{number}]}}]}}, endpoints: [{{port: http}}]}}"
        )
    };
    let monitors = numbered(count, |number| monitor(&spec(number)));
    let cluster = cluster(
        bench,
        vec![("services", services), ("servicemonitors", monitors), ("deployments", vec![deployment()])],
    );
    time(5, || {
        let audit = Command::new(binary()).args(["audit", "-A", "--kubeconfig"]).arg(&cluster.kubeconfig).ok();
        assert!(audit.stdout.starts_with(&format!("No findings in {count} Services")), "{audit:?}");
    })
}

fn ingress_with_ports(bench: &Bench, count: usize) -> f64 {
    let (mut service, mut front) = (selector_service(), ingress("web", "number: 1"));
    service["spec"]["ports"] = (1..=count).map(|port| json!({"name": format!("p{port}"), "port": port})).collect();
    let paths = (1..=count).map(|port| json!({"backend": {"service": {"name": "web", "port": {"number": port}}}}));
    front["spec"]["rules"] = json!([{"http": {"paths": paths.collect::<Vec<_>>()}}]);
    let cluster = cluster(bench, vec![("services", vec![service])]);
    review_time(&reviewer(bench, &cluster), Some(&ingress("web", "number: 1")), &front)
}

fn service_with_ingresses(bench: &Bench, count: usize) -> f64 {
    let fronts = numbered(count, |_| ingress("web", "number: 80"));
    let cluster = cluster(bench, vec![("services", vec![selector_service()]), ("ingresses", fronts)]);
    review_time(&reviewer(bench, &cluster), Some(&selector_service()), &selector_service().labelled("team", "a"))
}

/// Each Service selects nothing and has an Ingress, and there are ten times as many pods.
fn pages_of_pods(bench: &Bench, count: usize) -> f64 {
    let services =
        numbered(count, |number| selector_service().with(&format!("spec: {{selector: {{app: n{number}}}}}")));
    let fronts = numbered(count, |number| ingress(&format!("n{number}"), "number: 80"));
    let cluster =
        cluster(bench, vec![("services", services), ("ingresses", fronts), ("pods", numbered(count * 10, |_| pod()))]);
    let webhook =
        Webhook::spawn(Command::new(binary()), bench.folder.path(), &cluster.kubeconfig, "", &["--standing-after=1s"])
            .ready();
    wait_for("every finding", || webhook.admin.metric("sliceguard_standing_findings", &[]) >= count as f64);
    cluster.controls.pod_pages.load(Relaxed) as f64
}

pub fn run(bench: &Bench) {
    for (what, unit, count, measure) in [
        ("an audit of monitors with matchExpressions", "ms", 1000, audit_of_monitors as fn(&Bench, usize) -> f64),
        ("a review of an Ingress with many ports", "ms", 500, ingress_with_ports),
        ("a review of a Service with many Ingresses", "ms", 1000, service_with_ingresses),
        ("the pods read at start-up", "pages", 200, pages_of_pods),
    ] {
        let [few, many] = [count, count * 10].map(|count| measure(bench, count));
        println!("  {count}: {few:.1} {unit}, {}: {many:.1} {unit}", count * 10);
        target(what, many / few, many / few <= 15.0, "<= 15");
    }
}

/// 300 Services each select 300 Deployments.
pub fn tenants(bench: &Bench) {
    let mut services = numbered(300, |_| selector_service());
    services.push(selector_service().with("metadata: {namespace: other}"));
    let cluster = cluster(bench, vec![("services", services), ("deployments", numbered(300, |_| deployment()))]);
    let (webhook, old) = (reviewer(bench, &cluster), deployment().with("metadata: {name: n0}"));
    let (labelled, at_rest) =
        (old.clone().with("spec: {template: {metadata: {labels: {team: a}}}}"), webhook.process.peak_memory());
    let alone = review_time(&webhook, Some(&old), &labelled);
    let added = webhook.process.peak_memory() - at_rest;
    target("ms for a harmless label", alone, alone < 50.0, "< 50");
    target("MiB that it adds", added as f64, added < 15, "< 15");

    let mut moved = old.clone();
    moved["spec"]["template"]["spec"]["containers"][0]["ports"][0]["containerPort"] = 3000.into();
    let (service, other) = (selector_service(), selector_service().labelled("team", "a"));
    for (what, new) in [("20 such reviews", &labelled), ("20 that concern every Service", &moved)] {
        let is_done = AtomicBool::new(false);
        let slowest = std::thread::scope(|scope| {
            for _ in 0..20 {
                scope.spawn(|| {
                    while !is_done.load(Relaxed) {
                        webhook.review("writer", NAMESPACE, Some(&old), Some(new));
                    }
                });
            }
            std::thread::sleep(Duration::from_millis(500));
            let review =
                || assert_eq!(webhook.review("writer", "other", Some(&service), Some(&other))["warnings"], Value::Null);
            let slowest = (0..200).map(|_| time(1, review)).fold(0.0, f64::max);
            is_done.store(true, Relaxed);
            slowest
        });
        target(&format!("slowest ms of another tenant, beside {what}"), slowest, slowest < 100.0, "< 100");
    }
    println!("  peak: {} MiB, from {at_rest} MiB", webhook.process.peak_memory());
}
