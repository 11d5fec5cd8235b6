//! Reviews that a pod sends itself. Here every caller has the address 127.0.0.1, and a pod is given that address.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use lab::objects::*;
use lab::{ControlPlane, Fate, Options, Proxy, Run, Webhook};
use serde_json::Value;

use crate::support::{A, binary};

/// A warning and a denial, both about what is stored in `shop`.
fn answers(webhook: &Webhook) -> [Value; 2] {
    let skipped = endpoints(&[A]).of("db").labelled(SKIP_MIRROR, "true");
    [
        webhook.review("anybody", "shop", Some(&service()), None),
        webhook.review("anybody", "shop", Some(&endpoints(&[A]).of("db")), Some(&skipped)),
    ]
}

#[test]
fn a_tenants_pod_gets_the_verdict_and_nothing_that_is_stored() {
    let plane = ControlPlane::start(Options::default());
    plane.namespace("shop", "guard", &[service(), slice(&[A]), service().of("db"), endpoints(&[A]).of("db")]);
    plane.namespace("tenant", "", &[]);
    let caller = pod().with("status: {podIP: 127.0.0.1, podIPs: [{ip: 127.0.0.1}]}");
    let is_told = |config: &str, flags: &[&str]| {
        answers(&Webhook::start(binary(), &plane, config, flags))[0].to_string().contains(A)
    };
    for (namespace, change) in
        [("kube-system", "{}"), ("tenant", "spec: {hostNetwork: true}"), ("tenant", "status: {phase: Succeeded}")]
    {
        plane.admin.create(namespace, &caller.clone().with(change)).ok();
        assert!(is_told("", &[]), "{namespace} {change}");
        plane.admin.send("DELETE", &(path(namespace, &caller) + "?gracePeriodSeconds=0"), &[]).ok();
    }
    plane.admin.create("tenant", &caller).ok();
    assert!(is_told("exempt: {namespaces: [tenant]}", &[]) && is_told("", &["--no-caller-check"]));

    for status in [None, Some(403)] {
        let lookups = Arc::new(AtomicUsize::new(0));
        let counted = Arc::clone(&lookups);
        let proxy = Proxy::start(&plane, "admin", move |request| {
            let is_lookup = request.contains("status.podIP");
            counted.fetch_add(usize::from(is_lookup), Ordering::Relaxed);
            status.filter(|_| is_lookup).map_or(Fate::Forward, Fate::Answer)
        });
        let webhook = Webhook::spawn(Command::new(binary()), plane.folder.path(), &proxy.kubeconfig, "", &[]).ready();
        lab::wait_for("the lookup", || answers(&webhook)[0].to_string().contains(A) == status.is_some());
        let [warned, denied] = answers(&webhook);
        assert!(warned["allowed"] == true && warned["warnings"][0].as_str().unwrap().starts_with("[orphaned-slice]"));
        assert!(
            denied["allowed"] == false
                && denied["status"]["message"].as_str().unwrap().contains("[skip-mirror-premature]")
        );
        assert_eq!(format!("{warned}{denied}").contains("web-"), status.is_some(), "{warned} {denied}");
        assert_eq!(lookups.load(Ordering::Relaxed), 1);
        if status.is_none() {
            plane.register("guard", webhook.port);
            let doctor = plane.shell("writer", "sliceguard doctor -n shop").run().exits(1);
            assert!(doctor.stdout.starts_with("failed[foreign-caller]"), "{doctor:?}");
            plane
                .admin
                .send("DELETE", "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/guard", &[])
                .ok();
        }
    }
}
