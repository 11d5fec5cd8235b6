//! No command takes traffic away: plans for random groups are played step by step, with a mirror that may lag.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use super::tests::{snapshot, terminating, written_by};
use super::*;
use crate::config::Config;
use crate::fixtures::*;
use crate::model::{Backend, Proxy, keys};
use crate::traffic::Traffic;

const GROUPS: u16 = 500;
const ADDRESSES: [[&str; 2]; 2] = [["192.0.2.1", "192.0.2.2"], ["2001:db8::1", "2001:db8::2"]];

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn ports(rng: &mut Rng) -> Value {
    let names = pick(rng, &[&["http"][..], &["http"], &["http", "admin"], &["admin"]]);
    names.iter().map(|name| json!({"name": name, "port": pick(rng, &[8080, 8080, 8080, 9090])})).collect()
}

fn node(rng: &mut Rng) -> Option<&'static str> {
    pick(rng, &[None, Some("a"), Some("a"), Some("b")])
}

fn random_service(rng: &mut Rng) -> Value {
    let kind = pick(
        rng,
        &[
            "{}",
            "{}",
            "{internalTrafficPolicy: Local}",
            "{type: NodePort, externalTrafficPolicy: Local}",
            "{clusterIP: None}",
            "{ipFamilies: [IPv4, IPv6]}",
            "{selector: {app: web}}",
        ],
    );
    let mut service = service().with(&format!("spec: {kind}"));
    service["spec"]["ports"] = if rng.u32(..5) == 0 { json!([{}]) } else { ports(rng) };
    // The API server refuses two ports of one number.
    service["spec"]["ports"][0]["port"] = 80.into();
    service
}

fn random_endpoints(rng: &mut Rng) -> Value {
    let nodes = [node(rng), node(rng)];
    let subset = |rng: &mut Rng| {
        let mut subset = json!({"ports": ports(rng), "addresses": [], "notReadyAddresses": []});
        for _ in 0..rng.usize(1..3) {
            let (family, host) = (rng.usize(..5) / 4, rng.usize(..2));
            let address = json!({"ip": ADDRESSES[family][host], "nodeName": nodes[host]});
            subset[pick(rng, &["addresses", "addresses", "notReadyAddresses"])].as_array_mut().unwrap().push(address);
        }
        subset
    };
    let mut endpoints = endpoints(&[]).with("metadata: {uid: endpoints}");
    endpoints["subsets"] = (0..pick(rng, &[1, 1, 1, 2])).map(|_| subset(rng)).collect();
    endpoints
}

fn random_slice(rng: &mut Rng, mut slice: Value) -> Value {
    let family = rng.usize(..5) / 4;
    let conditions =
        [json!({}), json!({"ready": true}), json!({"ready": false}), json!({"ready": false, "terminating": true})];
    let endpoint = |rng: &mut Rng| json!({"addresses": [pick(rng, &ADDRESSES[family])], "nodeName": node(rng), "conditions": conditions[rng.usize(..4)]});
    slice["endpoints"] = (0..rng.usize(1..3)).map(|_| endpoint(rng)).collect();
    (slice["addressType"], slice["ports"]) = (["IPv4", "IPv6"][family].into(), ports(rng));
    slice
}

fn converted(endpoints: &Value) -> Vec<Value> {
    let slices = crate::migration::slices::slices(&serde::Deserialize::deserialize(endpoints).unwrap()).unwrap();
    slices.iter().map(|slice| serde_json::to_value(slice).unwrap()).collect()
}

fn random_group(rng: &mut Rng) -> Vec<Value> {
    let manager = pick(rng, &["kubectl-edit", "kubectl-edit", "kube-controller-manager"]);
    let mut group = vec![random_service(rng), written_by(manager, random_endpoints(rng))];
    if rng.u32(..3) == 0 {
        // Migrated, and perhaps edited since.
        let source = if rng.bool() { group[1].clone() } else { random_endpoints(rng) };
        let mark = format!("metadata: {{annotations: {{{}: 'true'}}}}", keys::MIGRATED);
        group.extend(converted(&source).into_iter().map(|slice| written_by(keys::FIELD_MANAGER, slice.with(&mark))));
    }
    if let Some(label) = pick(rng, &[None, None, Some("true"), Some("false")]) {
        group[1] = group[1].take().labelled(keys::SKIP_MIRROR, label);
    }
    for name in ["web-orphan-1", "web-orphan-2", "web-1", "web-2"] {
        let base = if name.contains("orphan") { controller_slice(&[]) } else { slice(name, &[]) };
        let slice = random_slice(rng, base.with(&format!("metadata: {{name: {name}}}")));
        group.extend(match rng.u32(..12) {
            0..4 => Some(slice),
            4 => Some(terminating(slice)),
            5 if !name.contains("orphan") => {
                Some(slice.with(
                    "metadata: {ownerReferences: [{apiVersion: v1, kind: Endpoints, name: web, uid: endpoints}]}",
                ))
            }
            _ => None,
        });
    }
    if rng.u32(..4) > 0 {
        group = settled(&group);
    }
    group
}

/// The group once the mirroring controller and the garbage collector have answered. Finalizers still hold.
fn settled(group: &[Value]) -> Vec<Value> {
    let (found, mut settled) = (snapshot(group), group.to_vec());
    settled.retain(|object| {
        let record = version(object).object;
        !record.as_slice().is_some_and(|slice| slice.is_mirror() || found.forecast.collects(slice))
    });
    if let Some(endpoints) = found.endpoints().filter(|_| found.forecast.has_mirror()) {
        for (number, slice) in converted(&endpoints.value).into_iter().enumerate() {
            let mut slice = slice.labelled(keys::MANAGED_BY, keys::MIRROR_CONTROLLER);
            slice["metadata"]["name"] = format!("web-mirror-{number}").into();
            slice["metadata"]["annotations"] = endpoints.metadata("annotations").clone();
            settled.push(slice);
        }
    }
    settled
}

/// Each entry point that has a backend, and under a `Local` policy each node from which it has one. Also whether any
/// slice lists a ready address, since another proxy may use what the model does not.
fn served(group: &[Value]) -> BTreeSet<String> {
    let found = snapshot(group);
    let traffic = Traffic::now(&found.forecast);
    let sources = traffic.routes().flat_map(|route| {
        let destinations = traffic.destinations(&route).into_iter();
        destinations.map(move |it| format!("{route} from {:?}", it.backend.node.filter(|_| route.local)))
    });
    let lists_ready = found.forecast.stored.slices.iter().any(|slice| slice.backends.iter().any(Backend::is_ready));
    sources.chain(lists_ready.then(|| "a ready address".into())).collect()
}

fn store(group: &mut Vec<Value>, object: &Value, is_deleted: bool) {
    group
        .retain(|other| (&other["kind"], &other["metadata"]["name"]) != (&object["kind"], &object["metadata"]["name"]));
    group.extend((!is_deleted).then(|| object.clone()));
}

/// Returns how many writes there were.
fn play(seed: u16, planner: &dyn Fn(&Snapshot) -> Plan) -> usize {
    let mut rng = Rng::with_seed(seed.into());
    let (first, has_reader) = (random_group(&mut rng), rng.u32(..5) == 0);
    let promised = &served(&first) & &served(&settled(&first));
    let (mut group, mut writes) = (first.clone(), 0);
    for _ in 0..40 {
        let mut found = snapshot(&group);
        (found.endpoints_need, found.is_being_refilled) = (has_reader.then(|| "a reader".into()), writes > 0);
        found.forecast.environment.proxy = [Proxy::KubeProxy, Proxy::Cilium, Proxy::Other][usize::from(seed % 3)];
        let plan = planner(&found);
        let Some(step) = plan.steps.first() else { return writes };
        if let Some(endpoints) = found.endpoints().filter(|_| plan.needs_lock() && found.lock().is_none()) {
            store(&mut group, &super::tests::locked_by("us", endpoints.value.clone()), false);
            continue;
        }
        match (step, step.result()) {
            (Step::CreateSlice(slice), _) => {
                store(&mut group, &written_by(keys::FIELD_MANAGER, slice.value.clone()), false);
            }
            (_, Some(written)) => store(&mut group, &written.value, false),
            (Step::Delete(stored), _) => store(&mut group, &stored.value, true),
            (Step::Await(Awaited::Finalizers), _) => group.retain(|it| it["metadata"]["deletionTimestamp"].is_null()),
            _ => group = settled(&group),
        }
        writes += usize::from(!matches!(step, Step::Await(_)));
        for (when, world) in [("at once", &group), ("later", &settled(&group))] {
            let lost = &promised - &served(world);
            assert!(lost.is_empty(), "seed {seed}: {step} loses {lost:?} {when}, in {}", json!(first));
        }
        assert!(!has_reader || snapshot(&group).endpoints().is_some(), "seed {seed}: {step} blinds a reader");
        if rng.bool() {
            group = settled(&group);
        }
    }
    panic!("seed {seed}: the plan does not end, in {}", json!(first));
}

fn holds_for(planner: &dyn Fn(&Snapshot) -> Plan) {
    let acted = (0..GROUPS).filter(|seed| play(*seed, planner) > 0).count();
    assert!(acted > usize::from(GROUPS) / 20, "only {acted} groups had anything to do");
}

#[test]
fn repair_takes_no_traffic_away() {
    holds_for(&|group| repair(group, &Config::default()));
}

#[test]
fn migrate_takes_no_traffic_away() {
    holds_for(&|group| Migration { delete_endpoints: true, force: false }.forward(group));
}

#[test]
fn a_rollback_takes_no_traffic_away() {
    holds_for(&|group| Migration::default().rollback(group));
}

#[test]
fn cleanup_takes_no_traffic_away() {
    holds_for(&cleanup);
}

#[test]
#[should_panic(expected = " loses ")]
fn a_plan_that_deletes_every_orphan_is_caught() {
    holds_for(&|group| {
        let orphans = group.slices().filter(|(_, slice)| group.forecast.is_orphan(slice));
        Plan { steps: orphans.map(|(whole, _)| Step::Delete(whole.clone())).collect(), ..Plan::default() }
    });
}

/// The mirror here is the forecast's, which is held against the real controller, and not the conversion.
#[test]
fn converted_slices_serve_all_that_the_mirror_does() {
    for seed in 0..GROUPS {
        let mut rng = Rng::with_seed(seed.into());
        let (service, endpoints) =
            (random_service(&mut rng).with("spec: {selector: null}"), random_endpoints(&mut rng));
        let after = snapshot(&[vec![service.clone()], converted(&endpoints)].concat());
        let before = snapshot(&[service, endpoints]);
        let [before, after] = [&before, &after].map(|group| Traffic::of(&group.forecast));
        for route in before.routes() {
            let reached = |traffic: &Traffic<'_>| -> BTreeSet<_> {
                traffic.destinations(&route).iter().map(|it| (it.backend.ip, it.port, it.backend.node)).collect()
            };
            assert!(reached(&before).is_subset(&reached(&after)), "seed {seed}: {route}");
        }
    }
}
