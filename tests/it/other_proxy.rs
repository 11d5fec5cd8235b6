//! Clusters whose proxy may use backends that kube-proxy skips.

use lab::objects::*;
use lab::{ControlPlane, Options, Run, Webhook, wait_for};

use crate::support::{A, binary, guard, plane};

#[test]
fn backends_that_the_model_calls_unused_are_kept() {
    let webhook = guard("unnamed", "");
    let unnamed = service().with("spec: {ports: [{port: 80}]}");
    plane().namespace("unnamed", "", &[unnamed]);
    // As a selector that was removed leaves them.
    let by_controller = collection("Endpoints", "unnamed") + "?fieldManager=kube-controller-manager";
    plane().admin.call("POST", &by_controller, &endpoints(&[A])).ok();
    plane().wait_until_serving("unnamed", "web", &["mirror 192.0.2.10"]);
    plane().folder.write("other-proxy.yaml", "proxy: other");
    for flags in ["", "--config other-proxy.yaml"] {
        let repair = plane().shell("writer", &format!("sliceguard repair -n unnamed --apply {flags}")).run().exits(1);
        assert!(repair.stdout.contains("Nothing was changed"), "{}", repair.stdout);
    }
    let labelled = endpoints(&[A]).labelled(SKIP_MIRROR, "true");
    lab::wait_for("a denial", || {
        webhook.review("writer", "unnamed", Some(&endpoints(&[A])), Some(&labelled))["allowed"] == false
    });
    let explain = plane().shell("writer", "sliceguard explain service/web -n unnamed --config other-proxy.yaml").ok();
    assert!(explain.stdout.contains("goes to 192.0.2.10:8080"), "{}", explain.stdout);
}

#[test]
fn cilium_is_found_by_its_daemon_set() {
    let plane = ControlPlane::start(Options::default());
    let (unnamed, misnamed) =
        (service().with("spec: {ports: [{port: 80}]}"), slice(&[A]).of("db").with("ports: [{name: pg, port: 1}]"));
    plane.namespace("shop", "", &[unnamed.clone(), slice(&[A]), service().of("db"), misnamed]);
    plane.namespace("cilium-system", "", &[]);
    plane.grant("tenant", "shop", "[{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]");
    let webhook = Webhook::start(binary(), &plane, "", &["--standing-after=1s"]);
    let critical = |user: &str, line: &str| {
        let report = plane.shell(user, &format!("sliceguard {line} -n shop -o json")).feed(unnamed.to_string()).json();
        let found = report["findings"].items().iter().filter(|it| it["severity"] == "critical");
        found.map(|it| it["message"].to_string()).collect::<String>()
    };
    let wait_until = |is_cilium: bool| {
        wait_for("the gauge", || {
            (webhook.admin.metric("sliceguard_broken_services", &["service=\"web\""]) == 0.0) == is_cilium
        });
        for line in ["audit web", "explain service/web", "check - --cluster"] {
            assert_eq!(critical("admin", line).is_empty(), is_cilium, "{line}");
        }
        assert!(critical("admin", "audit db").contains("pg/TCP"), "two names differ under any proxy");
    };
    let start = |namespace: &str, name: &str, ready: u32| {
        let daemon_set =
            deployment().with(&format!("{{kind: DaemonSet, metadata: {{name: {name}}}, spec: {{replicas: null}}}}"));
        let path = format!("/apis/apps/v1/namespaces/{namespace}/daemonsets");
        plane.admin.call("POST", &path, &daemon_set).ok();
        let status = yaml(&format!("status: {{numberReady: {ready}}}"));
        plane.admin.call("PATCH", &format!("{path}/{name}/status"), &status).ok();
        format!("{path}/{name}")
    };
    start("shop", "cilium", 1);
    start("cilium-system", "anetd", 0);
    wait_until(false);
    for (namespace, name) in [("kube-system", "anetd"), ("cilium-system", "cilium")] {
        let daemon_set = start(namespace, name, 1);
        wait_until(true);
        assert!(critical("tenant", "audit web").contains("assumes kube-proxy"));
        assert!(!critical("tenant", "audit db").contains("assumes kube-proxy"));
        plane.admin.send("DELETE", &daemon_set, &[]).ok();
        wait_until(false);
    }
}
