use serde_json::{Value, json};

use super::*;
use crate::config::Config;
use crate::fixtures::*;
use crate::model::{Environment, keys};

const A: &str = "192.0.2.1";
const B: &str = "192.0.2.2";

pub fn snapshot(objects: &[Value]) -> Snapshot {
    let whole = |object: &Value| {
        FullObject::new(crate::model::Kind::member(object["kind"].as_str().unwrap()).unwrap(), object.clone()).unwrap()
    };
    Snapshot::new(NAMESPACE, "web", objects.iter().map(whole).collect(), Environment::default())
}

fn repair(snapshot: &Snapshot) -> Plan {
    super::repair(snapshot, &Config::default())
}

fn lines(plan: &Plan) -> Vec<String> {
    plan.steps.iter().map(ToString::to_string).chain(plan.unfinished.clone()).collect()
}

pub fn written_by(manager: &str, mut object: Value) -> Value {
    object["metadata"]["managedFields"] =
        json!([{"manager": manager, "fieldsV1": {"f:subsets": {}, "f:endpoints": {}, "f:ports": {}}}]);
    object
}

fn mirror(ips: &[&str]) -> Value {
    slice("web-mirror", ips).labelled(keys::MANAGED_BY, keys::MIRROR_CONTROLLER)
}

fn migrated(ips: &[&str]) -> Value {
    let Step::CreateSlice(slice) =
        Migration::default().forward(&snapshot(&[service(), endpoints(ips)])).steps.remove(0)
    else {
        panic!()
    };
    written_by(keys::FIELD_MANAGER, slice.value)
}

pub fn locked_by(holder: &str, object: Value) -> Value {
    object.with(&format!("metadata: {{annotations: {{{}: {holder} until 2026-01-01T00:00:00Z}}}}", keys::LOCK))
}

pub fn terminating(object: Value) -> Value {
    object.with("metadata: {deletionTimestamp: '2026-01-01T00:00:00Z', finalizers: [example.com/hold]}")
}

fn labelled(ips: &[&str]) -> Value {
    endpoints(ips).labelled(keys::SKIP_MIRROR, "true")
}

#[test]
fn an_orphan_goes_only_when_slices_that_exist_serve_in_its_place() {
    let repaired = |objects: &[Value]| lines(&repair(&snapshot(&[objects, &[controller_slice(&[A])]].concat())));
    let (deleted, kept) = (
        ["delete EndpointSlice web-abcde (192.0.2.1)"],
        [
            "only orphan web-abcde serves port http/TCP of the IPv4 cluster IP: write a slice for the current backends first",
        ],
    );
    assert_eq!(repaired(&[service(), slice("web-1", &[B])]), deleted);
    assert_eq!(repaired(&[service(), endpoints(&[B]), mirror(&[B])]), deleted);
    assert_eq!(repaired(&[service().with("spec: {type: ExternalName}")]), deleted);
    let local = service().with("spec: {internalTrafficPolicy: Local}");
    let on_node = |node: &str| format!("endpoints: [{{addresses: [{A}], nodeName: {node}}}]");
    for (replacement, steps) in [("{}".into(), 0), (on_node("b"), 0), (on_node("a"), 1)] {
        let group = [local.clone(), controller_slice(&[]).with(&on_node("a")), slice("web-1", &[B]).with(&replacement)];
        assert_eq!(repair(&snapshot(&group)).steps.len(), steps, "{replacement}");
    }
    assert_eq!(repaired(&[service(), endpoints(&[B])]), kept, "the mirror is only forecast");
    assert_eq!(repaired(&[service(), labelled(&[B]), mirror(&[B])]), kept, "the mirror is about to go");
    let misnamed = repaired(&[service(), slice("web-1", &[B]).with("ports: [{name: other, port: 1}]")]);
    assert!(misnamed[0].contains("first fix EndpointSlice web-1"), "{misnamed:?}");
    assert!(
        repaired(&[service().with("spec: {clusterIP: None, ports: [{name: renamed, port: 80}]}")])[0]
            .starts_with("only orphan"),
        "DNS needs no port"
    );
    assert!(repaired(&[selector_service()]).is_empty());
}

#[test]
fn leftover_endpoints_go_only_when_hand_written_slices_serve() {
    let leftover = [service(), written_by("kube-controller-manager", endpoints(&[A])), mirror(&[A])];
    assert!(
        lines(&repair(&snapshot(&leftover)))[0]
            .starts_with("only the leftover Endpoints (192.0.2.1) serve port http/TCP")
    );
    assert!(repair(&snapshot(&leftover[..2])).steps.is_empty(), "the mirror is late");
    let mut replaced = snapshot(&[&leftover[..], &[slice("web-1", &[B])]].concat());
    assert_eq!(lines(&repair(&replaced)), ["delete Endpoints web (192.0.2.1)"]);
    replaced.endpoints_need = Some("Gluster volume data needs the Endpoints".into());
    assert!(repair(&replaced).steps.is_empty());
}

#[test]
fn migration_skips_with_the_reason_and_the_writer_unless_forced() {
    for (object, reason) in [
        (
            written_by("Patroni", endpoints(&[A])).labelled("app.kubernetes.io/managed-by", "Helm"),
            "Patroni writes them",
        ),
        (endpoints(&[A]).with("metadata: {annotations: {leader: db-0}}"), "leader lock"),
        (endpoints(&[A]).with("metadata: {ownerReferences: [{kind: Cluster, name: pg}]}"), "owned by Cluster pg"),
        (
            endpoints(&[A]).with("metadata: {annotations: {meta.helm.sh/release-name: shop}}"),
            "Helm (shop) tracks the Endpoints, so change its manifest",
        ),
        (written_by("argocd-controller", endpoints(&[A])), "Argo CD"),
        (endpoints(&[A]).labelled("kustomize.toolkit.fluxcd.io/name", "apps"), "Flux (apps)"),
        (written_by("kube-controller-manager", endpoints(&[A])), "leftover-endpoints"),
    ] {
        let snapshot = snapshot(&[service(), object]);
        let plan = Migration::default().forward(&snapshot);
        assert!(plan.steps.is_empty() && plan.unfinished.as_ref().unwrap().contains(reason), "{plan:?}");
        assert_eq!(Migration { force: true, ..Migration::default() }.forward(&snapshot).steps.len(), 3);
    }
    for manager in ["kubectl", "kubectl-edit", "unknown"] {
        assert_eq!(
            Migration::default().forward(&snapshot(&[service(), written_by(manager, endpoints(&[A]))])).unfinished,
            None
        );
    }
    assert!(
        Migration { force: true, ..Migration::default() }
            .forward(&snapshot(&[service(), endpoints(&[])]))
            .steps
            .is_empty()
    );
}

#[test]
fn our_slices_follow_the_endpoints_but_an_edit_is_never_overwritten() {
    let forward = |objects: &[Value]| lines(&Migration::default().forward(&snapshot(objects)));
    assert_eq!(
        forward(&[service(), labelled(&[B]), migrated(&[A])]),
        ["update EndpointSlice web-ipv4-1 to follow the Endpoints"]
    );
    let edited = written_by("kubectl-edit", migrated(&[B]));
    assert!(forward(&[service(), labelled(&[B]), edited.clone()]).is_empty());
    assert!(forward(&[service(), labelled(&[A]), edited.clone()])[0].contains("no slice lists 192.0.2.1"));
    assert!(
        forward(&[service(), labelled(&[A, "2001:db8::1"]), migrated(&[A])])[0].contains("a slice has been deleted")
    );
    assert!(forward(&[service(), endpoints(&[A]), edited.clone()])[0].contains("not ours to overwrite"));
    assert!(
        lines(&Migration::default().rollback(&snapshot(&[service(), labelled(&[A]), edited])))[0]
            .contains("has been edited or applied since")
    );
}

#[test]
fn a_rollback_sees_the_current_mirror_before_it_deletes() {
    let rollback = |objects: &[Value]| {
        lines(&Migration::default().rollback(&snapshot(&[objects, &[service(), migrated(&[A])]].concat())))
    };
    let (unlabelled, delete) =
        (endpoints(&[A]).labelled(keys::SKIP_MIRROR, "false"), "delete EndpointSlice web-ipv4-1 (192.0.2.1)");
    assert_eq!(rollback(&[labelled(&[A])]), ["label Endpoints web skip-mirror=false", "wait for the mirror", delete]);
    assert_eq!(rollback(&[unlabelled.clone(), mirror(&[B])]), ["wait for the mirror", delete]);
    let (current, held) = (locked_by("us", mirror(&[A])), terminating(mirror(&[A]).with("metadata: {name: old}")));
    let unlabelled = locked_by("us", unlabelled);
    assert_eq!(rollback(&[unlabelled.clone(), current.clone()]), [delete]);
    for mirrors in [
        vec![mirror(&[A])],
        vec![locked_by("an-earlier-run", mirror(&[A]))],
        vec![terminating(current.clone())],
        vec![current, held],
    ] {
        assert_eq!(rollback(&[vec![unlabelled.clone()], mirrors].concat()), ["wait for the mirror", delete]);
    }
    assert!(rollback(&[labelled(&[])])[0].contains("would not carry"));
    assert!(rollback(&[])[0].contains("apply the backup"));
}

#[test]
fn cleanup_takes_only_what_the_controller_would_maintain() {
    let stored = |objects: &[Value]| {
        snapshot(&objects.iter().map(|object| object.clone().with("metadata: {uid: first}")).collect::<Vec<_>>())
    };
    let count = |objects: &[Value]| cleanup(&stored(objects)).steps.len();
    assert_eq!(count(&[selector_service(), endpoints(&[A])]), 1);
    assert_eq!(count(&[service(), endpoints(&[A])]) + count(&[endpoints(&[A])]), 0);
    assert_eq!(
        count(&[
            selector_service(),
            endpoints(&[A]).with(&format!("metadata: {{annotations: {{{}: '{{}}'}}}}", keys::LEADER))
        ]),
        0
    );
}

#[test]
fn a_slice_that_the_endpoints_own_is_no_replacement_for_them() {
    let owned = slice("web-1", &[A])
        .with("metadata: {ownerReferences: [{apiVersion: v1, kind: Endpoints, name: web, uid: x}]}");
    let leftover = written_by("kube-controller-manager", endpoints(&[A]));
    assert!(repair(&snapshot(&[service(), leftover, mirror(&[A]), owned.clone()])).steps.is_empty());
    let delete = |slice: Value| {
        lines(&Migration { delete_endpoints: true, force: false }.forward(&snapshot(&[
            service(),
            labelled(&[A]),
            slice,
        ])))
    };
    let stored = [selector_service(), endpoints(&[A]).with("metadata: {uid: x}"), owned.clone()];
    assert_eq!(lines(&cleanup(&snapshot(&stored))), delete(owned.clone()));
    assert_eq!(delete(owned), ["the Endpoints own slice web-1, which would go with them"]);
    assert_eq!(delete(slice("web-1", &[A])), ["delete Endpoints web (192.0.2.1)"]);
}

#[test]
fn leftover_endpoints_stand_in_only_for_an_orphan_that_is_no_newer() {
    let steps = |pod: &str| {
        let leftover = written_by("kube-controller-manager", endpoints(&[A]));
        repair(&snapshot(&[service(), leftover, mirror(&[A]), controller_slice(&[pod])])).steps.len()
    };
    assert_eq!((steps(A), steps(B)), (1, 0));
}

#[test]
fn migrated_slices_never_follow_endpoints_that_are_empty_or_left_over() {
    let leftover = written_by("kube-controller-manager", endpoints(&[B]));
    for unlabelled in [endpoints(&[]), leftover] {
        for stored in [unlabelled.clone().labelled(keys::SKIP_MIRROR, "true"), unlabelled] {
            let snapshot = snapshot(&[service(), stored, migrated(&[A])]);
            for plan in [Migration::default().forward(&snapshot), Migration::default().rollback(&snapshot)] {
                assert!(plan.steps.is_empty() && plan.unfinished.is_some(), "{:?}", lines(&plan));
            }
        }
    }
}

#[test]
fn what_is_being_deleted_carries_nothing() {
    let (forward, ours) = (|it: &[Value]| lines(&Migration::default().forward(&snapshot(it))), migrated(&[A]));
    assert_eq!(
        forward(&[service(), endpoints(&[A]), terminating(ours.clone())])[..2],
        ["wait for finalizers", "create EndpointSlice web-ipv4-1 (192.0.2.1)"]
    );
    assert_eq!(
        forward(&[service(), labelled(&[A]), ours.clone(), terminating(mirror(&[A]))]),
        ["wait for the mirror to go"]
    );
    for held in [[terminating(service()), labelled(&[A])], [service(), terminating(labelled(&[A]))]] {
        let snapshot = snapshot(&[&held[..], std::slice::from_ref(&ours)].concat());
        for plan in [Migration::default().forward(&snapshot), Migration::default().rollback(&snapshot)] {
            assert!(plan.steps.is_empty() && plan.unfinished.unwrap().contains("finalizer example.com/hold holds it"));
        }
    }
    for replacement in [
        vec![terminating(slice("web-1", &[B]))],
        vec![endpoints(&[B]), terminating(mirror(&[B]))],
        vec![terminating(endpoints(&[B])), mirror(&[B])],
    ] {
        assert_eq!(repair(&snapshot(&[vec![service(), controller_slice(&[A])], replacement].concat())).steps, []);
    }
}

#[test]
fn either_direction_recovers_endpoints_with_the_label_and_no_slice() {
    let stranded = snapshot(&[service(), labelled(&[A])]);
    assert!(is_migratable(&stranded.forecast, false) && is_migratable(&stranded.forecast, true));
    assert_eq!(lines(&Migration::default().forward(&stranded)), ["create EndpointSlice web-ipv4-1 (192.0.2.1)"]);
    assert_eq!(
        lines(&Migration::default().rollback(&stranded)),
        ["label Endpoints web skip-mirror=false", "wait for the mirror"]
    );
    let drained = snapshot(&[service(), labelled(&[A]), slice("web-1", &[])]);
    assert_eq!([Migration::default().forward(&drained).steps, Migration::default().rollback(&drained).steps], [[], []]);
}

#[test]
fn a_lock_blocks_for_seconds_whatever_its_text() {
    let now = "2026-01-01T00:00:00Z".parse().unwrap();
    for (text, is_held) in [
        (Lock::new("run", now).to_string(), true),
        ("run until 2025-12-31T23:59:59Z".into(), false),
        ("run until 2026-01-01T01:00:00Z".into(), false),
        ("nonsense".into(), false),
    ] {
        let locked = endpoints(&[A]).with(&format!("metadata: {{annotations: {{{}: '{text}'}}}}", keys::LOCK));
        assert_eq!(snapshot(&[locked]).lock().unwrap().is_held(now), is_held, "{text}");
    }
}

#[test]
fn repair_leaves_alone_what_audit_would_not_report() {
    let (replacement, orphan) = (slice("web-1", &[B]), controller_slice(&[A]));
    let allowed = orphan.clone().with("metadata: {annotations: {sliceguard.io/allow: orphaned-slice}}");
    assert_eq!(repair(&snapshot(&[service(), replacement.clone(), allowed])), Plan::default());
    let group = snapshot(&[service(), replacement, orphan]);
    assert_eq!(repair(&group).steps.len(), 1);
    assert_eq!(super::repair(&group, &Config::parse("rules: {orphaned-slice: off}").unwrap()), Plan::default());
}

#[test]
fn slices_with_only_the_ready_condition_are_ours_and_unedited() {
    let mut first_release = migrated(&[A]);
    first_release["endpoints"][0]["conditions"] = json!({"ready": true});
    let group = |ip: &str| snapshot(&[service(), labelled(&[ip]), first_release.clone()]);
    assert_eq!(Migration::default().forward(&group(A)), Plan::default());
    assert!(lines(&Migration::default().forward(&group(B)))[0].starts_with("update"));
    assert_eq!(Migration::default().rollback(&group(A)).steps.len(), 3);
}

#[test]
fn with_the_controller_off_migrate_deletes_the_mirror_and_a_rollback_is_refused() {
    let off = |objects: &[Value]| {
        let mut group = snapshot(objects);
        let environment =
            Config::parse("controllers: {mirroring: false}").unwrap().environment(None, crate::model::Proxy::KubeProxy);
        group.forecast = crate::forecast::Forecast::of(group.forecast.stored, environment);
        group
    };
    let frozen = off(&[service(), endpoints(&[B]), mirror(&[A])]);
    assert!(is_migratable(&frozen.forecast, false));
    assert_eq!(lines(&Migration::default().forward(&frozen))[2..], ["delete EndpointSlice web-mirror (192.0.2.1)"]);
    let migrated = off(&[service(), labelled(&[A]), migrated(&[A])]);
    assert!(lines(&Migration::default().rollback(&migrated))[0].contains("needs the mirroring controller"));
}

#[test]
fn what_no_migration_left_behind_is_not_revived() {
    let refusal = |plan: Plan| plan.unfinished.filter(|_| plan.steps.is_empty()).unwrap_or_default();
    let old_pods = snapshot(&[service(), skipped(controller_endpoints(&[A]))]);
    assert!(refusal(Migration::default().forward(&old_pods)).contains("a selector that was removed"));
    let switched_off = snapshot(&[service(), written_by("operator", labelled(&[A]))]);
    assert!(refusal(Migration::default().rollback(&switched_off)).contains("operator writes them"));
    let selecting = snapshot(&[selector_service(), labelled(&[A]), migrated(&[A])]);
    assert!(refusal(Migration { force: true, ..Migration::default() }.rollback(&selecting)).contains("has a selector"));
}
