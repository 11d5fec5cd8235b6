use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use lab::{ControlPlane, Options, Run, Webhook};
use serde_json::{Value, json};

pub const A: &str = "192.0.2.10";
pub const B: &str = "192.0.2.11";

pub fn binary() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_sliceguard"))
}

/// Tests keep out of each other's way in it by namespace.
pub fn plane() -> &'static ControlPlane {
    static SHARED: LazyLock<ControlPlane> = LazyLock::new(|| ControlPlane::start(Options::default()));
    &SHARED
}

/// The program with more time for its live reads, for tests of hundreds of verdicts, which one slow read would fail.
pub fn patient() -> Command {
    let mut program = Command::new(binary());
    program.env("SLICEGUARD_TEST_PATIENT", "1");
    program
}

/// A webhook on the shared control plane, which hears of the namespaces that are labelled for `name`.
pub fn guard(name: &str, config: &str) -> Webhook {
    guard_with(Command::new(binary()), name, config)
}

pub fn guard_with(program: Command, name: &str, config: &str) -> Webhook {
    let webhook = Webhook::spawn(program, plane().folder.path(), &plane().kubeconfig("admin"), config, &[]).ready();
    plane().register(name, webhook.port);
    webhook
}

/// A webhook configuration of this `kind` that names a Service. With no rules it matches no write, so nothing is dialled.
pub fn idle_webhook(kind: &str, namespace: &str, service: &str) -> Value {
    let webhook = json!({"name": "policy.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
                         "clientConfig": {"service": {"namespace": namespace, "name": service, "port": 80}}});
    json!({"kind": kind, "metadata": {"name": "policy"}, "webhooks": [webhook]})
}

/// A chart named `shop`, in this folder of the control plane's.
pub fn write_chart(plane: &ControlPlane, folder: &str, objects: &[Value]) {
    let documents: Vec<_> = objects.iter().map(|object| serde_saphyr::to_string(object).unwrap()).collect();
    plane.folder.write(format!("{folder}/Chart.yaml"), "{apiVersion: v2, name: shop, version: 1.0.0}");
    plane.folder.write(format!("{folder}/templates/all.yaml"), documents.join("---\n"));
}

/// A shell line in which `helm` is this one of the tools.
pub fn with_helm(plane: &ControlPlane, helm: &str, line: &str) -> Command {
    let mut command = plane.shell("writer", &format!("PATH=\"$HELM:$PATH\"; {line}"));
    command.env("HELM", lab::tool(helm, "helm").parent().unwrap());
    command
}

/// The program, with no cluster to find.
pub fn sliceguard() -> Command {
    let mut command = Command::new(binary());
    command.env("KUBECONFIG", "/nonexistent").env_remove("KUBERNETES_SERVICE_HOST").env_remove("CLICOLOR_FORCE");
    command
}

pub fn certificates(folder: &Path) {
    Command::new(lab::repository().join("certs/generate")).arg(folder).ok();
}

/// The strings of a list, sorted and without repeats.
pub fn set<'a>(values: impl IntoIterator<Item = &'a Value>) -> Vec<&'a str> {
    let mut strings: Vec<_> = values.into_iter().map(|value| value.as_str().unwrap()).collect();
    strings.sort_unstable();
    strings.dedup();
    strings
}
