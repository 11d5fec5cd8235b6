//! Workloads and referrers in the webhook: what it watches, what it reads live, and what it says when it cannot.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use lab::objects::*;
use lab::{ControlPlane, Fate, Options, Proxy, Run, Webhook, wait_for};
use serde_json::{Value, json};

use crate::standing::{SOON, events};
use crate::support::{A, binary, idle_webhook, plane};

const HELM: &str = "metadata: {annotations: {meta.helm.sh/release-name: shop}}";
const MOVED: &str = "spec: {template: {spec: {containers: [{name: web, image: web, ports: [{containerPort: 3000}]}]}}}";

fn warnings(webhook: &Webhook, namespace: &str, old: Option<&Value>, new: Option<&Value>) -> String {
    webhook.review("writer", namespace, old, new)["warnings"].items().iter().map(Value::to_string).collect()
}

#[test]
fn a_new_image_reads_nothing_a_workload_is_never_denied_and_a_failed_read_of_pods_is_said() {
    let (workload, selecting) = (deployment(), selector_service());
    plane().namespace("images", "none", &[workload.clone(), selecting.clone()]);
    let (requests, is_failing) = (Arc::new(Mutex::new(Vec::new())), Arc::new(AtomicBool::new(false)));
    let (seen, fails) = (Arc::clone(&requests), Arc::clone(&is_failing));
    let proxy = Proxy::start(plane(), "admin", move |request| {
        seen.lock().unwrap().extend(request.contains("/namespaces/images/").then(|| request.to_owned()));
        if request.contains("/pods") && fails.load(Ordering::Relaxed) { Fate::Answer(500) } else { Fate::Forward }
    });
    let config = "rules: {undeclared-target-port: deny, selector-without-pods: deny}";
    let webhook = Webhook::spawn(
        Command::new(binary()),
        plane().folder.path(),
        &proxy.kubeconfig,
        config,
        &["--no-standing-findings"],
    )
    .ready();

    let mut upgraded = workload.clone().with("spec: {replicas: 5}");
    upgraded["spec"]["template"]["spec"]["containers"][0]["image"] = "web:2".into();
    assert_eq!(warnings(&webhook, "images", Some(&workload), Some(&upgraded)), "");
    assert_eq!(warnings(&webhook, "images", Some(&selecting), Some(&selecting.clone().labelled("team", "a"))), "");
    assert_eq!(*requests.lock().unwrap(), [""; 0]);

    let moved = workload.clone().with(MOVED);
    let answer = webhook.review("writer", "images", Some(&workload), Some(&moved));
    assert!(
        answer["allowed"] == true && answer["warnings"].to_string().contains("[undeclared-target-port]"),
        "{answer}"
    );
    let mistyped = selecting.clone().with("spec: {selector: {app: wbe}}");
    assert_eq!(webhook.review("writer", "images", Some(&selecting), Some(&mistyped))["allowed"], false);

    is_failing.store(true, Ordering::Relaxed);
    for (old, new) in [(Some(&workload), &moved), (Some(&selecting), &mistyped), (None, &selecting)] {
        let said = warnings(&webhook, "images", old, Some(new));
        assert!(said.contains("could not check this write, because pods could not all be read"), "{said}");
    }
    assert!(webhook.admin.metric("sliceguard_findings_total", &["selector-without-pods", "unconfirmed-deny"]) > 0.0);
    assert!(webhook.admin.metric("sliceguard_reviews_total", &["unchecked"]) >= 3.0);
}

#[test]
fn referrers_of_any_namespace_are_watched_even_if_their_kind_comes_later() {
    let plane = ControlPlane::start(Options::default());
    plane.namespace("shop", "none", &[service(), slice(&[A]), endpoints(&[A]).labelled(SKIP_MIRROR, "true")]);
    plane.namespace("edge", "none", &[]);
    let config = "rules: {broken-reference: deny}";
    let webhook =
        Webhook::spawn(Command::new(binary()), plane.folder.path(), &plane.kubeconfig("admin"), config, SOON).ready();
    let deleting = || warnings(&webhook, "shop", Some(&service()), None);
    assert!(!deleting().contains("broken-reference"));

    // The newest version of a route is not served here.
    let routes = plane.define("gateway.networking.k8s.io/v1alpha2", "TCPRoute", "edge");
    let route = json!({"apiVersion": "gateway.networking.k8s.io/v1alpha2", "kind": "TCPRoute", "metadata": {"name": "front"},
                       "spec": {"rules": [{"backendRefs": [{"namespace": "shop", "name": "web", "port": 80}]}]}});
    plane.admin.call("POST", &routes, &route).ok();

    // With no grant it is its own namespace's business.
    let has_event = |reason: &str| events(&plane, "edge").iter().any(|event| event["reason"] == reason);
    wait_for("the route's Event", || has_event("BrokenReference"));
    assert!(!deleting().contains("broken-reference") && events(&plane, "shop").is_empty());
    assert!(
        plane.shell("admin", "sliceguard explain -n edge tcproute/front").ok().stdout.contains("no ReferenceGrant")
    );
    let grant = yaml(
        "{apiVersion: gateway.networking.k8s.io/v1beta1, kind: ReferenceGrant, metadata: {name: routes}, \
         spec: {from: [{group: gateway.networking.k8s.io, kind: TCPRoute, namespace: edge}], to: [{group: '', kind: Service}]}}",
    );
    plane.define("gateway.networking.k8s.io/v1beta1", "ReferenceGrant", "shop");
    plane.admin.create("shop", &grant).ok();
    wait_for("its end", || events(&plane, "edge").iter().any(|event| event["type"] == "Normal"));
    let renumbered = service().with("spec: {ports: [{name: http, port: 81}]}");
    let answer = webhook.review("writer", "shop", Some(&service()), Some(&renumbered));
    assert!(answer["allowed"] == true && answer["warnings"].to_string().contains("TCPRoute edge/front"), "{answer}");
    plane.folder.write("old/grant.json", grant.to_string());
    plane.folder.write("new/none.yaml", "");
    let check = format!("cd {} && sliceguard check new --before old --cluster -n shop", plane.folder.path().display());
    let removal = plane.shell("admin", &check).run().stdout;
    assert!(removal.contains("no ReferenceGrant"), "{removal}");

    plane.admin.create("", &idle_webhook("ValidatingWebhookConfiguration", "shop", "web")).ok();
    wait_for("both referrers", || {
        ["TCPRoute edge/front needs", "ValidatingWebhookConfiguration policy needs"]
            .iter()
            .all(|it| deleting().contains(it))
    });
    let is_old = plane.version() < "1.34";
    let read_by_api_server = if is_old { endpoints(&[A]).labelled(SKIP_MIRROR, "true") } else { slice(&[A]) };
    assert!(warnings(&webhook, "shop", Some(&read_by_api_server), None).contains("[unreachable-api-backend]"));

    plane.admin.delete("shop", &read_by_api_server).ok();
    let explained = plane.shell("admin", "sliceguard explain -n shop service/web").ok().stdout;
    assert!(explained.contains("\n┌── TCPRoute edge/front needs it, on port 80\n"), "{explained}");
    assert!(explained.contains("[unreachable-api-backend]"), "{explained}");
    wait_for("its Event", || events(&plane, "shop").iter().any(|event| event["reason"] == "UnreachableApiBackend"));

    // With no Service to put them on, the Events are on the referrers.
    plane.admin.delete("shop", &service()).ok();
    for (namespace, kind) in [("edge", "TCPRoute"), ("default", "ValidatingWebhookConfiguration")] {
        wait_for(kind, || {
            events(&plane, namespace)
                .iter()
                .any(|event| event["regarding"]["kind"] == kind && event["note"].to_string().contains("does not exist"))
        });
    }
    wait_for("the gauge", || {
        webhook.admin.metric("sliceguard_broken_services", &["service=\"web\"", "broken-reference"]) >= 2.0
    });
}

#[test]
fn a_manifest_of_a_monitor_is_judged_against_the_services_of_every_namespace_that_it_selects() {
    let plane = ControlPlane::start(Options::default());
    plane.define("monitoring.coreos.com/v1", "ServiceMonitor", "default");
    plane.namespace("shop", "none", &[service().labelled("app", "db"), slice(&[A])]);
    for (namespaces, port, rule) in
        [("any: true", "nope", "[broken-reference]"), ("matchNames: [shop]", "http", "[endpoints-still-read]")]
    {
        let spec = format!(
            "{{namespaceSelector: {{{namespaces}}}, selector: {{matchLabels: {{app: db}}}}, endpoints: [{{port: {port}}}]}}"
        );
        let said = plane.shell("admin", "sliceguard check --cluster -").feed(monitor(&spec).to_string()).stdout;
        assert!(said.contains(rule), "{said}");
    }
}

#[test]
fn what_a_release_breaks_is_warned_and_stands_in_the_audit_and_after_a_restart_until_it_is_fixed() {
    let plane = ControlPlane::start(Options::default());
    let released = |objects: &[Value]| objects.iter().map(|object| object.clone().with(HELM)).collect::<Vec<_>>();
    let idle = deployment().of("green").with("spec: {replicas: 0}");
    let cases = [
        ("port", released(&[deployment(), selector_service()]), MOVED, "undeclared-target-port"),
        (
            "switch",
            released(&[selector_service(), deployment(), idle, pod()]),
            "spec: {selector: {app: green}}",
            "selector-without-pods",
        ),
    ];
    for (namespace, objects, ..) in &cases {
        plane.namespace(namespace, "guard", objects);
    }
    plane.wait_until_serving("switch", "web", &["controller 192.0.2.1"]);
    let start = || Webhook::start(binary(), &plane, "rules: {selector-without-pods: deny}", SOON);
    let webhook = start();
    plane.register("guard", webhook.port);
    let helm = |client: &str, namespace: &str, object: &Value, patch: &str| {
        plane.client(client).call("PATCH", &format!("{}?fieldManager=helm", path(namespace, object)), &yaml(patch)).ok()
    };
    plane.grant("tenant", "", "[{apiGroups: ['*'], resources: ['*'], verbs: [get, list]}]");
    for (namespace, objects, patch, rule) in &cases {
        let reply = helm("writer", namespace, &objects[0], patch);
        assert!(reply.rules() == [*rule] && reply.warnings.concat().contains("in the same release"), "{reply:?}");
        wait_for(rule, || events(&plane, namespace).iter().any(|event| event["note"].to_string().contains(rule)));
        for command in ["audit", "explain service/web"] {
            let said = plane.shell("tenant", &format!("sliceguard -n {namespace} {command}")).run().stdout;
            assert!(said.contains(&format!("critical[{rule}]")), "{said}");
        }
    }
    let note = events(&plane, "switch")[0]["note"].to_string();
    assert!(note.contains("replaced app=web with app=green") && note.contains("source that Helm deploys"), "{note}");

    drop(webhook);
    let webhook = start();
    let broken = || webhook.admin.metric("sliceguard_broken_services", &[]);
    wait_for("the gauge after a restart", || broken() >= 2.0);
    helm("admin", "port", &service(), "spec: {ports: [{name: http, port: 80, targetPort: 3000}]}");
    helm("admin", "switch", &service(), "spec: {selector: {app: web}}");
    wait_for("the gauge to fall", || broken() == 0.0);
    for (namespace, ..) in &cases {
        wait_for("the end", || {
            events(&plane, namespace).iter().any(|it| it["type"] == "Normal" && it["reason"] == "Resolved")
        });
    }
    plane.shell("tenant", "sliceguard audit -A").ok();
}
