//! A cluster goes off v1 Endpoints, with the chart enforcing and kube-proxy carrying real requests, and a Prometheus
//! that finds its targets and its Alertmanagers in Endpoints.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use lab::objects::*;
use lab::{Backend, Options, Output, Prometheus, Run, Traffic, fetch, isolated, wait_for};
use serde_json::{Value, json};

use crate::chart::Site;
use crate::readers::monitor_app;
use crate::support::set;

const STALE: &str = "192.0.2.1";
const MOVED: &str = "192.0.2.10";
const DB: &str = "192.0.2.11";
const PG: &str = "192.0.2.12";
const API: &str = "192.0.2.13";
/// Two Alertmanagers: one outside the cluster, behind hand-written Endpoints, and one in a pod.
const PAGER: &str = "192.0.2.14";
const ALERTS: &str = "192.0.2.15";

fn sliceguard(site: &Site, arguments: &str) -> Output {
    site.plane.shell("writer", &format!("sliceguard {arguments}")).run()
}

fn cluster_ip(site: &Site, name: &str) -> String {
    site.plane.admin.read("shop", &service().of(name)).unwrap()["spec"]["clusterIP"].as_str().unwrap().into()
}

fn answers(site: &Site, name: &str) -> Vec<String> {
    let ip = cluster_ip(site, name);
    (0..60).map(|_| fetch(&ip)).collect::<BTreeSet<_>>().into_iter().collect()
}

fn blockers<'a>(readiness: &'a Value, controller: &str) -> Vec<&'a str> {
    set(readiness[controller]["blockers"].items().iter().map(|blocker| &blocker["name"]))
}

fn pod_at(name: &str, ip: &str) -> Value {
    pod().of(name).with(&format!("status: {{podIP: {ip}, podIPs: [{{ip: {ip}}}]}}"))
}

/// Gives the operator's Prometheus object these Alertmanagers.
fn send_alerts_to(site: &Site, services: &[&str]) {
    let alertmanagers: Value = services.iter().map(|name| json!({"name": name, "port": "http"})).collect();
    let object = json!({"apiVersion": "monitoring.coreos.com/v1", "kind": "Prometheus", "metadata": {"name": "main"},
                        "spec": {"serviceMonitorSelector": {}, "alerting": {"alertmanagers": alertmanagers}}});
    site.plane.shell("admin", "kubectl -n shop apply -f -").feed(object.to_string()).exits(0);
}

/// A real Prometheus, and a watch on its target `db` and its Alertmanager `pager`.
fn start_monitoring(site: &Site) -> (Arc<Prometheus>, Traffic) {
    for object in [service().of("pager"), selector_service().of("alerts"), pod_at("alerts", ALERTS)] {
        site.plane.admin.create("shop", &object).ok();
    }
    site.plane.shell("writer", "kubectl -n shop apply -f -").feed(endpoints(&[PAGER]).of("pager").to_string()).exits(0);
    monitor_app(&site.plane, "db");
    site.plane.define("monitoring.coreos.com/v1", "Prometheus", "shop");
    send_alerts_to(site, &["pager", "alerts"]);
    let prometheus = Arc::new(Prometheus::discovering(&site.plane, "endpoints", "shop", &["pager", "alerts"]));
    wait_for("the targets", || has_target(&prometheus, DB) && has_target(&prometheus, API));
    wait_for("the Alertmanagers", || alerts_reach(&prometheus, PAGER) && alerts_reach(&prometheus, ALERTS));
    let watched = Arc::clone(&prometheus);
    let watch = Traffic::start(move || {
        std::thread::sleep(Duration::from_millis(50));
        format!("target: {}, Alertmanager: {}", has_target(&watched, DB), alerts_reach(&watched, PAGER))
    });
    (prometheus, watch)
}

fn has_target(prometheus: &Prometheus, ip: &str) -> bool {
    prometheus.discovered().contains(&format!("{ip}:8080"))
}

fn alerts_reach(prometheus: &Prometheus, ip: &str) -> bool {
    prometheus.has_alertmanager(&format!("{ip}:8080"))
}

#[test]
fn from_a_broken_cluster_to_one_with_both_controllers_off() {
    isolated(|| {
        let policy = lab::repository().join("examples/audit-policy.yaml");
        let api_server_flags =
            vec![format!("--audit-policy-file={}", policy.display()), "--audit-log-path=audit.log".into()];
        let mut site =
            Site::install("helm-4", Options { api_server_flags, ..Options::default() }, "--set failurePolicy=Fail");
        [STALE, MOVED, DB, PG, API].into_iter().for_each(Backend::start);
        site.plane.namespace(
            "shop",
            "",
            &[
                pod(),
                selector_service(),
                pod_at("api", API),
                selector_service().of("api"),
                service().of("db").labelled("app", "db"),
                service().of("pg"),
            ],
        );
        site.plane.shell("writer", "kubectl -n shop apply -f -").feed(endpoints(&[DB]).of("db").to_string()).exits(0);

        let (patroni, lock) =
            (site.plane.client("writer"), endpoints(&[PG]).of("pg").with("metadata: {annotations: {leader: pg-0}}"));
        patroni.call("POST", &format!("{}?fieldManager=Patroni", collection("Endpoints", "shop")), &lock).ok();
        let (renewal, mut renewals) = (format!("{}?fieldManager=Patroni", path("shop", &lock)), 0);
        let patroni = Traffic::start(move || {
            renewals += 1;
            patroni
                .call("PATCH", &renewal, &json!({"metadata": {"annotations": {"renewTime": renewals.to_string()}}}))
                .status
                .to_string()
        });
        let ingress = site.plane.client("reader");
        let ingress = Traffic::start(move || ingress.get(&collection("Endpoints", "shop")).status.to_string());

        let (prometheus, monitored) = start_monitoring(&site);

        repair_ends_requests_to_the_stale_backend(&site);
        repair_keeps_an_orphan_that_alone_serves_its_node(&site);
        migrate_and_its_rollback_drop_no_request(&site);

        let readiness =
            sliceguard(&site, "readiness --audit-log audit.log --ignore-reader admin -o json").exits(1).json();
        assert_eq!(
            (blockers(&readiness, "mirroringController"), blockers(&readiness, "endpointsController")),
            (vec!["pg"], vec!["alerts", "reader"])
        );
        assert_eq!(readiness["mirroringController"]["blockers"][0]["writers"], json!(["Patroni"]));
        assert!(sliceguard(&site, "readiness").exits(1).stdout.contains("Readers are unknown"));
        assert!(sliceguard(&site, "cleanup -A --apply").exits(1).stdout.contains("Nothing was deleted"));
        assert_eq!((patroni.finish(), ingress.finish()), (vec!["200".into()], vec!["200".into()]));
        sliceguard(&site, "migrate pg -n shop --force --apply").exits(0);
        let now = site.sh("date -u +%FT%T.%NZ").stdout;
        let later = sliceguard(&site, "readiness --since 2999-01-01T00:00:00Z --audit-log audit.log").exits(2);
        assert!(later.stderr.contains("no event after --since"), "{later:?}");
        let readiness =
            format!("readiness --since {} --ignore-reader admin --audit-log <(sleep 1; gzip < audit.log)", now.trim());
        let blocked = sliceguard(&site, &format!("{readiness} -o json")).exits(1).json();
        assert_eq!(blockers(&blocked, "endpointsController"), ["alerts"]);
        // This Prometheus is too old to read slices, so it has to do without the Alertmanager that runs in pods.
        send_alerts_to(&site, &["pager"]);
        let text = sliceguard(&site, &readiness).exits(0).stdout;
        assert_eq!(text.matches("be switched off? yes").count(), 2, "{text}");
        assert!(
            sliceguard(&site, "cleanup -A --apply --ignore-unknown-readers")
                .exits(1)
                .stdout
                .contains("controller is still running")
        );

        site.plane.start_controllers(false);
        send_alerts_to(&site, &["pager", "alerts"]);
        assert!(
            sliceguard(&site, "cleanup -A --apply --ignore-unknown-readers")
                .exits(1)
                .stdout
                .contains("Nothing was deleted")
        );
        assert!(
            site.plane.admin.read("shop", &endpoints(&[]).of("alerts")).is_some() && alerts_reach(&prometheus, ALERTS)
        );
        send_alerts_to(&site, &["pager"]);
        sliceguard(&site, "cleanup -A --apply --ignore-unknown-readers").exits(0);
        let left = site.plane.admin.list("Endpoints", "");
        assert_eq!(set(left.iter().map(|endpoints| &endpoints["metadata"]["name"])), ["db", "pager", "pg"]);
        site.plane.settle("shop");
        assert_eq!(["web", "db", "pg", "api"].map(|name| answers(&site, name)), [[MOVED], [DB], [PG], [API]]);
        site.wait_until_guarded();
        wait_for("Prometheus to notice the cleanup of the Services that it does not need", || {
            !has_target(&prometheus, API) && !alerts_reach(&prometheus, ALERTS)
        });
        assert_eq!(monitored.finish(), ["target: true, Alertmanager: true"]);
    });
}

fn repair_keeps_an_orphan_that_alone_serves_its_node(site: &Site) {
    let on_node = |ip: &str| format!("endpoints: [{{addresses: [{ip}], nodeName: node}}]");
    let orphan = slice(&[]).with(&on_node(STALE)).with("metadata: {name: web-old}").of("local");
    let replacement = slice(&[MOVED]).of("local");
    for object in [
        service().of("local").with("spec: {internalTrafficPolicy: Local}"),
        orphan
            .labelled(MANAGED_BY, "endpointslice-controller.k8s.io")
            .with("metadata: {annotations: {sliceguard.io/allow: reserved-manager}}"),
        replacement.clone(),
    ] {
        site.plane.admin.create("shop", &object).ok();
    }
    wait_for("the orphan's traffic", || answers(site, "local") == [STALE]);
    assert!(sliceguard(site, "repair local -n shop --apply").exits(1).stdout.contains("only orphan local-old serves"));
    site.plane.admin.patch("shop", &replacement, &on_node(MOVED)).ok();
    sliceguard(site, "repair local -n shop --apply").exits(0);
    wait_for("the new backend's traffic", || answers(site, "local") == [MOVED]);
}

fn repair_ends_requests_to_the_stale_backend(site: &Site) {
    site.plane.wait_until_serving("shop", "web", &["controller 192.0.2.1"]);
    wait_for("the Endpoints", || {
        site.plane.admin.read("shop", &endpoints(&[])).is_some_and(|found| found["subsets"].is_array())
    });
    site.sh(r#"kubectl -n shop patch service web -p '{"spec":{"selector":null}}'"#);
    site.plane.client("writer").create("shop", &slice(&[MOVED])).ok();
    site.plane.wait_until_serving("shop", "web", &["controller 192.0.2.1", "mirror 192.0.2.1", "staff 192.0.2.10"]);
    wait_for("traffic to be split", || answers(site, "web") == [STALE, MOVED]);

    let before = slices_of(&site.plane.admin.everything("shop"), "web").count();
    assert!(sliceguard(site, "repair -A").exits(0).stdout.contains("add --apply"));
    assert_eq!(slices_of(&site.plane.admin.everything("shop"), "web").count(), before);
    assert!(
        sliceguard(site, "repair -A --apply --backup repair.yaml").exits(0).stdout.contains("saved in repair.yaml")
    );
    site.plane.wait_until_serving("shop", "web", &["staff 192.0.2.10"]);
    wait_for("the stale backend to get nothing", || answers(site, "web") == [MOVED]);
    let saved = site.plane.shell("admin", "kubectl apply --dry-run=server -o name -f repair.yaml").ok().stdout;
    assert!(
        saved.starts_with("endpointslice.discovery.k8s.io/web-") && saved.ends_with("\nendpoints/web\n"),
        "{saved}"
    );
}

fn migrate_and_its_rollback_drop_no_request(site: &Site) {
    let ip = cluster_ip(site, "db");
    let traffic = Traffic::start(move || fetch(&ip));
    let output = sliceguard(site, "migrate -A --apply").exits(1).stdout;
    assert!(
        output.contains("leader lock, and Patroni writes them") && output.contains("run `sliceguard convert` on it"),
        "{output}"
    );
    assert_eq!(site.plane.serving("shop", "db"), ["sliceguard.io 192.0.2.11"]);
    sliceguard(site, "migrate -n shop --rollback --apply").exits(0);
    assert_eq!(site.plane.serving("shop", "db"), ["mirror 192.0.2.11"]);
    let kept = sliceguard(site, "migrate db -n shop --delete-endpoints --apply").exits(1).stdout;
    assert!(
        kept.contains("the Endpoints stay: ServiceMonitor shop/db") && kept.contains("serviceDiscoveryRole"),
        "{kept}"
    );
    assert_eq!(site.plane.serving("shop", "db"), ["sliceguard.io 192.0.2.11"]);
    assert_eq!(traffic.finish(), [DB]);
    let kept = sliceguard(site, "migrate pager -n shop --delete-endpoints --apply").exits(1).stdout;
    assert!(kept.contains("the Endpoints stay: Prometheus shop/main"), "{kept}");
}
