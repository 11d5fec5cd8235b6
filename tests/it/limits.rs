//! Each limit of a review and of standing findings is reached here, and none is applied in silence.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lab::objects::*;
use lab::{ControlPlane, Fate, Options, Proxy, Webhook, wait_for};
use serde_json::{Value, json};

use crate::standing::{SOON, events};
use crate::support::{A, binary, plane};

fn warnings(webhook: &Webhook, namespace: &str, old: Option<&Value>, new: &Value) -> String {
    let answer = webhook.review("writer", namespace, old, Some(new));
    assert_eq!(answer["allowed"], true);
    answer["warnings"].to_string()
}

#[test]
fn a_review_that_is_too_large_to_finish_says_so() {
    let plane = ControlPlane::start(Options::default());
    plane.define("monitoring.coreos.com/v1", "ServiceMonitor", "default");
    let member = |number: usize| {
        let headless = service().with("spec: {clusterIP: None}").of(&format!("s{number}"));
        headless.labelled("team", "a").labelled("part", if number < 400 { "most" } else { "rest" })
    };
    plane.namespace("big", "none", &(0..501).map(member).collect::<Vec<_>>());
    let webhook = Webhook::start(binary(), &plane, "", &["--no-standing-findings"]);
    let said = |new: &Value| warnings(&webhook, "big", None, new);

    let of_all = monitor("{selector: {matchLabels: {team: a}}, endpoints: [{port: http}]}");
    assert!(said(&of_all).contains("concerns more than 500 Services"));

    let mut wide = monitor("selector: {matchLabels: {part: most}}");
    wide["spec"]["endpoints"] = (0..600).map(|port| json!({"port": format!("p{port}")})).collect();
    wait_for("the limit on size", || said(&wide).contains("too many workloads and referrers"));
    wait_for("one of several to be turned away", || {
        std::thread::scope(|scope| {
            let reviews: Vec<_> = (0..8).map(|_| scope.spawn(|| said(&wide))).collect();
            reviews.into_iter().any(|review| review.join().unwrap().contains("it is busy"))
        })
    });

    let backend =
        |number| json!({"path": "/", "backend": {"service": {"name": format!("s{number}"), "port": {"number": 1}}}});
    let mut wrong = ingress("s0", "number: 1");
    wrong["spec"]["rules"] = json!([{"http": {"paths": (0..40).map(backend).collect::<Vec<_>>()}}]);
    assert!(said(&wrong).contains("too many objects to confirm"));
}

#[test]
fn one_service_gets_a_bounded_number_of_events_and_the_gauge_counts_every_finding() {
    let fronts =
        (0..15).map(|number| ingress("web", "number: 81").with(&format!("metadata: {{name: front-{number}}}")));
    let plane = ControlPlane::start(Options::default());
    plane.namespace("shop", "none", &[service(), slice(&[A])].into_iter().chain(fronts).collect::<Vec<_>>());
    let webhook = Webhook::start(binary(), &plane, "", SOON);
    wait_for("the gauge", || webhook.admin.metric("sliceguard_standing_findings", &["broken-reference"]) >= 15.0);
    plane.namespace("later", "none", &[service()]);
    wait_for("a later Event", || events(&plane, "shop").len() >= 10 && !events(&plane, "later").is_empty());
    assert_eq!(events(&plane, "shop").len(), 10);
}

#[test]
fn a_lost_watch_shows_in_the_gauge_and_in_the_reviews_that_depend_on_it() {
    plane().namespace("lost-watch", "none", &[service(), slice(&[A]), ingress("web", "number: 80")]);
    let is_forbidden = Arc::new(AtomicBool::new(false));
    let forbids = Arc::clone(&is_forbidden);
    let proxy = Proxy::start(plane(), "admin", move |request| {
        let is_watch = request.contains("/ingresses") && request.contains("watch=true");
        if is_watch && forbids.load(Ordering::Relaxed) { Fate::Answer(403) } else { Fate::Forward }
    });
    let flags = ["--no-standing-findings", "--stale-after=5s"];
    let webhook = Webhook::spawn(Command::new(binary()), plane().folder.path(), &proxy.kubeconfig, "", &flags).ready();
    let renumbered = service().with("spec: {ports: [{name: http, port: 81}]}");
    let said = |new: &Value| warnings(&webhook, "lost-watch", Some(&service()), new);
    let is_visible = || webhook.admin.metric("sliceguard_kind_visible", &["\"Ingress\""]) > 0.0;
    wait_for("the warning", || said(&renumbered).contains("[broken-reference]"));

    is_forbidden.store(true, Ordering::Relaxed);
    proxy.end_watches();
    wait_for("the gap", || said(&renumbered).contains("because ingresses may not be listed and watched"));
    assert!(!is_visible());
    wait_for("a write that breaks no reference", || said(&service().with("metadata: {annotations: {a: b}}")) == "null");

    is_forbidden.store(false, Ordering::Relaxed);
    wait_for("the watch", || is_visible() && said(&renumbered).contains("[broken-reference]"));
}
