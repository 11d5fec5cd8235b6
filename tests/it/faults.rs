//! The cache and the API server lose each other, in every way that we know of.

use std::process::Command;
use std::sync::{Arc, Mutex};

use lab::objects::*;
use lab::{ControlPlane, Fate, Options, Proxy, Run, Webhook, wait_for, wait_for_some};
use serde_json::Value;

use crate::support::{A, B, binary, guard, plane, set};

struct Rig {
    webhook: Webhook,
    plane: ControlPlane,
}

impl Rig {
    fn plane(api_server_flags: &[&str]) -> ControlPlane {
        let plane = ControlPlane::start(Options {
            api_server_flags: api_server_flags.iter().map(|flag| (*flag).into()).collect(),
            ..Options::default()
        });
        let groups = ["a", "b", "c"].into_iter().flat_map(|name| [service().of(name), slice(&[A]).of(name)]);
        plane.namespace("shop", "", &groups.chain([service(), endpoints(&[A])]).collect::<Vec<_>>());
        plane
    }

    fn start(plane: ControlPlane, kubeconfig: &std::path::Path, stale_after: &str) -> Self {
        let webhook = Webhook::spawn(
            Command::new(binary()),
            plane.folder.path(),
            kubeconfig,
            "",
            &["--stale-after", stale_after],
        )
        .ready();
        let rig = Self { webhook, plane };
        wait_for("a denial", || rig.premature()["allowed"] == false);
        rig
    }

    /// A write whose denial rests on other objects.
    fn premature(&self) -> Value {
        self.webhook.review(
            "writer",
            "shop",
            Some(&endpoints(&[A])),
            Some(&endpoints(&[A]).labelled(SKIP_MIRROR, "true")),
        )
    }

    fn change_things(&self) {
        let admin = &self.plane.admin;
        admin.delete("shop", &slice(&[]).of("a")).ok();
        admin.patch("shop", &slice(&[]).of("b"), &slice(&[B]).of("b").labelled(SERVICE_NAME, "c").to_string()).ok();
        admin.create("shop", &service().of("d")).ok();
    }

    fn loses_contact(&self) {
        wait_for("the metrics to show it", || self.webhook.admin.metric("sliceguard_cache_in_contact", &[]) < 0.5);
        let response = self.premature();
        assert!(
            response["allowed"] == true && response["warnings"][0].as_str().unwrap().contains("out of contact"),
            "{response}"
        );
        assert!(self.webhook.admin.metric("sliceguard_reviews_total", &["unchecked"]) > 0.5);
        assert_eq!(["/healthz", "/readyz"].map(|path| self.webhook.admin.get(path).status), [200, 200]);
    }

    /// The warning about deleting a Service lists its slices and their addresses, straight from the cache.
    fn recovers(mut self) {
        let contents = |webhook: &Webhook| {
            let counts = ["\"Service\"", "\"Endpoints\"", "\"EndpointSlice\"", "\"Namespace\""]
                .map(|kind| webhook.admin.metric("sliceguard_cache_objects", &[kind]));
            let groups =
                ["a", "b", "c", "d"].map(|name| webhook.review("writer", "shop", Some(&service().of(name)), None));
            format!("{counts:?} {groups:?}")
        };
        let fresh = Webhook::start(binary(), &self.plane, "", &[]);
        assert!(contents(&fresh).contains("Slice b-1 (192.0.2.11)") && !contents(&fresh).contains("Slice a-1"));
        wait_for("the cache to equal a fresh list", || contents(&self.webhook) == contents(&fresh));
        wait_for("a denial", || self.premature()["allowed"] == false);
        assert!(self.webhook.process.exited().is_none());
    }
}

type Script = Arc<Mutex<Box<dyn FnMut(&str) -> Fate + Send>>>;

fn scripted(plane: ControlPlane, stale_after: &str) -> (Rig, Proxy, Script) {
    let script: Script = Arc::new(Mutex::new(Box::new(|_| Fate::Forward)));
    let shared = Arc::clone(&script);
    let proxy = Proxy::start(&plane, "admin", move |request| shared.lock().unwrap()(request));
    (Rig::start(plane, &proxy.kubeconfig, stale_after), proxy, script)
}

#[test]
fn the_api_server_is_frozen_killed_and_restarted() {
    let plane = Rig::plane(&[]);
    let kubeconfig = plane.kubeconfig("admin");
    let mut rig = Rig::start(plane, &kubeconfig, "9s");
    rig.plane.api_server.as_ref().unwrap().signal("STOP");
    // The live read is given up at its deadline, or no answer would come at all.
    let unconfirmed = rig.premature();
    assert!(
        unconfirmed["allowed"] == true && unconfirmed["warnings"].to_string().contains("[skip-mirror-premature]"),
        "{unconfirmed}"
    );
    assert!(rig.webhook.admin.metric("sliceguard_live_reads_total", &["timeout"]) > 0.5);
    rig.loses_contact();
    rig.plane.api_server = None;
    rig.loses_contact();
    rig.plane.start_api_server();
    rig.change_things();
    rig.recovers();
}

#[test]
fn a_watch_goes_silent_without_closing() {
    let (rig, proxy, _script) = scripted(Rig::plane(&[]), "6s");
    proxy.mute_watches(true);
    rig.change_things();
    rig.loses_contact();
    proxy.mute_watches(false);
    rig.recovers();
}

#[test]
fn a_quiet_watch_is_probed_and_kept_and_one_that_misses_a_change_is_replaced() {
    let (rig, proxy, script) = scripted(Rig::plane(&[]), "6s");
    let requests = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&requests);
    *script.lock().unwrap() = Box::new(move |request| {
        seen.lock().unwrap().extend(request.contains("/v1/endpointslices?").then(|| request.to_owned()));
        Fate::Forward
    });
    let count = |part: &str| requests.lock().unwrap().iter().filter(|request| request.contains(part)).count();
    wait_for("two probes", || count("timeoutSeconds=1&") >= 2);
    // On a loaded machine a probe may time out, which the log tells.
    let failures = rig.webhook.process.log().matches("cannot watch endpointslices").count();
    assert!(count("timeoutSeconds=450&") <= failures + 1 && count("limit=") == 0, "{requests:?}");

    // The open watches die at their next event, and new connections work.
    proxy.mute_open_watches();
    rig.change_things();
    rig.recovers();
}

#[test]
fn a_busy_server_is_not_asked_for_a_list_and_etcd_compacts_past_the_watch() {
    let (rig, proxy, script) = scripted(Rig::plane(&["--watch-cache=false"]), "6s");
    let tries = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&tries);
    *script.lock().unwrap() = Box::new(move |request| {
        if request.contains("endpointslices?") && !request.contains("labelSelector") {
            seen.lock().unwrap().push(request.contains("watch=true"));
        }
        Fate::Answer(429)
    });
    proxy.end_watches();
    wait_for("four tries", || tries.lock().unwrap().len() >= 4);
    rig.loses_contact();
    assert!(tries.lock().unwrap().iter().all(|is_watch| *is_watch));

    rig.change_things();
    let revision = rig.plane.admin.get("/api/v1/nodes").ok().body["metadata"]["resourceVersion"].take();
    Command::new(lab::tool("etcd", "etcdctl"))
        .args(["--endpoints", &rig.plane.etcd_url, "compact", revision.as_str().unwrap()])
        .ok();
    *script.lock().unwrap() = Box::new(|_| Fate::Forward);
    wait_for("the watch to expire", || rig.webhook.process.log().contains("too old"));
    rig.recovers();
}

#[test]
fn objects_are_deleted_during_a_relist_that_then_fails() {
    let plane = Rig::plane(&[]);
    for number in 0..510 {
        plane.admin.create("shop", &slice(&[A]).of(&format!("z{number}"))).ok();
    }
    let (rig, _proxy, script) = scripted(plane, "6s");
    let (admin, mut expired, failures) = (rig.plane.admin.clone(), false, Arc::new(Mutex::new(0)));
    let seen = Arc::clone(&failures);
    *script.lock().unwrap() = Box::new(move |request| {
        if request.contains("endpointslices?")
            && request.contains("watch=true")
            && !std::mem::replace(&mut expired, true)
        {
            return Fate::Answer(410);
        }
        if request.contains("continue=") {
            // The first page has just shown this one.
            admin.delete("shop", &slice(&[]).of("z0"));
            *seen.lock().unwrap() += 1;
            return Fate::Answer(500);
        }
        Fate::Forward
    });
    wait_for("three lists", || *failures.lock().unwrap() >= 3);
    let log = rig.webhook.process.log();
    let delays = log.split("retry_in_ms=").filter_map(|rest| rest.lines().next()?.parse::<u32>().ok());
    assert!(delays.max() >= Some(800), "failing lists back off: {log}");
    rig.loses_contact();
    assert!(
        rig.webhook.admin.metric("sliceguard_cache_objects", &["\"EndpointSlice\""]) > 510.0,
        "half a list sweeps nothing"
    );
    rig.change_things();
    *script.lock().unwrap() = Box::new(|_| Fate::Forward);
    rig.recovers();
}

#[test]
fn a_permission_is_taken_away_and_given_back() {
    let plane = Rig::plane(&[]);
    let others = "apps, networking.k8s.io, admissionregistration.k8s.io, apiregistration.k8s.io, apiextensions.k8s.io";
    let all =
        &format!("[{{apiGroups: ['', discovery.k8s.io, {others}], resources: ['*'], verbs: [get, list, watch]}}]");
    let (role, kubeconfig) = (plane.grant("guard", "", all), plane.kubeconfig("guard"));
    let rig = Rig::start(plane, &kubeconfig, "6s");
    rig.plane.admin.patch("", &role, &format!("rules: {}", all.replace(", discovery.k8s.io", ""))).ok();
    wait_for("the denial to go unconfirmed", || rig.premature()["allowed"] == true);
    rig.loses_contact();
    wait_for("the log", || rig.webhook.process.log().contains("endpointslices.discovery.k8s.io is forbidden"));
    rig.change_things();
    rig.plane.admin.patch("", &role, &format!("rules: {all}")).ok();
    rig.recovers();
}

#[test]
fn a_panic_admits_its_review_and_a_dead_cache_ends_the_process() {
    let mut program = Command::new(binary());
    program.env("SLICEGUARD_TEST_PANICS", "1");
    let mut webhook = Webhook::spawn(program, plane().folder.path(), &plane().kubeconfig("admin"), "", &[]).ready();
    let review = |name: &str| {
        webhook.review("writer", "shop", None, Some(&endpoints(&[A]).of(name).labelled(SKIP_MIRROR, "yes")))
    };
    for response in ["panic-in-parse", "panic-in-review"].map(review) {
        assert_eq!(response["uid"], "705ab4f5-6393-11e8-b7cc-42010a800002");
        assert!(
            response["allowed"] == true && response["warnings"].to_string().contains("could not check"),
            "{response}"
        );
    }
    assert_eq!(review("web")["allowed"], false);
    assert!(webhook.admin.get("/metrics").message().contains("sliceguard_panics_total 2\n"));

    plane().namespace("panic-in-cache", "", &[]);
    assert!(!wait_for_some("the exit", || webhook.process.exited()).success());
    assert!(webhook.process.log().contains("internal error"));
}

#[test]
fn of_two_writers_who_race_neither_is_warned_and_audit_finds_the_result() {
    let (plane, webhook) = (plane(), guard("race", ""));
    plane.namespace("race", "race", &[service(), endpoints(&[A]), slice(&[A])]);
    plane.settle("race");
    let labelled = endpoints(&[A]).labelled(SKIP_MIRROR, "true");
    // Both are admitted before either is stored.
    for response in [
        webhook.review("one", "race", Some(&endpoints(&[A])), Some(&labelled)),
        webhook.review("two", "race", Some(&slice(&[A])), None),
    ] {
        assert!(response["allowed"] == true && !response.to_string().contains("no-backends"), "{response}");
    }
    plane.admin.patch("race", &labelled, &labelled.to_string()).ok();
    plane.admin.delete("race", &slice(&[])).ok();
    plane.wait_until_serving("race", "web", &[]);
    let audit = plane.shell("admin", "sliceguard audit -n race -o json").run().exits(1).json();
    assert_eq!(
        set(audit["findings"].items().iter().map(|finding| &finding["rule"])),
        ["endpoints-deprecated", "no-backends"]
    );
}
