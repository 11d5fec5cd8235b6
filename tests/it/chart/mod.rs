//! The chart, installed by real Helm into a network of the test's own, and reached through its Service by kube-proxy.

mod doctor;
mod install;
mod lifecycle;
mod mutation;
mod outages;
mod readme;
mod releases;
mod standing;
mod upgrade;
mod workloads;

use std::path::Path;
use std::process::Command;

use lab::objects::*;
use lab::{Client, ControlPlane, Kubelet, Options, Output, Run, wait_for};
use serde_json::{Value, json};

use crate::support::{A, binary};

pub struct Site {
    pub kubelet: Kubelet,
    pub plane: ControlPlane,
    helm: &'static str,
}

impl Site {
    pub fn install(helm: &'static str, options: Options, values: &str) -> Self {
        let site = Self::start(helm, options, binary());
        site.helm(&format!("install sliceguard $CHART -n sliceguard --wait --set shutdownDelay=3s {values}"));
        site.wait_until_guarded();
        site
    }

    /// A cluster with an empty namespace to install in, whose pods will run `program`.
    fn start(helm: &'static str, options: Options, program: &Path) -> Self {
        let site = Self::without_namespace(helm, options, program);
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let namespace = json!({"kind": "Namespace", "metadata": {"name": "sliceguard", "labels": labels}});
        site.plane.admin.create("", &namespace).ok();
        site
    }

    fn without_namespace(helm: &'static str, options: Options, program: &Path) -> Self {
        let plane = ControlPlane::start(Options { networked: true, ..options });
        plane.namespace("probe", "", &[service()]);
        Self { kubelet: Kubelet::start(&plane, program, "sliceguard"), plane, helm }
    }

    #[track_caller]
    pub fn helm(&self, arguments: &str) -> Output {
        self.helm_command(arguments).ok()
    }

    fn helm_command(&self, arguments: &str) -> Command {
        let mut command = self.plane.shell("writer", &format!("\"$HELM\" {arguments}").replace("$CHART", "\"$CHART\""));
        command.env("HELM", lab::tool(self.helm, "helm")).env("CHART", lab::repository().join("charts/sliceguard"));
        command
    }

    #[track_caller]
    pub fn sh(&self, line: &str) -> Output {
        self.plane.shell("writer", line).ok()
    }

    pub fn wait_until_guarded(&self) {
        wait_for("the webhook to answer through its Service", || probe(&self.plane.client("writer")) == "warned");
    }

    /// The replicas' names.
    fn pods(&self) -> Vec<String> {
        let pods = self.plane.admin.list("Pod", "sliceguard");
        pods.iter().filter(|pod| pod.name() != "sliceguard-doctor").map(|pod| pod.name().to_owned()).collect()
    }

    fn wait_until_replaced(&self, old: &[String]) {
        self.sh("kubectl -n sliceguard rollout status deployment/sliceguard --timeout=90s");
        wait_for("the old pods to go", || self.pods().iter().all(|pod| !old.contains(pod)));
    }

    fn secret(&self) -> Value {
        self.plane.admin.get("/api/v1/namespaces/sliceguard/secrets/sliceguard-tls").ok().body["data"].take()
    }

    fn is_trusted(&self) -> bool {
        let configuration = self.plane.admin.list("ValidatingWebhookConfiguration", "").remove(0);
        let bundle = self.secret()["ca.crt"].take();
        bundle.is_string()
            && configuration["webhooks"].items().iter().all(|webhook| webhook["clientConfig"]["caBundle"] == bundle)
    }
}

/// `warned`, `silent`, or the error.
fn probe(writer: &Client) -> String {
    let reply = writer.call("POST", &format!("{}?dryRun=All", collection("Endpoints", "probe")), &endpoints(&[A]));
    match reply.rules()[..] {
        _ if reply.status != 201 => reply.message().into(),
        ["endpoints-deprecated"] => "warned".into(),
        _ => "silent".into(),
    }
}

/// The shell blocks under a heading of a page of the docs, up to the next section.
fn documented(page: &str, heading: &str) -> Vec<String> {
    let text = std::fs::read_to_string(lab::repository().join("docs").join(page)).unwrap();
    let section = text.split(&format!("# {heading}\n")).nth(1).unwrap().split("\n## ").next().unwrap();
    section.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap().into()).collect()
}
