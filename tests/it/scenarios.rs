//! `tests/data/scenarios.yaml`, played twice: through the webhook for its verdict, and past it for the forecast and the audit.

use lab::objects::{self, Object};
use lab::{Reply, Run};
use serde_json::Value;

use crate::steps::{Call, disagreement, within};
use crate::support::{guard, guard_with, patient, plane, set};

#[test]
fn verdicts_forecasts_and_audits_agree_with_the_real_controllers() {
    let file = objects::yaml(include_str!("../data/scenarios.yaml"));
    let scenarios = file["scenarios"].as_object().unwrap();
    let (plane, _webhook) = (plane(), guard_with(patient(), "scenarios", ""));
    let namespaces = |name: &str| [format!("s-{name}"), format!("s-{name}-raw")];
    for [guarded, raw] in scenarios.keys().map(|name| namespaces(name)) {
        plane.namespace(&guarded, "scenarios", &[]);
        plane.namespace(&raw, "none", &[]);
    }
    let mut stored = Vec::new();
    for turn in 0..scenarios.values().map(|scenario| scenario["given"].items().len()).max().unwrap() {
        for (name, step) in scenarios.iter().filter_map(|(name, scenario)| Some((name, scenario["given"].get(turn)?))) {
            for namespace in namespaces(name) {
                Call::of(step, &namespace, &within(&stored, &namespace)).unwrap().send(&plane.admin, &namespace).ok();
            }
        }
        stored = plane.settle("s-");
    }
    let writer = plane.client("writer");
    let write = |namespace: String, scenario: &Value| {
        let stored = within(&stored, &namespace);
        let call = Call::of(&scenario["write"], &namespace, &stored).unwrap();
        let reply = call.send(&writer, &namespace);
        ((reply.status < 300).then(|| call.forecast(&stored, &reply, Value::clone)), reply)
    };
    let played: Vec<_> =
        scenarios.iter().map(|(name, scenario)| namespaces(name).map(|namespace| write(namespace, scenario))).collect();
    let settled = plane.settle("s-");
    let audit = plane.shell("admin", "sliceguard audit -A -o json --fail-on never").ok().json();

    let mut faults = Vec::new();
    for ((name, scenario), [(_, reply), (forecast, _)]) in scenarios.iter().zip(&played) {
        let [_, namespace] = namespaces(name);
        let settled = within(&settled, &namespace);
        let (serving, forecast) = (objects::serving(&settled, "web"), forecast.as_ref().unwrap());
        let audited = set(audit["findings"]
            .items()
            .iter()
            .filter(|finding| finding["namespace"] == namespace)
            .map(|finding| &finding["rule"]));
        // 1.30 leaves an edit to a mirror in place until the next change to the Endpoints.
        let varies = name == "mirror-slice-repointed" && plane.version() == "1.30";
        let found = [
            wrong_verdict(scenario, reply),
            (serving != set(scenario["settles"].items()) && !varies).then(|| format!("settled as {serving:?}")),
            disagreement(forecast, &settled).filter(|_| !varies),
            (audited != set(scenario["audit"].items())).then(|| format!("audit reports {audited:?}")),
        ];
        faults.extend(found.into_iter().flatten().map(|fault| format!("{name}: {fault}")));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn wrong_verdict(scenario: &Value, reply: &Reply) -> Option<String> {
    let is_right = if let Some(rule) = scenario["deny"].as_str() {
        reply.status == 403 && reply.message().contains(&format!("[{rule}]"))
    } else {
        let (said, may) = (reply.warnings.join(" "), set(scenario["may"].items()));
        reply.status < 300
            && reply.rules().into_iter().filter(|rule| !may.contains(rule)).eq(set(scenario["warn"].items()))
            && set(scenario["mentions"].items()).iter().all(|word| said.contains(word))
            && reply.warnings.iter().all(|warning| warning.len() <= 256 && !warning.contains("could not check"))
    };
    (!is_right).then(|| format!("got {} {} {:?}", reply.status, reply.message(), reply.warnings))
}

#[test]
fn every_rule_of_admission_has_a_scenario() {
    let file = objects::yaml(include_str!("../data/scenarios.yaml"));
    let scenarios = file["scenarios"].as_object().unwrap().values();
    let mistakes = crate::mistakes::cases();
    let played = scenarios.flat_map(|scenario| scenario["warn"].items().iter().chain(scenario.get("deny")));
    let played = played.chain(mistakes.iter().filter(|case| case["write"].is_string()).map(|case| &case["rule"]));
    // `neighbours.rs` plays the one that needs an object with no namespace.
    let mut rules: Vec<_> =
        sliceguard::test_hooks::admission_rules().filter(|it| *it != "unreachable-api-backend").collect();
    rules.sort_unstable();
    assert_eq!(set(played), rules);
}

#[test]
fn services_followed_at_once_by_their_endpoints_are_not_missed() {
    let (plane, _webhook) = (plane(), guard("forty", ""));
    plane.namespace("forty", "forty", &[]);
    let pair = |number: usize| {
        [objects::service(), objects::endpoints(&["192.0.2.10"])].map(|object| object.of(&format!("web{number}")))
    };
    let manifest: String = (0..40).flat_map(pair).map(|object| object.to_string()).collect();
    let output = plane.shell("writer", "kubectl create -n forty -f -").feed(manifest).exits(0);
    assert_eq!(output.stdout.lines().count(), 80);
    assert!(
        output.stderr.contains("[endpoints-deprecated]") && !output.stderr.contains("missing-service"),
        "{}",
        output.stderr
    );
}
