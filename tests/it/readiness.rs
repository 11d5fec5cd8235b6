//! `readiness`. Its blockers on an old API server are in `migrate`, and its readers from a real log in `journey`.

use std::sync::mpsc;

use lab::objects::*;
use lab::{ControlPlane, Fate, Options, Proxy, Run, wait_for};
use serde_json::{Value, json};

use crate::support::{A, idle_webhook, set};

fn names<'a>(readiness: &'a Value, controller: &str) -> Vec<&'a str> {
    set(readiness[controller]["blockers"].items().iter().map(|blocker| &blocker["name"]))
}

#[test]
fn it_lists_in_bulk_and_says_what_its_answer_rests_on() {
    let plane = ControlPlane::start(Options::default());
    let headless = |name: &str| service().of(name).with("spec: {clusterIP: None, ports: null}");
    let mirrored = (0..20).flat_map(|number| [service(), endpoints(&[A])].map(|it| it.of(&format!("web{number}"))));
    plane.namespace("shop", "", &mirrored.chain([service().of("db"), headless("db-config")]).collect::<Vec<_>>());
    // Patroni's, between two leaders.
    for name in ["db", "db-config"] {
        let path = collection("Endpoints", "shop") + "?fieldManager=Patroni";
        plane
            .admin
            .call("POST", &path, &endpoints(&[]).of(name).with("{subsets: null, metadata: {annotations: {ttl: '30'}}}"))
            .ok();
    }

    let (sender, requests) = mpsc::channel();
    let proxy = Proxy::start(&plane, "admin", move |request| {
        sender.send(request.to_owned()).unwrap();
        Fate::Forward
    });
    let mut command = plane.shell("admin", "sliceguard readiness -o json");
    let readiness = command.env("KUBECONFIG", &proxy.kubeconfig).run().exits(1).json();
    let blocked = names(&readiness, "mirroringController");
    assert!(blocked.len() == 21 && blocked.contains(&"db") && !blocked.contains(&"db-config"), "{blocked:?}");
    assert_eq!(requests.try_iter().find(|request| request.contains("/shop/")), None);
    assert_eq!(readiness["apiServers"], 1);

    for name in ["apiserver-b", "apiserver-c"] {
        let lease = json!({"metadata": {"name": name}, "spec": {"leaseDurationSeconds": 3600, "renewTime": "2999-01-01T00:00:00.000000Z"}});
        let lease = lease.labelled("apiserver.kubernetes.io/identity", "kube-apiserver");
        plane.admin.call("POST", "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases", &lease).ok();
    }
    let with_export = |methods: &str| {
        let entry = |method: &str| {
            let payload = json!({"methodName": format!("io.k8s.core.v1.endpoints.{method}"), "resourceName": "core/v1/endpoints",
                                 "authenticationInfo": {"principalEmail": "system:apiserver"}});
            json!({"protoPayload": payload, "timestamp": "2026-01-02T00:00:00Z"})
        };
        let export: Value = methods.split(' ').map(entry).collect();
        plane
            .shell("admin", "sliceguard readiness --ignore-unknown-readers --audit-log -")
            .feed(format!("{export:#}"))
            .exits(1)
            .stdout
    };
    for (method, expected) in [
        ("list watch", "yes, if these are the logs of all 3 API servers"),
        ("list", "records no watch of Endpoints"),
        ("list", "this log shows none, but it is incomplete"),
        ("watch", "watches of Endpoints, but no get or list"),
        ("watch", "yes, if nothing reads them that this incomplete log leaves out"),
        ("update", "yes, if nothing reads them"),
        ("update", "On GKE, turn on Data Access"),
    ] {
        let report = with_export(method);
        assert!(report.contains(expected), "{report}");
    }
}

const MONITORS: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: servicemonitors.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: ServiceMonitor, plural: servicemonitors}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}";

#[test]
fn a_service_monitor_blocks_until_it_reads_slices() {
    let plane = ControlPlane::start(Options { version: "1.34".into(), ..Options::default() });
    let objects = [
        selector_service().labelled("scrape", "yes"),
        selector_service().of("hook"),
        service().of("db").labelled("scrape", "yes"),
        endpoints(&[A]).of("db").labelled(SKIP_MIRROR, "true"),
    ];
    plane.namespace("shop", "", &objects);
    // This API server finds a webhook through slices.
    plane.admin.create("", &idle_webhook("ValidatingWebhookConfiguration", "shop", "hook")).ok();
    plane.shell("admin", "kubectl create -f -").feed(MONITORS).exits(0);
    let monitors = "/apis/monitoring.coreos.com/v1/namespaces/shop/servicemonitors";
    let monitor = yaml(
        "{apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, metadata: {name: metrics},
          spec: {selector: {matchLabels: {scrape: 'yes'}}, endpoints: [{port: http}]}}",
    );
    wait_for("the CRD", || plane.admin.call("POST", monitors, &monitor).status == 201);
    plane.settle("shop");

    let run = |line: &str| plane.shell("admin", &format!("sliceguard {line}")).run();
    let readiness = run("readiness --ignore-unknown-readers -o json").exits(1).json();
    assert_eq!(names(&readiness, "endpointsController"), ["web"]);
    assert_eq!(readiness["endpointsController"]["blockers"][0]["reason"], "known-reader");
    assert!(readiness["notes"].to_string().contains("Keep Endpoints shop/db: ServiceMonitor shop/metrics"));
    let refusal = run("cleanup -A --apply").exits(1).stdout;
    assert!(
        refusal.contains("ServiceMonitor shop/metrics reads only Endpoints; set spec.serviceDiscoveryRole"),
        "{refusal}"
    );

    plane
        .admin
        .call("PATCH", &format!("{monitors}/metrics"), &yaml("spec: {serviceDiscoveryRole: EndpointSlice}"))
        .ok();
    run("readiness --ignore-unknown-readers").exits(0);
    let list = json!({"auditID": "a", "stage": "ResponseComplete", "verb": "list", "user": {"username": "system:apiserver"},
                      "objectRef": {"resource": "endpoints"}});
    let whole = format!("{list}\n{}\n", list.clone().with("{auditID: b, verb: watch}"));
    plane.shell("admin", "sliceguard readiness --audit-log -").feed(&whole).exits(0);
    for (log, flag) in [(String::new(), ""), (list.to_string(), "--audit-log -"), (whole + "{\"cut", "--audit-log -")] {
        for command in ["readiness", "cleanup -A --apply"] {
            let said = plane.shell("admin", &format!("sliceguard {command} {flag}")).feed(&log).exits(1).stdout;
            assert!(said.contains("Endpoints controller be switched off? not known"), "{said}");
        }
    }
    assert!(plane.admin.read("shop", &endpoints(&[])).is_some());

    // What only may stand in the way is named.
    plane.namespace("ci", "", &[service(), endpoints(&[]).with("subsets: null")]);
    let get = json!({"auditID": "a", "stage": "ResponseComplete", "verb": "get", "user": {"username": "runner"},
                     "objectRef": {"resource": "endpoints", "namespace": "ci", "name": "job-1"}});
    let report = plane
        .shell("admin", "sliceguard readiness --ignore-unknown-readers --audit-log -")
        .feed(get.to_string())
        .exits(0)
        .stdout;
    assert!(
        report.contains("Endpoints ci/web are empty now") && report.contains("runner read Endpoints ci/job-1"),
        "{report}"
    );
}
