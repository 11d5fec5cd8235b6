//! The chart's entry for workloads, routes and monitors, and the role that lets the replicas see them.

use lab::objects::*;
use lab::{Options, isolated, wait_for};
use serde_json::json;

use super::{Site, documented, probe};
use crate::support::binary;

/// The custom kinds that the webhook watches, and whether their writes are sent to it.
const CUSTOM_KINDS: [(&str, &str, bool); 15] = [
    ("argoproj.io/v1alpha1", "Rollout", true),
    ("gateway.networking.k8s.io/v1", "HTTPRoute", true),
    ("gateway.networking.k8s.io/v1", "GRPCRoute", true),
    ("gateway.networking.k8s.io/v1alpha2", "TLSRoute", true),
    ("gateway.networking.k8s.io/v1alpha2", "TCPRoute", true),
    ("gateway.networking.k8s.io/v1alpha2", "UDPRoute", true),
    ("traefik.io/v1alpha1", "IngressRoute", true),
    ("traefik.containo.us/v1alpha1", "IngressRouteTCP", true),
    ("networking.istio.io/v1beta1", "VirtualService", true),
    ("route.openshift.io/v1", "Route", true),
    ("monitoring.coreos.com/v1", "ServiceMonitor", true),
    ("azmonitoring.coreos.com/v1", "ServiceMonitor", true),
    ("operator.victoriametrics.com/v1beta1", "VMServiceScrape", true),
    ("monitoring.coreos.com/v1", "Prometheus", false),
    ("monitoring.coreos.com/v1alpha1", "PrometheusAgent", false),
];

#[test]
fn their_writes_are_warned_about_and_never_refused() {
    isolated(|| {
        let site = Site::start("helm-4", Options::default(), binary());
        let (plane, writer) = (&site.plane, site.plane.client("writer"));
        let collections = CUSTOM_KINDS.map(|(api_version, kind, _)| plane.define(api_version, kind, "shop"));
        let service = selector_service().labelled("app", "web").with("spec: {ports: [{port: 80, targetPort: http}]}");
        plane.namespace("shop", "", &[deployment(), service.clone()]);
        for object in [deployment(), service] {
            plane.admin.create("kube-system", &object).ok();
        }
        site.helm(
            "install sliceguard $CHART -n sliceguard --wait --set replicaCount=1,failurePolicy=Fail \
             --set config.rules.unknown-target-port=deny,config.rules.broken-reference=deny",
        );
        site.wait_until_guarded();
        assert!(site.is_trusted());
        assert_eq!(site.sh("sliceguard doctor -n shop -o json").json()["unseenKinds"], json!([]));

        let rename = |namespace: &str| {
            let renamed = yaml(&deployment().to_string().replace("\"http\"", "\"www\""));
            writer.call("PATCH", &format!("{}?dryRun=All", path(namespace, &renamed)), &renamed).ok().rules().join(" ")
        };
        wait_for("the Deployment's warning", || rename("shop") == "unknown-target-port");
        assert_eq!(rename("kube-system"), "");

        let spec = yaml(
            "{rules: [{backendRefs: [{name: web, port: 81}]}], selector: {matchLabels: {app: web}}, endpoints: [{port: www}], \
             routes: [{services: [{name: web, port: 81}]}], to: {name: web}, port: {targetPort: www}, \
             http: [{route: [{destination: {host: web, port: {number: 81}}}]}]}",
        );
        let sent =
            CUSTOM_KINDS.iter().zip(&collections).filter(|((_, kind, is_sent), _)| *is_sent && *kind != "Rollout");
        for ((api_version, kind, _), collection) in sent {
            let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "front"}});
            object["spec"] = spec.clone();
            assert_eq!(writer.call("POST", collection, &object).ok().rules(), ["broken-reference"], "{kind}");
        }
        let ingress = "kubectl -n shop create ingress front --rule /=web:81";
        assert!(site.sh(ingress).stderr.contains("[broken-reference]"));

        let [off, on] = <[_; 2]>::try_from(documented("install.md", "Switch it off in an emergency")).unwrap();
        let notes = site.helm("get notes sliceguard -n sliceguard").stdout;
        assert!(notes.contains(off.trim()) && notes.contains(on.trim()), "{notes}");
        site.sh(&off);
        wait_for("the switch", || rename("shop").is_empty() && probe(&writer) == "silent");
        site.sh(&on);
        wait_for("its undo", || rename("shop") == "unknown-target-port");

        site.kubelet.set_down(true);
        wait_for("other writes to be refused", || probe(&writer).contains("failed calling webhook"));
        assert_eq!(rename("shop"), "");
    });
}
