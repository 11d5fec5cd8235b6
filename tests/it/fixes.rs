//! Follows the fix that each denial and each orphan warning prints, and sees the finding go away.

use lab::objects::*;
use lab::{Client, ControlPlane, Options, Reply, Run, wait_for};
use serde_json::Value;

use crate::readers::monitor_app;
use crate::support::{A, B, guard, plane, set};

const POD: &str = "192.0.2.1";
const NO_SELECTOR: &str = "spec: {selector: null}";

struct Trial {
    namespace: String,
    writer: Client,
}

impl Trial {
    fn new(webhook: &str, name: &str, given: &[Value], serving: &[&str]) -> Self {
        let namespace = format!("{webhook}-{name}");
        plane().namespace(&namespace, webhook, given);
        plane().wait_until_serving(&namespace, "web", serving);
        // The webhook's cache needs time to see them too.
        plane().settle(&namespace);
        Self { namespace, writer: plane().client("writer") }
    }

    fn create(&self, object: &Value) -> Reply {
        self.writer.create(&self.namespace, object)
    }

    fn patch(&self, object: &Value, patch: &str) -> Reply {
        self.writer.patch(&self.namespace, object, patch)
    }

    fn label(&self, object: &Value, key: &str, value: &str) -> Reply {
        self.patch(object, &format!("metadata: {{labels: {{{key}: '{value}'}}}}"))
    }

    fn first_slice(&self) -> Value {
        self.writer.list("EndpointSlice", &self.namespace).remove(0)
    }

    /// Runs the command that ends the last line which has one.
    fn run(&self, text: &str) {
        let start = |line: &str| line.find("kubectl -n").or_else(|| line.find("sliceguard repair"));
        let command = text.lines().rev().find_map(|line| Some(&line[start(line)?..])).unwrap();
        assert!(command.contains(&format!(" -n {} ", self.namespace)));
        plane().shell("writer", command).ok();
    }

    fn ends(&self, serving: &[&str], findings: &[&str]) {
        plane().wait_until_serving(&self.namespace, "web", serving);
        wait_for(&format!("the audit of {} to report {findings:?}", self.namespace), || {
            let audit = plane()
                .shell("admin", &format!("sliceguard audit -n {} -o json --fail-on never", self.namespace))
                .ok()
                .json();
            set(audit["findings"].items().iter().map(|finding| &finding["rule"])) == findings
        });
    }
}

#[track_caller]
fn denied(reply: &Reply, rule: &str, advice: &str) -> String {
    assert!(
        reply.status == 403 && reply.message().contains(&format!("[{rule}]")) && reply.message().contains(advice),
        "{reply:#?}"
    );
    reply.message().into()
}

#[track_caller]
fn orphaned(reply: Reply, advice: &str) -> String {
    let lines: Vec<_> = reply.ok().warnings.into_iter().filter(|line| line.starts_with("[orphaned-slice]")).collect();
    assert!(lines.concat().contains(advice), "{lines:#?}");
    lines.join("\n")
}

#[test]
fn each_orphan_warning_names_a_fix_that_works() {
    let _webhook = guard("orphans", "");
    let with_pods =
        |name: &str, service: Value, serving: &[&str]| Trial::new("orphans", name, &[pod(), service], serving);
    let running = ["controller 192.0.2.1"];

    let trial = with_pods("selector", selector_service(), &running);
    wait_for("the Endpoints", || trial.writer.read(&trial.namespace, &endpoints(&[])).is_some());
    let warning = orphaned(trial.patch(&service(), NO_SELECTOR), "delete the slice: ");
    trial.writer.call("PUT", &path(&trial.namespace, &endpoints(&[])), &endpoints(&[A])).ok();
    trial.run(&warning);
    trial.ends(&["mirror 192.0.2.10"], &["endpoints-deprecated"]);

    let dual_stack = selector_service().labelled(SKIP_MIRROR, "true").with("spec: {ipFamilyPolicy: RequireDualStack}");
    let trial = with_pods("alone", dual_stack, &["controller", running[0]]);
    let warning = orphaned(
        trial.patch(&service(), &format!("{NO_SELECTOR}\nmetadata: {{labels: null}}")),
        "write a slice for the new backends yourself",
    );
    trial.create(&slice(&[POD])).ok();
    trial.run(&warning);
    // Its IPv6 cluster IP never had a backend.
    trial.ends(&["staff 192.0.2.1"], &["no-backends"]);

    let trial = with_pods("external", selector_service(), &running);
    let external = "spec: {type: ExternalName, externalName: db.example.com, clusterIP: null, clusterIPs: null, ipFamilies: null, ipFamilyPolicy: null}";
    trial.run(&orphaned(trial.patch(&service(), external), "delete the slice: "));
    trial.ends(&[], &[]);

    let slices = [service(), slice(&[A]), slice(&[B]).with("metadata: {name: web-2}")];
    let trial = Trial::new("orphans", "deleted", &slices, &["staff 192.0.2.10", "staff 192.0.2.11"]);
    trial.run(&orphaned(trial.writer.delete(&trial.namespace, &service()), "delete the slice: "));
    trial.ends(&[], &[]);
}

#[test]
fn each_warning_about_a_selector_offers_an_undo_that_works() {
    let _webhook = guard("undo", "");
    let undo = |reply: Reply, rule: &str| {
        let lead = format!("[{rule}] if this is a mistake, ");
        let warnings = reply.ok().warnings;
        warnings.iter().find(|line| line.starts_with(&lead)).unwrap_or_else(|| panic!("{warnings:#?}")).clone()
    };
    let running = ["controller 192.0.2.1"];
    for (name, patch, rule) in [
        ("removed", NO_SELECTOR, "orphaned-slice"),
        ("merged", "spec: {selector: {colour: green}}", "selector-without-pods"),
    ] {
        let trial = Trial::new("undo", name, &[pod(), selector_service()], &running);
        // The rule goes by the cache, which may not have the pod's slice yet.
        wait_for("the warning", || {
            let url = format!("{}?dryRun=All", path(&trial.namespace, &service()));
            trial.writer.call("PATCH", &url, &yaml(patch)).rules().contains(&rule)
        });
        trial.run(&undo(trial.patch(&service(), patch), rule));
        trial.ends(&running, &[]);
    }

    let trial = Trial::new("undo", "injected", &[pod(), service(), slice(&[A])], &["staff 192.0.2.10"]);
    trial.run(&undo(trial.patch(&service(), "spec: {selector: {app: web}}"), "selector-takeover"));
    assert_eq!(trial.writer.read(&trial.namespace, &service()).unwrap()["spec"]["selector"], Value::Null);
}

#[test]
fn each_denial_about_skip_mirror_names_a_way_forward() {
    let _webhook = guard("labels", "rules: {skip-mirror-required: deny}");
    let trial = Trial::new("labels", "mirrored", &[service(), endpoints(&[A])], &["mirror 192.0.2.10"]);
    denied(&trial.label(&endpoints(&[]), SKIP_MIRROR, "yes"), "skip-mirror-invalid", "use 'false'");
    trial.label(&endpoints(&[]), SKIP_MIRROR, "false").ok();
    trial.run(&denied(
        &trial.label(&endpoints(&[]), SKIP_MIRROR, "true"),
        "skip-mirror-premature",
        "create EndpointSlices",
    ));
    trial.label(&endpoints(&[]), SKIP_MIRROR, "true").ok();
    trial.ends(&["sliceguard.io 192.0.2.10"], &["endpoints-deprecated"]);

    let trial = Trial::new("labels", "beside", &[service(), slice(&[A])], &["staff 192.0.2.10"]);
    denied(&trial.create(&endpoints(&[A])), "skip-mirror-required", &format!("label the Endpoints {SKIP_MIRROR}=true"));
    trial.create(&endpoints(&[A]).labelled(SKIP_MIRROR, "true")).ok();
    trial.ends(&["staff 192.0.2.10"], &["endpoints-deprecated"]);
}

#[test]
fn each_denial_about_ownership_names_a_way_forward() {
    let _webhook = guard("owners", "");
    let trial = Trial::new("owners", "claimed", &[service()], &[]);
    denied(
        &trial.create(&slice(&[A]).labelled(MANAGED_BY, "endpointslice-controller.k8s.io")),
        "reserved-manager",
        "a name of your own",
    );
    let stale =
        slice(&[A]).with("metadata: {ownerReferences: [{apiVersion: v1, kind: Service, name: web, uid: gone}]}");
    denied(&trial.create(&stale), "stale-owner", "remove its ownerReferences");
    trial.create(&stale.with("metadata: {ownerReferences: null}")).ok();
    trial.ends(&["staff 192.0.2.10"], &[]);

    let trial = Trial::new("owners", "pods", &[pod(), selector_service()], &["controller 192.0.2.1"]);
    let repoint = format!("endpoints: [{{addresses: [{B}]}}]");
    denied(&trial.patch(&trial.first_slice(), &repoint), "controller-owned", "a slice of your own");
    denied(&trial.label(&trial.first_slice(), MANAGED_BY, "staff"), "controller-owned", "create a new slice");
    denied(&trial.label(&trial.first_slice(), SERVICE_NAME, "other"), "controller-owned", "create a new slice");
    denied(
        &trial.patch(&trial.first_slice(), "metadata: {ownerReferences: null}"),
        "controller-owned",
        "create a new slice",
    );
    trial.create(&slice(&[B])).ok();
    trial.ends(&["controller 192.0.2.1", "staff 192.0.2.11"], &[]);

    let trial = Trial::new("owners", "mirror", &[service(), endpoints(&[A])], &["mirror 192.0.2.10"]);
    denied(&trial.patch(&trial.first_slice(), &repoint), "controller-owned", "change the Service's Endpoints");
    trial.writer.call("PUT", &path(&trial.namespace, &endpoints(&[])), &endpoints(&[B])).ok();
    trial.ends(&["mirror 192.0.2.11"], &["endpoints-deprecated"]);
}

#[test]
fn a_fix_for_endpoints_under_a_selector_leaves_no_host_unscraped() {
    let plane = ControlPlane::start(Options::default());
    let scraped = selector_service().labelled("app", "db");
    plane.namespace("shop", "", &[scraped]);
    monitor_app(&plane, "db");
    let audit =
        || plane.shell("admin", "sliceguard audit -n shop -o json --fail-on never").ok().json()["findings"].take();
    let of_rule = |rule: &str| audit().items().iter().find(|it| it["rule"] == rule).cloned();
    let write = || plane.admin.call("PUT", &path("shop", &endpoints(&[])), &endpoints(&[A])).ok();
    let ignored = || {
        lab::wait_for_some("the finding", || {
            write();
            of_rule("endpoints-ignored")
        })["fix"]
            .take()
    };
    wait_for("the controller's Endpoints", || plane.admin.read("shop", &endpoints(&[])).is_some());
    let fix = ignored();
    plane.shell("admin", fix.as_str().unwrap().split_once("again: ").unwrap().1).ok();
    write();
    wait_for("the mirror", || plane.admin.list("EndpointSlice", "shop").iter().any(|it| it.manager() == "mirror"));
    assert!(audit().items().iter().all(|it| it["severity"] == "info"), "{}", audit());

    plane.admin.create("shop", &pod()).ok();
    plane.admin.patch("shop", &service(), "spec: {selector: {app: web}}").ok();
    plane.wait_until_serving("shop", "web", &["controller 192.0.2.1"]);
    assert!(ignored().to_string().contains("a Service of their own"));
    plane.admin.create("shop", &slice(&[B])).ok();
    assert!(of_rule("endpoints-still-read").unwrap()["message"].to_string().contains(&format!("misses {B}")));
}
