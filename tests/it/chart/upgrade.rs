//! Upgrading from an earlier release's chart, and rolling back to it.
//!
//! The last release's pods run its own program. So do older ones' under `make test-release`, and otherwise this one.

use std::path::{Path, PathBuf};
use std::time::Duration;

use lab::objects::*;
use lab::{Client, Folder, Options, Traffic, isolated, wait_for};
use serde_json::Value;

use super::Site;
use crate::standing::events;
use crate::support::{A, B, binary};

struct Release {
    chart: PathBuf,
    program: PathBuf,
}

impl Release {
    fn last() -> Self {
        let program = lab::tool("sliceguard-0.3.0", "sliceguard");
        Self { chart: program.ancestors().nth(2).unwrap().join("chart"), program }
    }

    fn older(version: &str, fixtures: &str) -> Self {
        let is_built = std::env::var_os("SLICEGUARD_EVERY_RELEASE").is_some();
        Self {
            chart: lab::repository().join(format!("tests/data/{fixtures}/sliceguard-{version}.tgz")),
            program: if is_built { lab::tool(&format!("sliceguard-{version}"), "sliceguard") } else { binary().into() },
        }
    }
}

#[test]
fn from_0_1_with_reused_values_under_helm_3() {
    isolated(|| upgrade(&Release::older("0.1.0", "first-release"), "helm-3", |_| ()));
}

#[test]
fn from_0_2_with_reused_values_under_helm_4() {
    isolated(|| upgrade(&Release::older("0.2.0", "second-release"), "helm-4", |_| ()));
}

#[test]
fn from_0_3_with_reused_values_under_helm_4_while_an_outage_stands() {
    // The namespace has no network to build in.
    let last = Release::last();
    isolated(|| {
        let outage = |site: &Site| {
            let is_shown = |pod: &Value| {
                let metrics = format!("http://{}:8080", pod["status"]["podIP"].as_str().unwrap());
                let labels = ["namespace=\"down\"", "rule=\"no-backends\""];
                Client::new(metrics, &site.plane.folder.join("ca.crt"), "")
                    .metric("sliceguard_broken_services", &labels)
                    > 0.0
            };
            wait_for("both gauges", || site.plane.admin.list("Pod", "sliceguard").iter().all(is_shown));
            wait_for("the Event", || !events(&site.plane, "down").is_empty());
            assert!(events(&site.plane, "down").iter().all(|event| event["type"] == "Warning"), "it never ends");
        };
        upgrade(&last, "helm-4", outage);
    });
}

/// Sends two patches in turn, and gives each reply's warnings or its error.
fn keep_patching(site: &Site, object: Value, patches: [Value; 2]) -> Traffic {
    let (writer, mut turn) = (site.plane.client("writer"), 0);
    Traffic::start(move || {
        turn += 1;
        let reply = writer.call("PATCH", &path("shop", &object), &patches[turn % 2]);
        let others = reply.warnings.iter().map(String::as_str).filter(|it| it.starts_with("sliceguard"));
        let said: Vec<_> = reply.rules().into_iter().chain(others).collect();
        std::thread::sleep(Duration::from_millis(20));
        if reply.status == 200 { said.join(" ") } else { reply.message().into() }
    })
}

/// `check` is called whenever the pods are all of one version.
fn upgrade(from: &Release, helm: &'static str, check: impl Fn(&Site)) {
    let (old, image) = (&from.program, Folder::default());
    let pull = |program: &Path| {
        std::os::unix::fs::symlink(program, image.join("next")).unwrap();
        std::fs::rename(image.join("next"), image.join("sliceguard")).unwrap();
    };
    pull(old);
    let site = Site::start(helm, Options::default(), &image.join("sliceguard"));
    site.helm(&format!(
        "install sliceguard '{}' -n sliceguard --wait --set shutdownDelay=8s,failurePolicy=Fail,mutation.enabled=true",
        from.chart.display()
    ));
    site.wait_until_guarded();
    let (api, workload) = (selector_service().of("api"), deployment().of("api").with("spec: {replicas: 0}"));
    site.plane.namespace("shop", "", &[service(), endpoints(&[A]), api.clone(), workload.clone()]);
    site.plane.namespace("down", "", &[service()]);
    let entries =
        || site.sh("kubectl get validatingwebhookconfiguration sliceguard -o jsonpath={.webhooks[*].rules}").stdout;
    let (certificate, old_entries) = (site.secret(), entries());
    check(&site);

    // Under Fail, a call that is lost refuses the write.
    let failovers = keep_patching(&site, endpoints(&[]), [A, B].map(|ip| endpoints(&[ip])));
    let labels = ["one", "two"].map(|version| format!("metadata: {{labels: {{version: {version}}}}}"));
    let relabellings = keep_patching(&site, api, labels.each_ref().map(|labels| yaml(labels)));
    let templates = labels.map(|labels| yaml(&format!("spec: {{template: {{{labels}}}}}")));
    let rollouts = keep_patching(&site, workload, templates);
    let change = |program: &Path, arguments: &str| {
        let pods = site.pods();
        pull(program);
        site.helm(&format!("{arguments} -n sliceguard --wait"));
        site.wait_until_replaced(&pods);
        assert!(site.is_trusted() && site.secret() == certificate, "the certificate is kept by {arguments}");
        check(&site);
    };
    change(binary(), "upgrade sliceguard $CHART --reuse-values");
    assert!(site.sh("sliceguard doctor -o json").json()["unseenKinds"].as_array().unwrap().is_empty());
    let ingress = "kubectl -n shop create ingress front --rule /=web:81 --dry-run=server";
    wait_for("the new entry", || site.sh(ingress).stderr.contains("[broken-reference]"));
    site.sh("kubectl auth can-i create events.events.k8s.io -A --as system:serviceaccount:sliceguard:sliceguard");
    change(old, "rollback sliceguard 1");
    assert_eq!(entries(), old_entries);
    assert_eq!([failovers, relabellings, rollouts].map(Traffic::finish), [["endpoints-deprecated"], [""], [""]]);
}
