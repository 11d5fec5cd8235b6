//! Hand-written backends that look right and get no traffic.

use lab::objects::*;
use lab::{Backend, ControlPlane, Options, Run, Webhook, fetch, isolated, wait_for};
use serde_json::Value;

use crate::migrate::mirrored;
use crate::standing::{SOON, events};
use crate::support::{A, B, binary, patient};

/// Of one rule, as `audit` gives them.
fn findings(plane: &ControlPlane, user: &str, namespace: &str, rule: &str) -> Vec<Value> {
    let audit = plane.shell(user, &format!("sliceguard audit -n {namespace} -o json --fail-on never")).ok().json();
    audit["findings"].items().iter().filter(|it| it["rule"] == rule).cloned().collect()
}

#[test]
fn a_connection_to_a_backend_that_is_a_cluster_ip_hangs_and_the_fix_gets_it_through() {
    isolated(|| {
        let plane = ControlPlane::start(Options { networked: true, ..Options::default() });
        Backend::start(A);
        plane.namespace("shop", "", &[service(), service().of("inner"), slice(&[A]).of("inner")]);
        let ip = |name: &str| plane.admin.read("shop", &service().of(name)).unwrap()["spec"]["clusterIP"].take();
        let [web, inner] = ["web", "inner"].map(|name| ip(name).as_str().unwrap().to_owned());
        let chained = slice(&[&inner]).with("ports: [{name: http, port: 80}]");
        plane.admin.create("shop", &chained).ok();
        let is_programmed = || {
            std::process::Command::new("iptables-save").ok().stdout.contains(&format!("--to-destination {inner}:80"))
        };
        wait_for("kube-proxy", || is_programmed() && fetch(&inner) == A);

        assert_eq!(fetch(&web), "failed");
        let found = findings(&plane, "admin", "shop", "ignored-backend");
        assert!(
            found[0]["severity"] == "critical" && found[0]["fix"].to_string().contains("backends, as Service inner"),
            "{found:?}"
        );
        let tree = plane.shell("admin", "sliceguard explain service/web -n shop").run().stdout;
        assert!(
            tree.contains(&format!("{inner} gets no traffic: it is a cluster IP"))
                && tree.contains("goes to no backend"),
            "{tree}"
        );

        plane.admin.call("PUT", &path("shop", &chained), &slice(&[A])).ok();
        wait_for("the fix to work", || fetch(&web) == A);
        assert_eq!(findings(&plane, "admin", "shop", "ignored-backend"), [Value::Null; 0]);
    });
}

#[test]
fn another_namespaces_cluster_ip_stands_while_its_service_does_and_is_never_named_or_denied() {
    let plane = ControlPlane::start(Options::default());
    let (taken, config) = ("10.96.0.77", "rules: {ignored-backend: deny}");
    let secret = service().of("secret").with(&format!("spec: {{clusterIP: {taken}}}"));
    plane.namespace("shop", "", &[service(), slice(&[taken])]);
    plane.namespace("other", "", &[]);
    let webhook = Webhook::spawn(patient(), plane.folder.path(), &plane.kubeconfig("admin"), config, SOON).ready();
    let is_broken = || webhook.admin.metric("sliceguard_broken_services", &["rule=\"ignored-backend\""]) > 0.0;
    // Its slice has been judged by the time that this one is reported.
    plane.namespace("zoo", "", &[service()]);
    wait_for("the first look at the cluster", || !events(&plane, "zoo").is_empty());

    plane.admin.create("other", &secret).ok();
    wait_for("the gauge", is_broken);
    let answer = webhook.review("writer", "shop", None, Some(&slice(&[taken]).with("metadata: {name: web-2}")));
    let said = [answer["warnings"].to_string(), findings(&plane, "admin", "shop", "ignored-backend")[0].to_string()];
    assert!(
        answer["allowed"] == true && said.iter().all(|it| it.contains("another namespace") && !it.contains("secret")),
        "{said:?}"
    );
    plane.namespace("new", "", &[service()]);
    let checked =
        plane.shell("admin", "sliceguard check - --cluster -n new").feed(slice(&[taken]).to_string()).exits(1);
    assert!(checked.stdout.contains("a Service in another namespace"), "{checked:?}");
    plane.grant("tenant", "shop", "[{apiGroups: ['*'], resources: ['*'], verbs: ['*']}]");
    let unseen = plane.shell("tenant", "sliceguard audit -n shop -o json").run().json()["unchecked"].to_string();
    assert!(unseen.contains("services may not be listed in other namespaces"), "{unseen}");

    plane.admin.delete("other", &secret).ok();
    wait_for("the finding to end", || !is_broken());
}

#[test]
fn after_migrate_a_failover_of_the_endpoints_is_critical_and_one_of_the_slice_is_not() {
    let plane = ControlPlane::start(Options::default());
    for namespace in ["runbook", "slice"] {
        mirrored(&plane, namespace, &["web"], &[A]);
    }
    plane.shell("admin", "sliceguard migrate -A --apply").ok();
    let _webhook = Webhook::start(binary(), &plane, "", SOON);
    let own = plane.admin.list("EndpointSlice", "slice").remove(0);
    plane.admin.patch("slice", &own, &format!("endpoints: [{{addresses: [{B}]}}]")).ok();
    plane.admin.call("PATCH", &path("runbook", &endpoints(&[])), &endpoints(&[B])).ok();
    for (namespace, severity) in [("runbook", "critical"), ("slice", "warning")] {
        assert_eq!(findings(&plane, "admin", namespace, "endpoints-ignored")[0]["severity"], severity);
    }
    wait_for("the Event", || events(&plane, "runbook").iter().any(|it| it["reason"] == "EndpointsIgnored"));
}

#[test]
fn commands_keep_endpoints_for_an_ingress_controller_that_may_read_them() {
    let plane = ControlPlane::start(Options::default());
    for class in ["traefik", "nginx"] {
        mirrored(&plane, class, &["web"], &[A]);
        plane.shell("admin", &format!("kubectl -n {class} create ingress front --class {class} --rule /=web:80")).ok();
    }
    let migrate =
        |rest: &str| plane.shell("admin", &format!("sliceguard migrate --delete-endpoints --apply {rest}")).run();
    assert!(migrate("-A").exits(1).stdout.contains("make sure that Traefik is 3.1 or later"));
    assert_eq!(["traefik", "nginx"].map(|it| plane.admin.read(it, &endpoints(&[])).is_some()), [true, false]);
    migrate("-n traefik --ignore-possible-readers").exits(0);
}

#[test]
fn terraforms_and_pulumis_users_are_sent_to_their_source() {
    let plane = ControlPlane::start(Options::default());
    for (manager, tool) in [("HashiCorp", "Terraform"), ("pulumi-kubernetes-4f1d", "Pulumi")] {
        let namespace = tool.to_lowercase();
        plane.namespace(&namespace, "", &[service()]);
        plane
            .admin
            .call("POST", &format!("{}?fieldManager={manager}", collection("Endpoints", &namespace)), &endpoints(&[A]))
            .ok();
        let plan = plane.shell("admin", &format!("sliceguard migrate -n {namespace}")).run().stdout;
        assert!(plan.contains(&format!("{tool} tracks the Endpoints, so change its manifest")), "{plan}");
    }
}
