use super::{Case, Judges, Rule, Scope};
use crate::model::text::{shown, word};
use crate::model::{Action, Basis, Finding, Kind, RuleId, Text};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    judges: Judges::Change,
    scope: Scope::Group,
    summary: "A selector arrives over hand-written backends.",
    page: include_str!("../../docs/rules/selector-takeover.md"),
    check,
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    let (before, after) = (&case.before.stored, &case.after.stored);
    if before.selects_pods() || !after.selects_pods() {
        return Vec::new();
    }
    let finding = |kind: Kind, name: &Text, message: String, fix: String| {
        let finding = case.finding(RuleId::SelectorTakeover, kind, name, message, fix).resting_on(Basis::Presence);
        finding.if_refused("leave this Service as it is, and give the pods a Service of their own")
    };
    let endpoints = after
        .endpoints
        .as_deref()
        .filter(|endpoints| before.endpoints.is_some() && !endpoints.by_controller && !endpoints.is_empty());
    let overwritten = endpoints.map(|endpoints| {
        let message = format!(
            "the selector overwrites the hand-written Endpoints, and traffic to {} stops",
            endpoints.addresses()
        );
        finding(
            Kind::Endpoints,
            &endpoints.meta.name,
            message,
            "to keep those addresses, list them in an EndpointSlice".into(),
        )
    });
    let was_there = |name: &Text| before.slices.iter().any(|slice| slice.meta.name == name);
    let beside = case.after.hand_written().filter(|slice| was_there(&slice.meta.name)).map(|slice| {
        let name = &slice.meta.name;
        let message = format!("slice {} ({}) goes on serving beside the pods", shown(name), slice.addresses());
        let fix = format!(
            "if it should not, once the pods are ready: {} delete endpointslice {}",
            case.kubectl(),
            word(name)
        );
        finding(Kind::EndpointSlice, name, message, fix)
    });
    overwritten.into_iter().chain(beside).collect()
}
