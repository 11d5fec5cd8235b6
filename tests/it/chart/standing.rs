//! A Service that a writer breaks while ignoring the warning, from the chart's replicas to an alert in Prometheus.

use lab::objects::*;
use lab::{Options, Prometheus, isolated, wait_for, wait_for_some};
use serde_json::{Value, json};

use super::Site;
use crate::support::{A, binary, write_chart};

#[test]
fn two_replicas_give_one_event_and_one_alert_until_the_service_is_mended() {
    isolated(|| {
        let site = Site::start("helm-4", Options::default(), binary());
        let (plane, writer) = (&site.plane, site.plane.client("writer"));
        site.sh("kubectl -n probe annotate service web sliceguard.io/allow=no-backends");
        site.sh("kubectl -n kube-system create deployment kube-dns --image kubedns");
        site.helm("install sliceguard $CHART -n sliceguard --wait");
        site.wait_until_guarded();
        let prometheus = prometheus(&site);
        the_role_allows_finding_kube_dns(&site);

        // These come first, so what they raised would show before the broken Service does.
        a_migration_and_an_upgrade(&site);
        plane.namespace("shop", "", &[pod(), selector_service()]);
        plane.wait_until_serving("shop", "web", &["controller 192.0.2.1"]);
        plane.settle("shop");
        assert_eq!(
            writer.patch("shop", &service(), "spec: {selector: {app: wbe}}").ok().rules(),
            ["selector-without-pods"]
        );

        let gauges = || prometheus.query("sliceguard_standing_findings{severity!='info'} > 0");
        wait_for("both replicas' gauges", || {
            gauges().iter().filter(|(labels, _)| labels["namespace"] == "shop").count() == 2
        });
        // On a starved machine one slow review makes the alerts about latency pending.
        let alerts = || {
            let is_standing = |alert: &Value| alert["labels"]["alertname"].to_string().contains("SliceguardService");
            let alerts = prometheus.alerts().into_iter();
            alerts.filter(|alert| alert["state"] == "firing" || is_standing(alert)).collect::<Vec<_>>()
        };
        let alert = wait_for_some("the alert", || alerts().into_iter().find(|alert| alert["state"] == "firing"));
        let labels = json!({"alertname": "SliceguardServiceBroken", "namespace": "shop", "service": "web", "rule": "selector-without-pods", "severity": "critical"});
        assert_eq!(alert["labels"], labels);
        assert!(alert["annotations"]["description"].as_str().unwrap().starts_with("Service shop/web breaks"));
        assert_eq!((alerts().len(), gauges().len()), (1, 2), "{:#?}", gauges());

        wait_for("the Event", || {
            site.sh("kubectl -n shop describe service web").stdout.contains("[selector-without-pods]")
        });
        let events = plane.admin.get("/apis/events.k8s.io/v1/events").ok().body;
        let ours: Vec<_> =
            events["items"].items().iter().filter(|event| event["reportingController"] == "sliceguard").collect();
        assert_eq!(ours.len(), 1, "{ours:#?}");
        assert!(site.pods().iter().any(|pod| ours[0]["reportingInstance"] == **pod), "{ours:#?}");

        writer.patch("shop", &service(), "spec: {selector: {app: web}}").ok();
        wait_for("the gauges and the alert to clear", || gauges().is_empty() && alerts().is_empty());
        assert_eq!(prometheus.query("up == 1").len(), 2);
    });
}

/// Scrapes as the operator would for the chart's ServiceMonitor, and has the chart's alerts.
fn prometheus(site: &Site) -> Prometheus {
    let render = |file: &str| {
        let values = "--set monitoring.alerts.enabled=true,monitoring.serviceMonitor.enabled=true";
        let arguments =
            format!("template sliceguard $CHART -n sliceguard --kube-version 1.30.0 {values} -s templates/{file}");
        yaml(&site.helm(&arguments).stdout)["spec"].take()
    };
    let (endpoint, mut rules) = (render("service-monitor.yaml")["endpoints"][0].take(), render("alerts.yaml"));
    // promtool tests how long it waits.
    let mut alerts = rules["groups"][0]["rules"].as_array_mut().unwrap().iter_mut();
    alerts.find(|rule| rule["alert"] == "SliceguardServiceBroken").unwrap()["for"] = "2s".into();
    let copy = |source: &str, label: &str| json!({"source_labels": [format!("__meta_kubernetes_{source}")], "target_label": label});
    let scrape = json!({
        "job_name": "monitor", "metrics_path": endpoint["path"], "honor_labels": endpoint["honorLabels"],
        "kubernetes_sd_configs": [{"role": "endpoints", "kubeconfig_file": site.plane.kubeconfig("admin"), "namespaces": {"names": ["sliceguard"]}}],
        "relabel_configs": [
            {"action": "keep", "source_labels": ["__meta_kubernetes_endpoint_port_name"], "regex": endpoint["port"]},
            copy("service_name", "job"), copy("service_name", "service"), copy("namespace", "namespace"), copy("pod_name", "pod"),
        ],
    });
    Prometheus::start(&json!([scrape]), &[rules])
}

fn the_role_allows_finding_kube_dns(site: &Site) {
    let objects =
        [service().with("spec: {clusterIP: None}"), slice(&[A]), endpoints(&[A]).labelled(SKIP_MIRROR, "true")];
    site.plane.namespace("headless", "", &objects);
    wait_for("the warning", || {
        site.sh("kubectl -n headless delete endpoints web --dry-run=server").stderr.contains("[endpoints-still-read]")
    });
}

fn a_migration_and_an_upgrade(site: &Site) {
    write_chart(&site.plane, "v1", &[service(), endpoints(&[A])]);
    write_chart(&site.plane, "v2", &[service(), slice(&[A])]);
    site.helm("install app ./v1 -n upgraded --create-namespace");
    site.plane.namespace("migrated", "", &[service()]);
    site.plane.folder.write("endpoints.json", endpoints(&[A]).to_string());
    site.sh("kubectl -n migrated create -f endpoints.json");
    for namespace in ["upgraded", "migrated"] {
        site.plane.wait_until_serving(namespace, "web", &["mirror 192.0.2.10"]);
    }
    site.helm("upgrade app ./v2 -n upgraded");
    site.sh("sliceguard migrate -n migrated --apply");
    site.plane.wait_until_serving("upgraded", "web", &["staff 192.0.2.10"]);
    site.plane.wait_until_serving("migrated", "web", &["sliceguard.io 192.0.2.10"]);
}
