//! Random changes to workloads, with the forecast and the webhook's warnings held against what the real Deployment,
//! StatefulSet and DaemonSet controllers make of them. Each round changes one workload in every group.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use fastrand::Rng;
use lab::objects::{self, Object};
use lab::{ControlPlane, Options, Traffic, Webhook, wait_for};
use serde_json::{Value, json};
use sliceguard::test_hooks::backends_after_rollout;

use super::generate::{one_of, pick};
use super::setting;
use crate::support::binary;

pub const KINDS: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];
const ROUNDS: usize = 4;
const GROUPS_IN_A_CLUSTER: usize = 100;
const PREFIX: &str = "rollout-";
const NOT_PULLED: &str = "{conditions: [{type: Ready, status: 'False'}], containerStatuses: [{name: first, state: {waiting: {reason: ImagePullBackOff}}}]}";
const NO_PODS: &str = "selector-without-pods";
const NO_PORT: &str = "unknown-target-port";

/// In the form of [`backends_after_rollout`].
type Backends = BTreeSet<String>;

/// Those of a template that its workload does not select by, so that they may change.
fn labels(rng: &mut Rng) -> Value {
    json!({"tier": pick(rng, &[Some("front"), Some("front"), Some("front"), Some("back"), None]),
           "colour": pick(rng, &[Some("blue"), Some("blue"), Some("green"), None])})
}

fn containers(rng: &mut Rng) -> Value {
    let mut container = |name: &str, first_port: u16, odds: u8| {
        let port = |(name, number): (&str, u16)| {
            let (number, protocol) = (number + rng.u16(..2) * 10, pick(rng, &[None, None, None, None, Some("UDP")]));
            (rng.u8(..4) < odds).then(|| json!({"name": name, "containerPort": number, "protocol": protocol}))
        };
        let ports: Value = ["http", "admin"].into_iter().zip(first_port..).filter_map(port).collect();
        json!({"name": name, "image": "image", "ports": ports})
    };
    let (containers, mut sidecar) =
        ([container("first", 8000, 3), container("second", 9000, 1)], container("sidecar", 7000, 2));
    sidecar["restartPolicy"] = pick(rng, &[Some("Always"), Some("Always"), None]).into();
    json!({"containers": containers[..rng.usize(1..=2)], "initContainers": rng.bool().then_some([sidecar])})
}

/// There is no scheduler, and no kubelet to wait for when a pod is deleted.
fn workload(rng: &mut Rng, kind: &str, name: &str, replicas: u8) -> Value {
    let mut template = json!({
        "metadata": {"labels": {"app": "web", "name": name}},
        "spec": {"nodeName": "node", "terminationGracePeriodSeconds": 0, "tolerations": [{"operator": "Exists"}]},
    });
    json_patch::merge(&mut template, &json!({"metadata": {"labels": labels(rng)}, "spec": containers(rng)}));
    let spec = json!({"selector": {"matchLabels": {"name": name}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}).with(&match kind {
        "Deployment" => {
            format!("spec: {{replicas: {replicas}, strategy: {{type: {}}}}}", pick(rng, &["RollingUpdate", "Recreate"]))
        }
        "StatefulSet" => format!("spec: {{replicas: {replicas}, serviceName: first}}"),
        _ => "{}".into(),
    })
}

pub fn service(rng: &mut Rng, name: &str, pod_name: Option<&str>) -> Value {
    let selector = json!({"app": "web", "tier": pick(rng, &[Some("front"), Some("front"), None]),
                          "colour": pick(rng, &[Some("blue"), None]), "statefulset.kubernetes.io/pod-name": pod_name});
    let port = |rng: &mut Rng, name: &str, number: u16| {
        let (target, protocol) =
            (one_of(rng, &["http", "http", "admin", "8000"]), pick(rng, &["TCP", "TCP", "TCP", "UDP"]));
        json!({"name": name, "port": number, "targetPort": target, "protocol": protocol})
    };
    let ports = [port(rng, "one", 80), port(rng, "two", 81)];
    let mut service = objects::service().of(name);
    json_patch::merge(&mut service["spec"], &json!({"selector": selector, "ports": ports[..rng.usize(1..=2)]}));
    service
}

/// Two Services, and up to three workloads. `idle` is scaled to zero, and is never changed.
pub fn group(rng: &mut Rng) -> Vec<Value> {
    let (kind, replicas) = (pick(rng, &KINDS), rng.u8(1..=2));
    let mut objects = vec![workload(rng, kind, "a", replicas)];
    let other_kind = pick(rng, &KINDS);
    objects.extend((rng.u8(..3) == 0).then(|| workload(rng, other_kind, "b", 1)));
    objects.extend((rng.u8(..4) == 0).then(|| workload(rng, "Deployment", "idle", 0)));
    let pod_name = (kind == "StatefulSet" && rng.bool()).then_some("a-0");
    objects.extend([service(rng, "first", None), service(rng, "second", pod_name)]);
    objects
}

/// A request that updates, deletes or creates a workload, and that workload as it is stored.
pub fn change<'a>(
    rng: &mut Rng,
    namespace: &str,
    stored: &'a [Value],
) -> (&'static str, String, Value, Option<&'a Value>) {
    let name = pick(rng, &["a", "a", "a", "a", "b"]);
    let Some(old) = stored.iter().find(|it| it["apiVersion"] == "apps/v1" && it.name() == name) else {
        let kind = pick(rng, &KINDS);
        return ("POST", objects::collection(kind, namespace), workload(rng, kind, name, 1), None);
    };
    let template = match rng.u8(..10) {
        0 => return ("DELETE", objects::path(namespace, old), json!({}), Some(old)),
        1..4 => json!({"metadata": {"labels": labels(rng)}}),
        4..8 => json!({"spec": containers(rng)}),
        _ => json!({"metadata": {"labels": labels(rng)}, "spec": containers(rng)}),
    };
    ("PATCH", objects::path(namespace, old), json!({"spec": {"template": template}}), Some(old))
}

/// Gives every new pod an address, and makes it ready unless its image is `absent`.
pub fn start_pods(plane: &ControlPlane) -> Traffic {
    let (api, mut started) = (plane.admin.clone(), 0_u32);
    Traffic::start(move || {
        for pod in api.get("/api/v1/pods?fieldSelector=status.phase%3DPending").body["items"].items() {
            started += 1;
            let ip = std::net::Ipv4Addr::from(0xC612_0000 + started).to_string();
            let status = json!({"phase": "Running", "podIP": ip, "podIPs": [{"ip": ip}], "conditions": [{"type": "Ready", "status": "True"}]});
            let status =
                if pod["spec"]["containers"][0]["image"] == "absent" { status.with(NOT_PULLED) } else { status };
            let pods = objects::collection("Pod", pod["metadata"]["namespace"].as_str().unwrap());
            api.call("PATCH", &format!("{pods}/{}/status", pod.name()), &json!({"status": status}));
        }
        std::thread::sleep(std::time::Duration::from_millis(100));
        String::new()
    })
}

fn has_rolled_out(workload: &Value) -> bool {
    let wanted = workload["spec"]["replicas"].as_u64().unwrap_or(1);
    let counts = match workload["kind"].as_str() {
        Some("DaemonSet") => ["currentNumberScheduled", "updatedNumberScheduled", "numberReady"],
        _ => ["replicas", "updatedReplicas", "readyReplicas"],
    };
    workload["status"]["observedGeneration"] == workload["metadata"]["generation"]
        && counts.iter().all(|count| workload["status"][count].as_u64().unwrap_or(0) == wanted)
}

/// The objects of each namespace, once every rollout has ended and the slices list the pods as they are.
fn settle(plane: &ControlPlane) -> BTreeMap<String, Vec<Value>> {
    let (mut workloads, mut pods) = (Vec::new(), Vec::new());
    wait_for("the rollouts", || {
        std::thread::sleep(std::time::Duration::from_millis(400));
        workloads = KINDS.iter().flat_map(|kind| plane.admin.list(kind, "")).collect();
        workloads.iter().all(has_rolled_out) && {
            pods = plane.admin.list("Pod", "");
            pods.len() as u64 == workloads.iter().map(|it| it["spec"]["replicas"].as_u64().unwrap_or(1)).sum::<u64>()
        }
    });
    let mut namespaces = BTreeMap::<_, Vec<_>>::new();
    for object in plane.settle(PREFIX).into_iter().chain(workloads).chain(pods) {
        namespaces.entry(object["metadata"]["namespace"].as_str().unwrap().to_owned()).or_default().push(object);
    }
    namespaces
}

fn backends(objects: &[Value], service: &str) -> Backends {
    let mut lines = BTreeSet::new();
    for slice in objects::slices_of(objects, service) {
        for endpoint in slice["endpoints"].items() {
            let workload = endpoint["targetRef"]["name"].as_str().unwrap().split('-').next().unwrap();
            for backend in objects::backends(&json!({"ports": slice["ports"], "endpoints": [endpoint]})) {
                let port = backend.split(' ').nth(1).unwrap();
                lines.insert(if port == "-" { workload.into() } else { format!("{workload} {port}") });
            }
        }
    }
    lines
}

/// A write to a workload, and what came of it.
struct Played {
    namespace: String,
    before: Vec<Value>,
    old: Option<Value>,
    new: Option<Value>,
    warnings: Vec<String>,
    after: Vec<Value>,
}

fn play(seeds: std::ops::Range<u64>) -> Vec<Played> {
    let plane = ControlPlane::start(Options { workloads: true, ..Options::default() });
    let mut program = Command::new(binary());
    program.env("SLICEGUARD_TEST_PATIENT", "1");
    let webhook =
        Webhook::spawn(program, plane.folder.path(), &plane.kubeconfig("admin"), "", &["--no-standing-findings"]);
    let (webhook, _kubelet) = (webhook.ready(), start_pods(&plane));
    let mut groups: Vec<_> = seeds.map(|seed| (format!("{PREFIX}{seed}"), Rng::with_seed(seed))).collect();
    for (namespace, rng) in &mut groups {
        plane.namespace(namespace, "", &group(rng));
    }
    let (mut stored, mut played) = (settle(&plane), Vec::new());
    for _ in 0..ROUNDS {
        let (mut round, mut requests) = (Vec::new(), Vec::new());
        for (namespace, rng) in &mut groups {
            let before = stored.remove(namespace).unwrap();
            let (method, path, body, old, new) = loop {
                let (method, path, body, old) = change(rng, namespace, &before);
                let trial = || plane.admin.call(method, &format!("{path}?dryRun=All"), &body).ok().body;
                let new = (method != "DELETE").then(trial);
                if old.map(|it| &it["spec"]) != new.as_ref().map(|it| &it["spec"]) {
                    break (method, path, body, old.cloned(), new);
                }
            };
            let response = webhook.review("writer", namespace, old.as_ref(), new.as_ref());
            let warnings = response["warnings"].items().iter().map(|it| it.as_str().unwrap().to_owned()).collect();
            round.push(Played { namespace: namespace.clone(), before, old, new, warnings, after: Vec::new() });
            requests.push((method, path, body));
        }
        for (method, path, body) in requests {
            plane.admin.call(method, &path, &body).ok();
        }
        stored = settle(&plane);
        played.extend(round.into_iter().map(|it| Played { after: stored[&it.namespace].clone(), ..it }));
    }
    played
}

impl Played {
    fn services(&self) -> impl Iterator<Item = &Value> {
        self.before.iter().filter(|object| object["kind"] == "Service")
    }

    fn forecast_errors(&self, new: Option<&Value>, version: &str) -> Vec<String> {
        let mut forecasts = backends_after_rollout(&self.before, [self.old.as_ref(), new], version);
        let error = |name: &str| {
            let forecast = forecasts.remove(name).unwrap_or_else(|| backends(&self.before, name));
            let real = backends(&self.after, name);
            (forecast != real).then(|| format!("{name} was forecast {forecast:?}, and has {real:?}"))
        };
        self.services().map(Object::name).filter_map(error).collect()
    }

    fn warns(&self, rule: &str, service: &str) -> bool {
        self.warnings
            .iter()
            .any(|it| it.starts_with(&format!("[{rule}]")) && it.contains(&format!("Service {service} ")))
    }

    /// A rule must warn of what the write breaks, and may warn only of what is broken afterwards.
    fn warning_errors(&self) -> Vec<String> {
        let mut errors: Vec<_> = self.warnings.iter().filter(|it| !it.starts_with('[')).cloned().collect();
        for service in self.services() {
            let name = service.name();
            let [before, after] = [&self.before, &self.after].map(|objects| backends(objects, name));
            let serves = |backends: &Backends, port: &Value| {
                backends.iter().any(|line| line.contains(&format!(" {}/", port["name"].as_str().unwrap())))
            };
            let mut dead_ports =
                service["spec"]["ports"].items().iter().filter(|it| !after.is_empty() && !serves(&after, it));
            for (rule, is_broken, breaks) in [
                (NO_PODS, after.is_empty(), after.is_empty() && !before.is_empty()),
                (NO_PORT, dead_ports.clone().next().is_some(), dead_ports.any(|port| serves(&before, port))),
            ] {
                let warns = self.warns(rule, name);
                if (warns && !is_broken) || (breaks && !warns) {
                    errors.push(format!("{name} goes from {before:?} to {after:?}, and {rule} warns: {warns}"));
                }
            }
        }
        errors
    }

    fn describe(&self, errors: &[String]) -> String {
        let brief = |it: &Value| {
            let (spec, template) = (&it["spec"], &it["spec"]["template"]);
            let ports = |list: &Value| {
                list.items().iter().map(|it| json!([it["restartPolicy"], it["ports"]])).collect::<Value>()
            };
            let fields = if it["kind"] == "Service" {
                json!([spec["selector"], spec["ports"]])
            } else {
                json!([
                    template["metadata"]["labels"],
                    ports(&template["spec"]["containers"]),
                    ports(&template["spec"]["initContainers"])
                ])
            };
            format!("{} {} {fields}", it["kind"], it.name())
        };
        let given = self.before.iter().filter(|it| it["kind"] == "Service" || it["apiVersion"] == "apps/v1").map(brief);
        let written = self.old.as_ref().or(self.new.as_ref()).unwrap().name();
        let new = self.new.as_ref().map_or("deleted".into(), brief);
        format!(
            "{}: {errors:#?}\n{}\n{written} becomes {new}\n{:#?}\n",
            self.namespace,
            given.collect::<Vec<_>>().join("\n"),
            self.warnings
        )
    }
}

#[test]
fn the_forecast_of_a_rollout_agrees_with_the_controllers_and_a_broken_one_does_not() {
    let (first, version) = (setting("SLICEGUARD_SEED", 0), Options::default().version);
    let end = first + setting("SLICEGUARD_ROLLOUTS", 160).div_ceil(ROUNDS);
    let batch = |start: usize| play(start as u64..end.min(start + GROUPS_IN_A_CLUSTER) as u64);
    let played: Vec<_> = (first..end).step_by(GROUPS_IN_A_CLUSTER).flat_map(batch).collect();

    let disagreement = |it: &Played| {
        let errors = [it.forecast_errors(it.new.as_ref(), &version), it.warning_errors()].concat();
        (!errors.is_empty()).then(|| it.describe(&errors))
    };
    let wrong: Vec<_> = played.iter().filter_map(disagreement).collect();
    assert!(
        wrong.is_empty(),
        "{}\n{} changes disagree. A namespace's name has its seed.",
        wrong.join("\n"),
        wrong.len()
    );

    for kind in KINDS {
        let mut updates =
            played.iter().filter(|it| it.new.is_some() && it.old.as_ref().is_some_and(|old| old["kind"] == kind));
        let is_caught = updates.any(|it| !it.forecast_errors(it.old.as_ref(), &version).is_empty());
        assert!(is_caught, "a forecast in which no {kind} rolls out goes unnoticed");
    }
    // Only one of the two finds the ports of sidecars.
    let other = if version == "1.30" { "1.34" } else { "1.30" };
    let is_caught = played.iter().any(|it| !it.forecast_errors(it.new.as_ref(), other).is_empty());
    assert!(is_caught, "a forecast for {other} goes unnoticed, so the sample is too small");
    let [no_pods, no_port] = [NO_PODS, NO_PORT]
        .map(|rule| played.iter().filter(|it| it.services().any(|service| it.warns(rule, service.name()))).count());
    assert!(no_pods > 0 && no_port > 0);
    println!(
        "Kubernetes {version}: {} changes to workloads, no disagreement, {no_pods} {NO_PODS}, {no_port} {NO_PORT}",
        played.len()
    );
}
