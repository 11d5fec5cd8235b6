//! `migrate` when it is killed, and when the Endpoints change under it. And what else `readiness` finds.

use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use lab::objects::*;
use lab::{ControlPlane, Fate, Options, Output, Proxy, Run, isolated, wait_for};
use serde_json::json;

use crate::support::{A, B, binary, idle_webhook, plane, set};

const V6: &str = "2001:db8::1";
const EXTENSIONS: &str = "
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.metrics.example.com}
spec:
  {group: metrics.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1,
   service: {namespace: shop, name: aggregated}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: toys.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: toys, kind: Toy}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
  conversion:
    strategy: Webhook
    webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: shop, name: converter}}}";

/// A namespace of Services whose Endpoints were written by hand and are mirrored.
pub fn mirrored(plane: &ControlPlane, namespace: &str, names: &[&str], ips: &[&str]) {
    plane.namespace(namespace, "", &names.iter().map(|name| service().of(name)).collect::<Vec<_>>());
    let by_hand = format!("{}?fieldManager=kubectl-create", collection("Endpoints", namespace));
    for name in names {
        plane.admin.call("POST", &by_hand, &endpoints(ips).of(name)).ok();
    }
    let count = names.len() * ips.len();
    wait_for("the mirrors", || plane.admin.list("EndpointSlice", namespace).len() == count);
}

/// Runs a command through a proxy that holds the requests which `is_held` picks, and calls `meanwhile` at the first.
pub fn held_at(
    arguments: &str,
    is_held: impl Fn(&str) -> bool + Send + Sync + 'static,
    meanwhile: impl FnOnce(&mut std::process::Child),
) -> Output {
    let ((reached, has_reached), gate) = (mpsc::channel(), Arc::new(Mutex::new(())));
    let (closed, waiting_at) = (gate.lock().unwrap(), Arc::clone(&gate));
    let proxy = Proxy::start(plane(), "writer", move |request| {
        if is_held(request) {
            let _ = reached.send(());
            drop(waiting_at.lock());
        }
        Fate::Forward
    });
    let mut command = plane().command("writer", binary());
    command.args(arguments.split(' ')).env("KUBECONFIG", &proxy.kubeconfig);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    has_reached.recv_timeout(std::time::Duration::from_secs(90)).unwrap();
    meanwhile(&mut child);
    drop(closed);
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Output { code: output.status.code().unwrap_or(-1), stdout, stderr }
}

/// Picks the write that follows this many others.
fn write_after(writes: usize) -> impl Fn(&str) -> bool + Send + Sync {
    let seen = AtomicUsize::new(0);
    move |request| {
        !request.starts_with("GET")
            && request.contains("/namespaces/")
            && seen.fetch_add(1, Ordering::Relaxed) == writes
    }
}

#[test]
fn killed_at_any_write_it_can_be_run_again() {
    // A killed rollback leaves a lock, so the cases wait for theirs side by side.
    std::thread::scope(|scope| (0..6).for_each(|writes| drop(scope.spawn(move || kill_and_run_again(writes)))));
}

fn kill_and_run_again(writes: usize) {
    let [mirror, migrated] = ["mirror", "sliceguard.io"].map(|manager| [A, V6].map(|ip| format!("{manager} {ip}")));
    let namespace = format!("killed-{writes}");
    mirrored(plane(), &namespace, &["web"], &[A, V6]);
    for (flag, last, end) in [("", 4, &migrated), (" --rollback", 5, &mirror), (" --delete-endpoints", 5, &migrated)] {
        let arguments = format!("migrate -n {namespace} --apply --backup {namespace}.yaml{flag}");
        held_at(&arguments, write_after(writes.min(last)), |child| child.kill().unwrap());
        let serving = plane().serving(&namespace, "web").concat();
        assert!(serving.contains(A) && serving.contains(V6), "{arguments}: {serving}");
        plane().shell("writer", &format!("sliceguard {arguments}")).ok();
        assert_eq!(&plane().serving(&namespace, "web"), end, "{arguments}");
    }
    assert!(plane().admin.list("Endpoints", &namespace).is_empty());
    let restore =
        format!("kubectl apply -f {namespace}.yaml && sliceguard migrate -n {namespace} --rollback --force --apply");
    plane().shell("writer", &restore).ok();
    assert_eq!(plane().serving(&namespace, "web"), mirror, "the backup brings the Endpoints back");
}

#[test]
fn traffic_follows_endpoints_that_change_before_any_write() {
    for (writes, manager) in (0..4).flat_map(|writes| [(writes, "kubectl-edit"), (writes, "operator")]) {
        let namespace = format!("changed-{writes}-{manager}");
        mirrored(plane(), &namespace, &["web"], &[A]);
        let output =
            held_at(&format!("migrate web -n {namespace} --delete-endpoints --apply"), write_after(writes), |_| {
                let url = format!("{}?fieldManager={manager}", path(&namespace, &endpoints(&[])));
                plane().admin.call("PATCH", &url, &endpoints(&[B])).ok();
            });
        let said = output.stdout;
        let stopped = manager == "operator";
        assert_eq!(
            (output.code, said.contains("unfinished: slices would not follow the Endpoints: operator writes them")),
            (stopped.into(), stopped),
            "{said}"
        );
        assert_eq!(plane().admin.list("Endpoints", &namespace).len(), usize::from(stopped));
        // The third write is the label, and until then a run that stops puts the Service back.
        let end = if stopped && writes < 3 { "mirror 192.0.2.11" } else { "sliceguard.io 192.0.2.11" };
        plane().wait_until_serving(&namespace, "web", &[end]);
    }
}

#[test]
fn tracked_endpoints_need_force_and_no_tracking_metadata_is_copied() {
    let tracked = endpoints(&[A]).with("metadata: {labels: {team: db, app.kubernetes.io/instance: shop}, annotations: {meta.helm.sh/release-name: shop}}");
    plane().namespace("tracked", "", &[service()]);
    plane().shell("writer", "kubectl -n tracked create --field-manager=helm -f -").feed(tracked.to_string()).exits(0);
    let migrate =
        |flags: &str| plane().shell("writer", &format!("sliceguard migrate -n tracked --apply {flags}")).run();
    assert!(migrate("other/web").exits(2).stderr.contains("namespace with -n"));
    assert!(migrate("").exits(1).stdout.contains("Helm (shop) tracks the Endpoints, so change its manifest"));
    migrate("--force").exits(0);
    let metadata = plane().admin.list("EndpointSlice", "tracked").remove(0)["metadata"].take();
    assert_eq!(metadata["labels"], json!({"team": "db", SERVICE_NAME: "web", MANAGED_BY: "sliceguard.io"}));
    assert_eq!(metadata["annotations"], json!({"sliceguard.io/migrated": "true"}));
}

#[test]
fn readiness_names_what_an_old_api_server_and_gluster_need() {
    // The API server may dial the Service of an APIService.
    isolated(|| old_api_server_and_gluster("1.30"));
}

fn old_api_server_and_gluster(version: &str) {
    let plane = ControlPlane::start(Options { version: version.into(), ..Options::default() });
    let selecting = ["aggregated", "bricks", "converter", "hook", "stalled"].map(|name| selector_service().of(name));
    plane.namespace("shop", "", &[&selecting[..], &[service(), endpoints(&[A])]].concat());
    plane.namespace("own", "", &[service(), endpoints(&[A])]);
    let slice = slices_of(&plane.settle("shop"), "stalled").next().unwrap().clone();
    plane.admin.patch("shop", &slice, &format!("metadata: {{labels: {{{MANAGED_BY}: staff}}}}")).ok();
    plane.admin.create("", &idle_webhook("ValidatingWebhookConfiguration", "shop", "hook")).ok();
    plane.shell("admin", "kubectl create -f -").feed(EXTENSIONS).exits(0);
    for name in ["bricks", "web"] {
        let spec = format!(
            "{{capacity: {{storage: 1Gi}}, accessModes: [ReadWriteMany], glusterfs: {{endpoints: {name}, endpointsNamespace: shop, path: a}}}}"
        );
        plane
            .admin
            .create("", &json!({"kind": "PersistentVolume", "metadata": {"name": name}, "spec": yaml(&spec)}))
            .ok();
    }
    plane.grant("tenant", "shop", "[{apiGroups: [''], resources: [endpoints], verbs: [watch]}]");
    plane.grant(
        "guard",
        "",
        "[{apiGroups: ['', discovery.k8s.io], resources: [endpoints, endpointslices], verbs: [watch]}]",
    );

    let readiness = plane.shell("admin", "sliceguard readiness --ignore-unknown-readers -o json").run().exits(1).json();
    let blockers: Vec<_> = readiness["endpointsController"]["blockers"]
        .items()
        .iter()
        .map(|it| format!("{} {}", it["name"], it["reason"]).replace('"', ""))
        .collect();
    assert_eq!(
        blockers,
        [
            "aggregated api-backend",
            "bricks gluster-volume",
            "converter api-backend",
            "hook api-backend",
            "stalled no-slices"
        ]
    );
    let subjects = set(readiness["rbacSubjects"].items());
    assert!(subjects.contains(&"tenant") && !subjects.contains(&"guard"), "{subjects:?}");
    assert!(readiness["serverVersion"].as_str().unwrap().starts_with("v1.30") && readiness["readers"].is_null());

    let kept =
        plane.shell("admin", "sliceguard migrate web -n shop --force --delete-endpoints --apply").run().exits(1).stdout;
    assert!(
        kept.contains("Gluster PersistentVolume web needs the Endpoints")
            && plane.admin.read("shop", &endpoints(&[])).is_some(),
        "{kept}"
    );
    plane.grant("tenant", "own", "[{apiGroups: ['', discovery.k8s.io], resources: ['*'], verbs: ['*']}]");
    let blind = plane.shell("tenant", "sliceguard migrate -n own --force --delete-endpoints --apply").run().exits(1);
    assert!(blind.stdout.contains("you may not list APIServices"), "{blind:?}");
    assert_eq!(plane.admin.read("own", &endpoints(&[])).unwrap().label(SKIP_MIRROR), Some("true"));
}
