//! `--installed-config`, against what the chart renders.

use lab::objects::*;
use lab::{ControlPlane, Options, Run};

use crate::support::A;

#[test]
fn a_command_uses_the_configuration_of_the_one_installed_webhook() {
    let plane = ControlPlane::start(Options::default());
    let run = |line: &str| {
        plane
            .shell("admin", line)
            .env("HELM", lab::tool("helm-3", "helm"))
            .env("CHART", lab::repository().join("charts/sliceguard"))
            .run()
    };
    let install = |name: &str| {
        let values =
            "--set image.repository=sliceguard,config.controllers.mirroring=false,config.rules.stale-owner=off";
        run(&format!("$HELM install {name} $CHART -n {name} --create-namespace {values}")).exits(0);
    };
    let fails = |flags: &str, error: &str| {
        let stderr = run(&format!("sliceguard audit --installed-config {flags}")).exits(2).stderr;
        assert!(stderr.contains(error), "{stderr}");
    };
    fails("", "no ValidatingWebhookConfiguration");
    install("sliceguard");

    plane.folder.write("web.json", format!("{}\n{}", service(), endpoints(&[A])));
    let is_dead = |flags: &str| run(&format!("sliceguard check web.json {flags}")).stdout.contains("critical[");
    assert!(!is_dead("--cluster") && is_dead("--cluster --installed-config") && is_dead("--installed-config"));
    let rules = run("sliceguard explain --installed-config").exits(0).stdout;
    assert!(rules.lines().any(|line| line.split_whitespace().take(2).eq(["stale-owner", "off"])), "{rules}");
    for command in
        ["audit", "repair", "migrate", "readiness --ignore-unknown-readers", "cleanup --ignore-unknown-readers"]
    {
        run(&format!("sliceguard {command} --installed-config")).exits(0);
    }

    fails("--config web.json", "cannot be used with");
    fails("--as tenant", "cannot list validatingwebhookconfigurations");
    run(r#"kubectl -n sliceguard patch configmap sliceguard -p '{"data": {"config.yaml": "later: 1"}}'"#).exits(0);
    fails("", "ConfigMap sliceguard/sliceguard: unknown field `later`");
    run("kubectl -n sliceguard delete configmap sliceguard").exits(0);
    fails("", "there is no ConfigMap sliceguard/sliceguard");
    install("second");
    fails("", "installed more than once");
}
