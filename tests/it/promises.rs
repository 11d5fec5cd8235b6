//! The promises and the configuration, seen through a real API server. Lost contact is in `faults`.

use lab::objects::*;
use lab::{Run, Webhook, wait_for};
use serde_json::json;

use crate::support::{A, B, binary, guard, plane};

fn invalid() -> serde_json::Value {
    endpoints(&[A]).labelled(SKIP_MIRROR, "yes")
}

#[test]
fn the_control_plane_and_kube_system_are_never_denied_or_changed() {
    let webhook = Webhook::start(binary(), plane(), "", &[]);
    let silence = json!({"uid": "705ab4f5-6393-11e8-b7cc-42010a800002", "allowed": true});
    let unmanaged = slice(&[A])
        .with(&format!("metadata: {{labels: {{{MANAGED_BY}: null}}, managedFields: [{{manager: kubectl}}]}}"));
    let mutate = |user: &str, namespace: &str| {
        webhook.https.call("POST", "/mutate", &Webhook::body(user, namespace, None, Some(&unmanaged))).body["response"]
            .take()
    };
    let accounts = [
        "endpoint-controller",
        "endpointslice-controller",
        "endpointslicemirroring-controller",
        "generic-garbage-collector",
        "namespace-controller",
    ];
    let accounts = accounts.map(|account| format!("system:serviceaccount:kube-system:{account}"));
    for user in accounts.iter().map(String::as_str).chain(["system:apiserver", "system:kube-controller-manager"]) {
        assert_eq!(webhook.review(user, "shop", None, Some(&invalid())), silence, "{user}");
        assert_eq!(mutate(user, "shop"), silence, "{user}");
    }
    assert_eq!(
        webhook.review("system:serviceaccount:shop:endpoint-controller", "shop", None, Some(&invalid()))["allowed"],
        false
    );
    assert_eq!(mutate("writer", "shop")["patchType"], "JSONPatch");
    assert_eq!(mutate("writer", "kube-system"), silence);
    let in_kube_system = webhook.review("writer", "kube-system", None, Some(&invalid()));
    assert!(
        in_kube_system["allowed"] == true && in_kube_system["warnings"].to_string().contains("[skip-mirror-invalid]")
    );
}

#[test]
fn only_what_needs_confirming_reads_the_api_server() {
    let webhook = guard("reads", "");
    let (writer, reads) = (plane().client("writer"), || webhook.admin.metric("sliceguard_live_reads_total", &[]));
    plane().namespace("reads", "reads", &[service(), endpoints(&[A])]);
    plane().settle("reads");
    writer.patch("reads", &endpoints(&[]), &endpoints(&[B]).to_string()).ok();
    assert_eq!(
        writer.patch("reads", &endpoints(&[]), &format!("metadata: {{labels: {{{SKIP_MIRROR}: 'yes'}}}}")).status,
        403
    );
    assert!(reads() < 1.0);

    let label = format!("kubectl -n reads label endpoints web {SKIP_MIRROR}=true");
    assert!(plane().shell("writer", &label).run().exits(1).stderr.contains("(Forbidden)"));
    assert!((reads() - 1.0).abs() < 0.5);
    let dry_run = plane().shell("writer", &format!("{label} --dry-run=server")).ok();
    assert!(dry_run.stderr.contains("Warning: [skip-mirror-premature]"), "{dry_run:?}");
}

#[test]
fn a_namespace_label_sets_the_mode_unless_overrides_are_off() {
    let (webhook, strict) =
        (guard("modes", ""), Webhook::start(binary(), plane(), "overrides: {namespaceLabel: false}", &[]));
    plane().namespace("modes", "modes", &[service()]);
    let try_in = |mode: &str, settled: &dyn Fn(&serde_json::Value) -> bool| {
        plane()
            .admin
            .call("PATCH", "/api/v1/namespaces/modes", &json!({"metadata": {"labels": {"sliceguard.io/mode": mode}}}))
            .ok();
        wait_for(mode, || settled(&webhook.review("writer", "modes", None, Some(&invalid()))));
        assert_eq!(strict.review("writer", "modes", None, Some(&invalid()))["allowed"], false);
        plane().client("writer").call("POST", &format!("{}?dryRun=All", collection("Endpoints", "modes")), &invalid())
    };
    let would_deny = |response: &serde_json::Value| response["auditAnnotations"]["would-deny"] == "skip-mirror-invalid";
    assert_eq!(try_in("warn", &would_deny).ok().rules(), ["endpoints-deprecated", "skip-mirror-invalid"]);
    assert!(
        try_in("audit", &|response| would_deny(response) && response["warnings"].is_null()).ok().rules().is_empty()
    );
    assert!(try_in("off", &|response| response["auditAnnotations"].is_null()).ok().rules().is_empty());
    assert_eq!(
        try_in("mistyped", &|response| response["auditAnnotations"]["denied"] == "skip-mirror-invalid").status,
        403
    );
    assert!(webhook.admin.metric("sliceguard_findings_total", &["skip-mirror-invalid", "would-deny"]) >= 4.0);
    wait_for("the log", || webhook.process.log().contains(r#"would_deny="skip-mirror-invalid""#));
}

#[test]
fn exempt_users_groups_and_namespaces_hear_nothing() {
    for (exempt, user, namespace) in [
        ("users: ['ci-*']", "ci-7", "shop"),
        ("groups: ['*:authenticated']", "writer", "shop"),
        ("namespaces: [dev]", "writer", "dev"),
    ] {
        let webhook = Webhook::start(binary(), plane(), &format!("exempt: {{{exempt}}}"), &[]);
        let response = webhook.review(user, namespace, None, Some(&invalid()));
        assert!(response["allowed"] == true && response["warnings"].is_null(), "{exempt}: {response}");
    }
}

#[test]
fn a_collection_delete_is_judged_object_by_object() {
    let _webhook = guard("collection", "rules: {no-backends: deny}");
    plane().namespace("collection", "collection", &[service(), slice(&[A])]);
    plane().settle("collection");
    let reply = plane().client("writer").send("DELETE", &collection("EndpointSlice", "collection"), &[]).ok();
    assert_eq!(reply.rules(), ["no-backends"]);
}
