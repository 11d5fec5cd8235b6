//! `sliceguard serve`, and its registration by loopback URL.

use std::path::Path;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::objects::{self, Object};
use crate::{Client, ControlPlane, Folder, Process, free_port, wait_for};

pub struct Webhook {
    pub process: Process,
    pub port: u16,
    pub https: Client,
    pub admin: Client,
    _folder: Folder,
}

impl Webhook {
    /// `certificates` holds what `certs/generate` writes. Does not wait for readiness.
    pub fn spawn(mut program: Command, certificates: &Path, kubeconfig: &Path, config: &str, flags: &[&str]) -> Self {
        let (folder, port, admin_port) = (Folder::default(), free_port(), free_port());
        program.args([
            "serve",
            "--listen",
            &format!("127.0.0.1:{port}"),
            "--admin-listen",
            &format!("127.0.0.1:{admin_port}"),
        ]);
        program.arg("--tls-cert").arg(certificates.join("tls.crt")).arg("--tls-key").arg(certificates.join("tls.key"));
        program
            .arg("--kubeconfig")
            .arg(kubeconfig)
            .arg("--config")
            .arg(folder.write("config.yaml", config))
            .args(flags);
        let client = |base: String| Client::new(base, &certificates.join("ca.crt"), "");
        Self {
            process: Process::start(&program, folder.join("sliceguard.log")),
            https: client(format!("https://127.0.0.1:{port}")),
            admin: client(format!("http://127.0.0.1:{admin_port}")),
            port,
            _folder: folder,
        }
    }

    pub fn ready(self) -> Self {
        wait_for("sliceguard's /readyz", || self.admin.get("/readyz").status == 200);
        self
    }

    pub fn start(binary: &Path, plane: &ControlPlane, config: &str, flags: &[&str]) -> Self {
        Self::spawn(Command::new(binary), plane.folder.path(), &plane.kubeconfig("admin"), config, flags).ready()
    }

    /// The `response` to a review of a write by `user`.
    #[track_caller]
    pub fn review(&self, user: &str, namespace: &str, old: Option<&Value>, new: Option<&Value>) -> Value {
        self.https.call("POST", "/validate", &Self::body(user, namespace, old, new)).ok().body["response"].take()
    }

    pub fn body(user: &str, namespace: &str, old: Option<&Value>, new: Option<&Value>) -> Value {
        let object = new.or(old).unwrap();
        let operation = if old.is_none() {
            "CREATE"
        } else if new.is_none() {
            "DELETE"
        } else {
            "UPDATE"
        };
        let group = object["apiVersion"].as_str().and_then(|it| it.split_once('/')).map_or("", |(group, _)| group);
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
            "uid": "705ab4f5-6393-11e8-b7cc-42010a800002", "kind": {"group": group, "version": "v1", "kind": object["kind"]},
            "namespace": namespace, "name": object.name(), "operation": operation, "object": new, "oldObject": old,
            "userInfo": {"username": user, "groups": ["system:authenticated"]}, "dryRun": false,
        }})
    }
}

impl ControlPlane {
    /// Sends to the webhook on `port` every write but `admin`'s, the controllers' too, in the namespaces labelled for `name`.
    pub fn register(&self, name: &str, port: u16) {
        let ca = BASE64_STANDARD.encode(std::fs::read(self.folder.join("ca.crt")).unwrap());
        let rule = |group: &str, resources: &[&str]| json!({"apiGroups": [group], "apiVersions": ["v1"], "resources": resources, "operations": ["*"]});
        let neighbours = json!({"apiGroups": ["apps", "networking.k8s.io", "monitoring.coreos.com"], "apiVersions": ["v1"],
                                "resources": ["deployments", "ingresses", "servicemonitors"], "operations": ["CREATE", "UPDATE"]});
        let routes = json!({"apiGroups": ["traefik.io", "gateway.networking.k8s.io"], "apiVersions": ["*"],
                            "resources": ["ingressroutes", "httproutes", "referencegrants"], "operations": ["*"]});
        let hook = format!("{name}.sliceguard.io");
        let configuration = json!({"kind": "ValidatingWebhookConfiguration", "metadata": {"name": name}, "webhooks": [{
            "name": hook, "admissionReviewVersions": ["v1"], "sideEffects": "None", "failurePolicy": "Fail", "timeoutSeconds": 10,
            "clientConfig": {"url": format!("https://127.0.0.1:{port}/validate"), "caBundle": ca},
            "namespaceSelector": {"matchLabels": {"webhook": name}},
            "matchConditions": [{"name": "not-admin", "expression": "request.userInfo.username != 'admin'"}],
            "rules": [rule("", &["services", "endpoints"]), rule("discovery.k8s.io", &["endpointslices"]), neighbours, routes],
        }]});
        self.admin.create("", &configuration).ok();
        let probe = format!("probe-{name}");
        self.namespace(&probe, name, &[]);
        wait_for("the API server to call the webhook", || {
            self.client("writer")
                .call("POST", &format!("{}?dryRun=All", objects::collection("Service", &probe)), &objects::service())
                .ok();
            self.admin.metric("apiserver_admission_webhook_request_total", &[&format!("name=\"{hook}\"")]) > 0.0
        });
    }
}
