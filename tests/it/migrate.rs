//! `migrate` when it is killed, and when the Endpoints change under it. And what else `readiness` finds.

use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use lab::objects::*;
use lab::{ControlPlane, Fate, Options, Proxy, Run, isolated};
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

/// Runs a command through a proxy that holds its first request after `writes` writes, and calls `meanwhile` with it.
fn interrupted(
    arguments: &str,
    writes: usize,
    before_a_write: bool,
    meanwhile: impl FnOnce(&mut std::process::Child),
) -> std::process::Output {
    let ((reached, has_reached), gate, seen) = (mpsc::channel(), Arc::new(Mutex::new(())), AtomicUsize::new(0));
    let (closed, waiting_at) = (gate.lock().unwrap(), Arc::clone(&gate));
    let proxy = Proxy::start(plane(), "writer", move |request| {
        let is_write = !request.starts_with("GET");
        if seen.fetch_add(is_write.into(), Ordering::Relaxed) == writes && (is_write || !before_a_write) {
            let _ = reached.send(());
            drop(waiting_at.lock());
        }
        Fate::Forward
    });
    let mut command = plane().command("writer", binary());
    let mut child =
        command.args(arguments.split(' ')).env("KUBECONFIG", &proxy.kubeconfig).stdout(Stdio::piped()).spawn().unwrap();
    has_reached.recv_timeout(std::time::Duration::from_secs(90)).unwrap();
    meanwhile(&mut child);
    drop(closed);
    child.wait_with_output().unwrap()
}

#[test]
fn killed_after_any_step_it_can_be_run_again() {
    let (mirrored, migrated) =
        (["mirror 192.0.2.10", "mirror 2001:db8::1"], ["sliceguard.io 192.0.2.10", "sliceguard.io 2001:db8::1"]);
    for writes in 1..=4 {
        let namespace = format!("killed-{writes}");
        plane().namespace(&namespace, "", &[service()]);
        plane()
            .shell("writer", &format!("kubectl -n {namespace} create -f -"))
            .feed(endpoints(&[A, V6]).to_string())
            .exits(0);
        plane().wait_until_serving(&namespace, "web", &mirrored);
        // Each has two slices to write and a label, and the last deletes the Endpoints too.
        for (flag, steps, end) in
            [("", 3, migrated), (" --rollback", 3, mirrored), (" --delete-endpoints", 4, migrated)]
        {
            let arguments = format!("migrate -n {namespace} --apply --backup {namespace}.yaml{flag}");
            interrupted(&arguments, writes.min(steps), false, |child| child.kill().unwrap());
            let serving = plane().serving(&namespace, "web").concat();
            assert!(serving.contains(A) && serving.contains(V6), "{arguments}: {serving}");
            plane().shell("writer", &format!("sliceguard {arguments}")).ok();
            assert_eq!(plane().serving(&namespace, "web"), end, "{arguments}");
        }
        assert!(plane().admin.list("Endpoints", &namespace).is_empty());
        plane()
            .shell(
                "writer",
                &format!(
                    "kubectl apply -f {namespace}.yaml && sliceguard migrate -n {namespace} --rollback --force --apply"
                ),
            )
            .ok();
        assert_eq!(plane().serving(&namespace, "web"), mirrored, "the backup brings the Endpoints back");
    }
}

#[test]
fn traffic_follows_endpoints_that_change_before_any_write() {
    for (writes, manager) in (0..3).flat_map(|writes| [(writes, "kubectl-edit"), (writes, "operator")]) {
        let namespace = format!("changed-{writes}-{manager}");
        plane().namespace(&namespace, "", &[service()]);
        plane()
            .shell("writer", &format!("kubectl -n {namespace} create -f -"))
            .feed(endpoints(&[A]).to_string())
            .exits(0);
        plane().wait_until_serving(&namespace, "web", &["mirror 192.0.2.10"]);
        let output =
            interrupted(&format!("migrate web -n {namespace} --delete-endpoints --apply"), writes, true, |_| {
                plane()
                    .admin
                    .call(
                        "PATCH",
                        &format!("{}?fieldManager={manager}", path(&namespace, &endpoints(&[]))),
                        &endpoints(&[B]),
                    )
                    .ok();
            });
        let said = String::from_utf8(output.stdout).unwrap();
        let stopped = manager == "operator";
        assert_eq!(
            (
                output.status.code(),
                said.contains("left undone: slices would not follow the Endpoints: operator writes them")
            ),
            (Some(stopped.into()), stopped),
            "{said}"
        );
        assert_eq!(plane().admin.list("Endpoints", &namespace).len(), usize::from(stopped));
        let mirror = (stopped && writes < 2).then_some("mirror 192.0.2.11");
        plane().wait_until_serving(
            &namespace,
            "web",
            &mirror.into_iter().chain(["sliceguard.io 192.0.2.11"]).collect::<Vec<_>>(),
        );
    }
}

#[test]
fn nothing_is_changed_without_a_backup_and_no_tracking_metadata_is_copied() {
    let tracked = endpoints(&[A]).with("metadata: {labels: {team: db, app.kubernetes.io/instance: shop}, annotations: {meta.helm.sh/release-name: shop}}");
    plane().namespace("tracked", "", &[service()]);
    plane().shell("writer", "kubectl -n tracked create --field-manager=helm -f -").feed(tracked.to_string()).exits(0);
    let migrate =
        |flags: &str| plane().shell("writer", &format!("sliceguard migrate -n tracked --apply {flags}")).run();
    assert!(migrate("other/web").exits(2).stderr.contains("its namespace with -n"));
    assert!(migrate("").exits(1).stdout.contains("Helm (shop) tracks the Endpoints, so run `sliceguard convert`"));
    assert!(
        migrate("--force --backup absent/backup.yaml")
            .exits(2)
            .stderr
            .contains("cannot save a backup to absent/backup.yaml")
    );
    assert_eq!(plane().admin.read("tracked", &endpoints(&[])).unwrap().label(SKIP_MIRROR), None);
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

    let readiness = plane.shell("admin", "sliceguard readiness -o json").run().exits(1).json();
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
        kept.contains("Gluster volume web needs the Endpoints") && plane.admin.read("shop", &endpoints(&[])).is_some(),
        "{kept}"
    );
    plane.grant("tenant", "own", "[{apiGroups: ['', discovery.k8s.io], resources: ['*'], verbs: ['*']}]");
    let blind = plane.shell("tenant", "sliceguard migrate -n own --force --delete-endpoints --apply").run().exits(1);
    assert!(blind.stdout.contains("you may not list APIServices"), "{blind:?}");
    assert_eq!(plane.admin.read("own", &endpoints(&[])).unwrap().label(SKIP_MIRROR), Some("true"));
}
