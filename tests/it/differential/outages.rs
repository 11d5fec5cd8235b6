//! Random writes, failing pods and rollouts that are held, with `audit` compared to the slices of the real controllers.

use std::collections::BTreeMap;

use fastrand::Rng;
use lab::objects::{self, Object};
use lab::{ControlPlane, Options, Run, wait_for_some};
use serde_json::{Value, json};

use super::generate::pick;
use super::rollouts::{KINDS, change, group, service, start_pods};
use super::setting;

const PREFIX: &str = "outage-";
const ROUNDS: usize = 5;
const NO_READY_PODS: &str = "no-ready-pods";

/// The objects of each namespace, once nothing moves any more. A rollout may be stuck for good.
fn settle(plane: &ControlPlane) -> BTreeMap<String, Vec<Value>> {
    let makers = || KINDS.iter().chain(&["Pod"]).flat_map(|kind| plane.admin.list(kind, "")).collect::<Vec<_>>();
    let all = wait_for_some("the controllers", || {
        let (before, members) = (makers(), plane.settle(PREFIX));
        (before == makers() && before.iter().all(|it| it["status"]["phase"] != "Pending"))
            .then(|| [before, members].concat())
    });
    let mut namespaces = BTreeMap::<_, Vec<_>>::new();
    for object in all {
        namespaces.entry(object["metadata"]["namespace"].as_str().unwrap().to_owned()).or_default().push(object);
    }
    namespaces
}

fn disturb(plane: &ControlPlane, rng: &mut Rng, namespace: &str, stored: &[Value]) {
    let (api, workload) = (&plane.admin, stored.iter().find(|it| it["apiVersion"] == "apps/v1" && it.name() == "a"));
    let rewrite = |rng: &mut Rng| {
        let (method, path, body, _) = change(rng, namespace, stored);
        api.call(method, &path, &body).ok();
    };
    match (rng.u8(..8), workload) {
        (0 | 1, Some(workload)) => {
            let hold = match workload["kind"].as_str().unwrap() {
                "Deployment" => "paused: true",
                "StatefulSet" if rng.bool() => "updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 5}}",
                _ => "updateStrategy: {type: OnDelete, rollingUpdate: null}",
            };
            api.patch(namespace, workload, &format!("spec: {{{hold}}}")).ok();
            rewrite(rng);
        }
        (2, Some(workload)) if workload["kind"] != "DaemonSet" => {
            drop(api.patch(namespace, workload, &format!("spec: {{replicas: {}}}", rng.u8(..2))).ok());
        }
        (3, Some(workload)) => {
            let mut containers = workload["spec"]["template"]["spec"]["containers"].clone();
            containers[0]["image"] = "absent".into();
            api.patch(
                namespace,
                workload,
                &json!({"spec": {"template": {"spec": {"containers": containers}}}}).to_string(),
            )
            .ok();
        }
        (4, _) => {
            let status = json!({"status": {"conditions": [{"type": "Ready", "status": pick(rng, &["False", "False", "True"])}]}});
            for pod in stored.iter().filter(|it| it["kind"] == "Pod") {
                api.call("PATCH", &format!("{}/status", objects::path(namespace, pod)), &status).ok();
            }
        }
        (5 | 6, _) => {
            let new = service(rng, "first", None);
            let selector = ["tier", "colour"].map(|key| (key, new["spec"]["selector"][key].clone()));
            api.patch(
                namespace,
                &new,
                &json!({"spec": {"selector": Value::from_iter(selector), "ports": new["spec"]["ports"]}}).to_string(),
            )
            .ok();
        }
        _ => rewrite(rng),
    }
}

/// The Ingress uses one port of `first`, and nothing but its type puts `second` in use.
fn is_down(service: &Value, stored: &[Value]) -> bool {
    let is_in_use = |port: &&Value| {
        if service.name() == "first" { port["name"] == "one" } else { service["spec"]["type"] == "NodePort" }
    };
    let backends: Vec<_> = objects::slices_of(stored, service.name()).flat_map(objects::backends).collect();
    let is_served = |port: &Value| {
        backends.iter().any(|it| it.contains(&format!(" {}/", port["name"].as_str().unwrap())) && it.ends_with("true"))
    };
    !service["spec"]["ports"].items().iter().filter(is_in_use).all(is_served)
}

#[test]
fn a_service_that_is_down_has_exactly_one_finding_that_says_so() {
    let plane = ControlPlane::start(Options { workloads: true, ..Options::default() });
    let (_kubelet, first) = (start_pods(&plane), setting("SLICEGUARD_SEED", 0));
    let seeds = first..first + setting("SLICEGUARD_OUTAGES", 150).div_ceil(ROUNDS);
    let mut groups: Vec<_> = seeds.map(|seed| (format!("{PREFIX}{seed}"), Rng::with_seed(seed as u64))).collect();
    for (namespace, rng) in &mut groups {
        plane.namespace(namespace, "", &[group(rng), vec![objects::ingress("first", "name: one")]].concat());
        if rng.bool() {
            plane.admin.patch(namespace, &objects::service().of("second"), "spec: {type: NodePort}").ok();
        }
    }
    let (mut stored, mut counts) = (settle(&plane), BTreeMap::<String, usize>::new());
    for round in 0..ROUNDS {
        for (namespace, rng) in &mut groups {
            disturb(&plane, rng, namespace, &stored[namespace]);
        }
        stored = settle(&plane);
        let audit = plane.shell("admin", "sliceguard audit -A -o json --fail-on never").ok().json();
        for (namespace, objects) in &stored {
            for service in objects.iter().filter(|it| it["kind"] == "Service") {
                let says_down = |it: &&Value| {
                    let names_cause =
                        ["selector-without-pods", "unknown-target-port"].iter().any(|rule| it["rule"] == *rule);
                    (it["namespace"] == *namespace && it["name"] == service.name())
                        && (it["rule"] == NO_READY_PODS || (names_cause && it["severity"] == "critical"))
                };
                let said: Vec<_> = audit["findings"].items().iter().filter(says_down).collect();
                let is_down = is_down(service, objects);
                let is_right =
                    if is_down { said.len() == 1 } else { said.iter().all(|it| it["rule"] != NO_READY_PODS) };
                assert!(is_right, "{namespace}/{} in round {round}, down: {is_down}, {said:#?}", service.name());
                let outcome = said.first().filter(|_| is_down).map_or("not down", |it| it["rule"].as_str().unwrap());
                let is_held = is_down && said[0]["message"].to_string().contains("has not been rolled out");
                for key in [outcome].into_iter().chain(is_held.then_some("held")) {
                    *counts.entry(key.into()).or_default() += 1;
                }
            }
        }
    }
    println!("Kubernetes {}: {} changes, no disagreement: {counts:?}", plane.version(), groups.len() * ROUNDS);
    assert_eq!(counts.len(), 5, "the sample is too small: {counts:?}");
}
