//! The real Traefik, as the controller of Ingresses, IngressRoutes and the routes of the Gateway `default/traefik`.

use std::process::Command;

use serde_json::json;

use crate::{Client, ControlPlane, Process, free_port, tool, wait_for};

/// It waits until it can list every one of these.
const KINDS: [(&str, &str); 3] = [
    (
        "traefik.io/v1alpha1",
        "IngressRoute IngressRouteTCP IngressRouteUDP Middleware MiddlewareTCP ServersTransport ServersTransportTCP TLSOption TLSStore TraefikService",
    ),
    ("gateway.networking.k8s.io/v1", "GatewayClass Gateway HTTPRoute GRPCRoute TLSRoute BackendTLSPolicy"),
    ("gateway.networking.k8s.io/v1beta1", "ReferenceGrant"),
];

pub struct Traefik {
    front: Client,
    _process: Process,
}

impl Traefik {
    /// It dials the addresses in slices, so it runs only inside [`crate::isolated`]. Its IngressClass is `edge`.
    pub fn start(plane: &ControlPlane) -> Self {
        assert!(crate::network::is_isolated());
        let port = free_port();
        Self::install(plane, port);
        let address = format!("127.0.0.1:{port}");
        let mut command = Command::new(tool("traefik", "traefik"));
        command.env("KUBECONFIG", plane.kubeconfig("admin")).env("KUBERNETES_SERVICE_HOST", "");
        command.arg(format!("--entryPoints.web.address={address}")).args([
            "--global.checkNewVersion=false",
            "--providers.providersThrottleDuration=100ms",
            "--providers.kubernetesIngress.throttleDuration=200ms",
            "--providers.kubernetesIngress.allowExternalNameServices=true",
            "--providers.kubernetesCRD.throttleDuration=200ms",
            "--providers.kubernetesCRD.allowExternalNameServices=true",
            "--providers.kubernetesCRD.allowCrossNamespace=true",
            "--providers.kubernetesGateway.throttleDuration=200ms",
        ]);
        let process = Process::start(&command, plane.folder.join("traefik.log"));
        let traefik = Self { front: Client::plain(format!("http://{address}")), _process: process };
        wait_for("Traefik", || traefik.status("/") == 404);
        traefik
    }

    fn install(plane: &ControlPlane, port: u16) {
        for (api_version, kinds) in KINDS {
            for kind in kinds.split(' ') {
                plane.define(api_version, kind, if kind == "GatewayClass" { "" } else { "default" });
            }
        }
        let listener =
            json!({"name": "web", "port": port, "protocol": "HTTP", "allowedRoutes": {"namespaces": {"from": "All"}}});
        for (namespace, api_version, kind, name, spec) in [
            (
                "",
                "networking.k8s.io/v1",
                "IngressClass",
                "edge",
                json!({"controller": "traefik.io/ingress-controller"}),
            ),
            ("", KINDS[1].0, "GatewayClass", "traefik", json!({"controllerName": "traefik.io/gateway-controller"})),
            (
                "default",
                KINDS[1].0,
                "Gateway",
                "traefik",
                json!({"gatewayClassName": "traefik", "listeners": [listener]}),
            ),
        ] {
            plane
                .admin
                .create(
                    namespace,
                    &json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}),
                )
                .ok();
        }
    }

    /// The status of its answer to a GET.
    pub fn status(&self, path: &str) -> u16 {
        self.front.get(path).status
    }
}
