//! What stays wrong shows in an Event and the gauge, whoever wrote it and whether or not the webhook was asked.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use lab::objects::*;
use lab::{ControlPlane, Fate, Options, Proxy, Run, Webhook, wait_for};
use serde_json::{Value, json};

use crate::support::{A, B, binary};

pub const SOON: &[&str] = &["--standing-after", "2s"];

pub fn events(plane: &ControlPlane, namespace: &str) -> Vec<Value> {
    let all = plane.admin.get(&format!("/apis/events.k8s.io/v1/namespaces/{namespace}/events")).ok().body;
    all["items"].items().iter().filter(|event| event["reportingController"] == "sliceguard").cloned().collect()
}

fn standing(webhook: &Webhook, namespace: &str, rule: &str) -> bool {
    let labels = [format!("namespace=\"{namespace}\""), format!("rule=\"{rule}\"")];
    webhook.admin.metric("sliceguard_standing_findings", &[&labels[0], &labels[1]]) > 0.0
}

#[test]
fn two_replicas_and_a_restart_give_one_event_and_the_gauge_falls_when_it_is_fixed() {
    let plane = ControlPlane::start(Options::default());
    let broken = [service(), slice(&[A]).with("ports: [{name: other, port: 8080}]").labelled(MANAGED_BY, "staff")];
    let allowed = service().with("metadata: {annotations: {sliceguard.io/allow: no-backends}}");
    for (namespace, objects) in
        [("old", &broken[..1]), ("watched", &broken[..1]), ("exempt", &broken), ("allowed", &[allowed])]
    {
        plane.namespace(namespace, "none", objects);
    }
    plane
        .admin
        .call("PATCH", "/api/v1/namespaces/watched", &json!({"metadata": {"labels": {"sliceguard.io/mode": "audit"}}}))
        .ok();
    let start = || Webhook::start(binary(), &plane, "help: '#platform'\nexempt: {namespaces: [exempt]}", SOON);
    let replicas = [start(), start()];

    wait_for("both gauges", || {
        replicas.iter().all(|it| standing(it, "old", "no-backends") && standing(it, "watched", "no-backends"))
    });
    wait_for("the Event", || !events(&plane, "old").is_empty());
    let described = plane.shell("admin", "kubectl -n old describe service web").ok().stdout;
    assert!(
        ["NoBackends", "[no-backends] Service web", "#platform", "Fix: list"].iter().all(|it| described.contains(it)),
        "{described}"
    );

    let restarted = start();
    wait_for("the Event to be renewed", || events(&plane, "old")[0]["series"]["count"].as_u64() >= Some(2));
    let for_argo_cd =
        &plane.admin.get("/api/v1/namespaces/old/events?fieldSelector=reason=NoBackends").body["items"][0];
    assert_eq!(for_argo_cd["count"], for_argo_cd["series"]["count"]);
    assert!(for_argo_cd["lastTimestamp"].as_str().unwrap() > for_argo_cd["firstTimestamp"].as_str().unwrap());
    assert_eq!(["old", "watched", "exempt", "allowed"].map(|namespace| events(&plane, namespace).len()), [1, 0, 0, 0]);
    assert!(!standing(&restarted, "exempt", "no-backends") && !standing(&restarted, "allowed", "no-backends"));

    plane
        .admin
        .call("PATCH", "/api/v1/namespaces/watched", &json!({"metadata": {"labels": {"sliceguard.io/mode": null}}}))
        .ok();
    wait_for("the Event that audit mode kept back", || !events(&plane, "watched").is_empty());

    plane.admin.create("old", &slice(&[A])).ok();
    wait_for("the gauges to fall", || replicas.iter().all(|it| !standing(it, "old", "no-backends")));

    // A slice that moves leaves its Service without backends, and has an Event of its own.
    plane.admin.patch("old", &slice(&[]), &format!("metadata: {{labels: {{{SERVICE_NAME}: gone}}}}")).ok();
    wait_for("both findings", || {
        ["no-backends", "missing-service"].iter().all(|rule| standing(&restarted, "old", rule))
    });
    wait_for("an Event on the slice", || {
        events(&plane, "old").iter().any(|it| it["regarding"]["kind"] == "EndpointSlice")
    });
}

#[test]
fn a_selector_that_matches_nothing_stands_and_a_workload_that_is_scaled_down_does_not() {
    let plane = ControlPlane::start(Options::default());
    let idle = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {"replicas": 0,
        "selector": {"matchLabels": {"app": "web"}},
        "template": {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "web", "image": "web"}]}}}});
    plane.namespace("idle", "none", &[pod().labelled("app", "other"), selector_service()]);
    plane.admin.call("POST", "/apis/apps/v1/namespaces/idle/deployments", &idle).ok();
    plane.namespace(
        "typo",
        "none",
        &[pod().with("metadata: {name: web}"), selector_service().with("spec: {selector: {app: wbe}}")],
    );
    let webhook = Webhook::start(binary(), &plane, "", SOON);

    wait_for("the Event", || !events(&plane, "typo").is_empty());
    let note = events(&plane, "typo")[0]["note"].to_string();
    assert!(note.contains("it selects app=wbe, and Pod web has app=web"), "{note}");
    assert!(events(&plane, "idle").is_empty() && !standing(&webhook, "idle", "selector-without-pods"));

    wait_for("the gauge", || standing(&webhook, "typo", "selector-without-pods"));
    plane.admin.patch("typo", &service(), "spec: {selector: {app: web}}").ok();
    wait_for("the gauge to fall", || !standing(&webhook, "typo", "selector-without-pods"));
}

#[test]
fn without_permission_for_events_and_pods_the_gauge_works_and_the_log_says_so_once() {
    let plane = ControlPlane::start(Options::default());
    let grant = "kubectl create clusterrole watcher --verb=get,list,watch --resource=services,endpoints,endpointslices,namespaces \
                 && kubectl create clusterrolebinding watcher --clusterrole=watcher --user=guard";
    plane.shell("admin", grant).ok();
    plane.namespace("a", "none", &[service()]);
    plane.namespace("b", "none", &[service(), endpoints(&[A]), slice(&[B])]);
    let webhook =
        Webhook::spawn(std::process::Command::new(binary()), plane.folder.path(), &plane.kubeconfig("guard"), "", SOON)
            .ready();

    for _ in 0..2 {
        let said = webhook.review("writer", "c", None, Some(&selector_service()))["warnings"].to_string();
        assert!(said.contains("could not check this write, because pods may not be listed, and deployments"), "{said}");
    }
    wait_for("the gauge", || standing(&webhook, "a", "no-backends") && standing(&webhook, "b", "duplicate-slices"));
    wait_for("the log", || webhook.process.log().matches("standing finding").count() == 2);
    wait_for("a refused Event", || webhook.process.log().contains("cannot write events"));
    let log = webhook.process.log();
    assert_eq!(
        [log.matches("cannot write events").count(), log.matches("kind=\"Deployment\"").count()],
        [1, 1],
        "{log}"
    );
}

#[test]
fn the_gauge_waits_for_no_event_and_events_resume_when_they_are_allowed_again() {
    const HANG: u16 = 0;
    let plane = ControlPlane::start(Options::default());
    let status = Arc::new(AtomicU16::new(HANG));
    let answer = Arc::clone(&status);
    let proxy = Proxy::start(&plane, "admin", move |request| {
        while request.contains("/events") && answer.load(Ordering::Relaxed) == HANG {
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        match answer.load(Ordering::Relaxed) {
            403 if request.contains("/events") => Fate::Answer(403),
            _ => Fate::Forward,
        }
    });
    let webhook =
        Webhook::spawn(std::process::Command::new(binary()), plane.folder.path(), &proxy.kubeconfig, "", SOON).ready();
    let namespaces = ["a", "b", "c", "d", "e"];
    for namespace in namespaces {
        plane.namespace(namespace, "none", &[service()]);
    }
    wait_for("the gauges", || namespaces.iter().all(|namespace| standing(&webhook, namespace, "no-backends")));
    plane.admin.create("a", &slice(&[A])).ok();
    wait_for("one to fall", || !standing(&webhook, "a", "no-backends"));

    status.store(403, Ordering::Relaxed);
    wait_for("the log", || webhook.process.log().contains("cannot write events"));
    status.store(200, Ordering::Relaxed);
    wait_for("the Events", || namespaces[1..].iter().all(|namespace| events(&plane, namespace).len() == 1));
}
