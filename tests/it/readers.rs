//! Deleting Endpoints that a ServiceMonitor reads.

use lab::objects::*;
use lab::{ControlPlane, Options, Run, Webhook, wait_for};
use serde_json::{Value, json};

use crate::migrate::mirrored;
use crate::support::{A, binary, set};

/// Installs the CRD and a ServiceMonitor in `shop` for the Services with this `app` label, and gives its path.
pub fn monitor_app(plane: &ControlPlane, app: &str) -> String {
    let monitors = plane.define("monitoring.coreos.com/v1", "ServiceMonitor", "shop");
    let monitor = json!({"apiVersion": "monitoring.coreos.com/v1", "kind": "ServiceMonitor", "metadata": {"name": app},
                         "spec": {"selector": {"matchLabels": {"app": app}}}});
    plane.admin.call("POST", &monitors, &monitor).ok();
    format!("{monitors}/{app}")
}

#[test]
fn deleting_endpoints_that_are_scraped_draws_a_warning_and_stands_until_the_monitor_uses_slices() {
    let plane = ControlPlane::start(Options::default());
    let skipped = endpoints(&[A]).labelled(SKIP_MIRROR, "true");
    plane.namespace("shop", "none", &[service().labelled("app", "db"), slice(&[A]), skipped.clone()]);
    let webhook = Webhook::start(binary(), &plane, "", &[]);
    let warnings = || webhook.review("writer", "shop", Some(&skipped), None)["warnings"].to_string();
    assert_eq!(warnings(), "null", "the cluster has no such CRD");

    let monitor = monitor_app(&plane, "db");
    wait_for("the warning", || {
        warnings().contains("[endpoints-still-read] ServiceMonitor shop/db reads only Endpoints")
    });

    plane.admin.delete("shop", &skipped).ok();
    let audit = || -> Value { plane.shell("admin", "sliceguard audit -n shop -o json").ok().json() };
    assert_eq!(set(audit()["findings"].items().iter().map(|finding| &finding["rule"])), ["endpoints-still-read"]);
    plane.admin.call("PATCH", &monitor, &json!({"spec": {"serviceDiscoveryRole": "EndpointSlice"}})).ok();
    assert_eq!(audit()["findings"], json!([]));
}

#[test]
fn a_namespaces_admin_is_kept_from_deleting_what_its_own_monitor_reads() {
    let plane = ControlPlane::start(Options::default());
    mirrored(&plane, "shop", &["web"], &[A]);
    plane.admin.patch("shop", &service(), "metadata: {labels: {app: db}}").ok();
    monitor_app(&plane, "db");
    plane.grant("tenant", "shop", "[{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]");
    let output = plane.shell("tenant", "sliceguard migrate -n shop --delete-endpoints --apply").run().exits(1);
    assert!(output.stdout.contains("ServiceMonitor shop/db reads only Endpoints"), "{output:?}");
    assert!(plane.admin.read("shop", &endpoints(&[])).is_some());
}

#[test]
fn a_reader_that_cannot_be_seen_keeps_the_endpoints_that_it_may_read() {
    let plane = ControlPlane::start(Options::default());
    mirrored(&plane, "shop", &["web"], &[A]);
    mirrored(&plane, "other", &["web"], &[A]);
    let monitor = monitor_app(&plane, "db");
    let migrate =
        |user: &str, rest: &str| plane.shell(user, &format!("sliceguard migrate --delete-endpoints {rest}")).run();
    plane.grant("tenant", "other", "[{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]");
    assert!(migrate("tenant", "-n other --apply").exits(1).stdout.contains("you may not list servicemonitors"));

    plane.admin.call("PATCH", &monitor, &yaml("spec: {selector: {matchLabels: [db]}}")).ok();
    assert!(migrate("admin", "-n shop --apply").exits(1).stdout.contains("ServiceMonitor shop/db may read"));
    assert!(["shop", "other"].iter().all(|namespace| plane.admin.read(namespace, &endpoints(&[])).is_some()));
    migrate("admin", "-n other --apply").exits(0);
    plane.shell("admin", "sliceguard repair -A").ok();
    plane.shell("admin", "sliceguard readiness").run().exits(1);
    migrate("admin", "-n shop --apply --ignore-possible-readers").exits(0);
}
