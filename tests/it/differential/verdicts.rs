//! The six promises, checked on real servers' answers about a write that is about to be made.

use std::process::Command;

use lab::objects::{Object, backends};
use lab::{ControlPlane, Run, Webhook, free_port};
use serde_json::{Value, json};

use super::advice::Denied;
use super::way_forward;
use crate::support::{binary, sliceguard};

/// The rules that can deny on the written object alone.
const SELF_CONTAINED: [&str; 7] = [
    "endpoints-deprecated",
    "skip-mirror-invalid",
    "skip-mirror-misplaced",
    "reserved-manager",
    "controller-owned",
    "missing-manager",
    "port-mismatch",
];

/// A change that the webhook sees, and that introduces nothing: no write is reported by this rule.
const TOUCH: &str = "metadata: {annotations: {sliceguard.io/allow: missing-mirror}}";

/// Each has every rule set to `deny`, which is the hardest case for the promises.
pub struct Judges {
    sighted: Webhook,
    /// It may neither get objects nor list pods, so it can confirm nothing.
    unconfirming: Webhook,
    cut_off: Webhook,
}

impl Judges {
    pub fn start(plane: &ControlPlane) -> Self {
        let listed = sliceguard().arg("explain").ok().stdout;
        let rules: Vec<_> = listed.lines().map(|line| format!("{}: deny", line.split(' ').next().unwrap())).collect();
        let config = format!("rules: {{{}}}", rules.join(", "));
        let cached = "resources: [services, endpoints, endpointslices, namespaces], verbs: [list, watch]";
        plane.grant("guard", "", &format!("[{{apiGroups: ['', discovery.k8s.io], {cached}}}]"));
        let start = |kubeconfig: std::path::PathBuf| {
            Webhook::spawn(Command::new(binary()), plane.folder.path(), &kubeconfig, &config, &["--log-level=error"])
        };
        Self {
            sighted: start(plane.kubeconfig("admin")).ready(),
            unconfirming: start(plane.kubeconfig("guard")).ready(),
            cut_off: start(plane.kubeconfig_for("admin", &format!("https://127.0.0.1:{}", free_port()))),
        }
    }

    /// Says whether the write is denied.
    pub fn check(
        &self,
        plane: &ControlPlane,
        namespace: &str,
        stored: &[Value],
        old: Option<&Value>,
        new: Option<&Value>,
    ) -> bool {
        let body = Webhook::body("writer", namespace, old, new);
        let ask = |webhook: &Webhook, change: &str| {
            webhook.https.call("POST", "/validate", &body.clone().with(change)).ok().body["response"].take()
        };
        let promise = |number: u8, holds: bool, response: &Value| {
            assert!(holds, "promise {number} is broken: {response}\n{body}\n{}", Value::from(stored));
        };

        let controller = ask(&self.sighted, "request: {userInfo: {username: 'system:kube-controller-manager'}}");
        promise(1, controller["allowed"] == true && controller["warnings"].is_null(), &controller);
        let cut_off = ask(&self.cut_off, "{}");
        promise(5, cut_off["allowed"] == true && cut_off["warnings"].to_string().contains("could not check"), &cut_off);

        // The writes before this one were made even if they were denied, so their findings stand.
        for object in stored {
            let touched = self.sighted.review("writer", namespace, Some(object), Some(&object.clone().with(TOUCH)));
            promise(3, touched["allowed"] == true, &json!({"touched": object, "answer": touched}));
        }

        let verdict = ask(&self.sighted, "{}");
        let Some(denying) = verdict["auditAnnotations"]["denied"].as_str() else { return false };
        promise(2, new.is_some() && !is_failover(stored, old, new), &verdict);
        // The webhook has read the pods too.
        let stored = &[stored, &plane.admin.list("Pod", namespace)].concat();
        if let Err(problem) = way_forward::check(&Denied { stored, old, new: new.unwrap() }, denying.split(',')) {
            promise(6, false, &problem.into());
        }
        let in_kube_system = ask(&self.sighted, "request: {namespace: kube-system}");
        promise(1, in_kube_system["allowed"] == true, &in_kube_system);
        for unconfirmed in [ask(&self.unconfirming, "{}"), ask(&self.sighted, "request: {dryRun: true}")] {
            let mut denying =
                unconfirmed["auditAnnotations"]["denied"].as_str().into_iter().flat_map(|rules| rules.split(','));
            promise(4, denying.all(|rule| SELF_CONTAINED.contains(&rule)), &unconfirmed);
        }
        true
    }
}

fn is_failover(stored: &[Value], old: Option<&Value>, new: Option<&Value>) -> bool {
    let (Some(old), Some(new)) = (old, new) else { return false };
    let sorted = |mut items: Vec<String>| {
        items.sort();
        items
    };
    if old["kind"] == "EndpointSlice" {
        return !["controller", "mirror"].contains(&old.manager()) && sorted(backends(old)) != sorted(backends(new));
    }
    let from_pods = |object: &Value| {
        object["kind"] == "Service"
            && object["spec"]["selector"].is_object()
            && object["spec"]["type"] != "ExternalName"
    };
    let content = |endpoints: &Value| {
        let fields = endpoints["subsets"].items().iter().flat_map(|subset| subset.as_object().unwrap());
        sorted(fields.flat_map(|(name, list)| list.items().iter().map(move |item| format!("{name} {item}"))).collect())
    };
    !stored.iter().any(from_pods) && content(old) != content(new)
}
