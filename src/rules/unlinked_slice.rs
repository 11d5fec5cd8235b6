use super::{Case, Judges, Rule, Scope};
use crate::model::text::shown;
use crate::model::{Action, Basis, Finding, Kind, Link, RuleId, Slice, keys};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    judges: Judges::Both,
    scope: Scope::Object,
    summary: "A slice seems meant for a Service, but lacks the label that links them.",
    page: include_str!("../../docs/rules/unlinked-slice.md"),
    check,
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    if case.service().is_none_or(|service| service.has_selector) {
        return Vec::new();
    }
    let is_meant = |slice: &Slice| matches!(&slice.link, Link::Unlinked(names) if names.contains(case.name()));
    let finding = |(_, new): (_, &Slice)| {
        let service = shown(case.name());
        let message = format!("this slice has no service-name label, so Service {service} sends it no traffic");
        let fix = format!("label it {}={service}", keys::SERVICE_NAME);
        case.finding(RuleId::UnlinkedSlice, Kind::EndpointSlice, &new.meta.name, message, fix)
            .resting_on(Basis::Presence)
    };
    case.written_slices().filter(|(_, new)| is_meant(new)).map(finding).collect()
}
