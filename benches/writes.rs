//! What a write through a real API server costs, with each kind of admission and with none.

use std::time::Instant;

use lab::objects::{deployment, endpoints, path, selector_service, service, slice, yaml};
use lab::{ControlPlane, Options, Webhook, wait_for};
use serde_json::json;

use crate::{Bench, binary, floor, quantile, target};

const WRITES: usize = 1500;
const POLICY: &str = r"
metadata: {name: policy}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {webhook: policy}}
    resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [endpoints], operations: [UPDATE]}]
  validations: [{expression: 'false', message: write an EndpointSlice instead}]";

pub fn run(_: &Bench) {
    let mut plane = ControlPlane::start(Options::default());
    // The mirror's answer to each write would compete with the next write.
    plane.start_controllers(false);
    let (webhook, (_floor, floor_port)) = (Webhook::start(binary(), &plane, "", &[]), floor::start(&plane.folder));
    plane.register("sliceguard", webhook.port);
    plane.register("floor", floor_port);
    let policies = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic";
    plane.admin.call("POST", &format!("{policies}ies"), &yaml(POLICY)).ok();
    plane
        .admin
        .call(
            "POST",
            &format!("{policies}ybindings"),
            &yaml("{metadata: {name: policy}, spec: {policyName: policy, validationActions: [Warn]}}"),
        )
        .ok();

    let ips: Vec<String> = (1..=11).map(|host| format!("192.0.2.{host}")).collect();
    let ips: Vec<&str> = ips.iter().map(String::as_str).collect();
    let (writer, versions) = (plane.client("writer"), [endpoints(&ips[..10]), endpoints(&ips[1..])]);
    let write =
        |namespace: &str, turn: usize| writer.call("PATCH", &path(namespace, &versions[0]), &versions[turn % 2]).ok();
    let kinds = ["none", "policy", "floor", "sliceguard"];
    for kind in kinds {
        plane.namespace(kind, kind, &[service(), versions[0].clone(), slice(&ips[..10])]);
    }
    wait_for("the policy", || write("policy", 0).warnings.concat().contains("EndpointSlice instead"));
    wait_for("the cache", || write("sliceguard", 0).rules().contains(&"duplicate-slices"));

    let time = |namespace: &str, turn: usize| {
        let started = Instant::now();
        write(namespace, turn);
        started.elapsed().as_secs_f64() * 1000.0
    };
    let turns: Vec<[f64; 4]> = (1..=WRITES).map(|turn| kinds.map(|kind| time(kind, turn))).collect();
    let figure = |place: usize, percent: usize| quantile(turns.iter().map(|turn| turn[place]).collect(), percent);
    for (place, kind) in kinds.into_iter().enumerate() {
        println!("  {kind:<10} median {:.2} ms, p99 {:.2} ms", figure(place, 50), figure(place, 99));
    }
    let ratio = figure(3, 50) / figure(2, 50);
    target("median latency, over that with the floor", ratio, ratio <= 1.05, "<= 1.05");
}

/// A new image, and a new label on the pod template, which has the Deployment's Service judged.
pub fn deployments(_: &Bench) {
    let plane = ControlPlane::start(Options::default());
    let (webhook, (_floor, floor_port)) = (Webhook::start(binary(), &plane, "", &[]), floor::start(&plane.folder));
    let (writer, kinds) = (plane.client("writer"), ["floor", "sliceguard"]);
    for (kind, port) in kinds.into_iter().zip([floor_port, webhook.port]) {
        plane.register(kind, port);
        plane.namespace(kind, kind, &[deployment(), selector_service()]);
    }
    let image = |turn: usize| {
        let mut template = deployment()["spec"]["template"].take();
        template["spec"]["containers"][0]["image"] = format!("web:{turn}").into();
        template
    };
    let label = |turn: usize| json!({"metadata": {"labels": {"version": turn.to_string()}}});
    for (what, template) in [("image", &image as &dyn Fn(usize) -> _), ("label", &label)] {
        let time = |kind: &str, turn: usize| {
            let (patch, started) = (json!({"spec": {"template": template(turn)}}), Instant::now());
            writer.call("PATCH", &path(kind, &deployment()), &patch).ok();
            started.elapsed().as_secs_f64() * 1000.0
        };
        let turns: Vec<[f64; 2]> = (1..=WRITES).map(|turn| kinds.map(|kind| time(kind, turn))).collect();
        let [floor, ours] = [0, 1].map(|place| quantile(turns.iter().map(|turn| turn[place]).collect(), 50));
        println!("  a new {what}: median {ours:.2} ms, and {floor:.2} ms with the floor");
        target("median latency, over that with the floor", ours / floor, ours / floor <= 1.15, "<= 1.15");
    }
    assert!(webhook.admin.metric("sliceguard_reviews_total", &["\"Deployment\""]) >= 2.0 * WRITES as f64);
}
