use super::{Case, Judges, Rule, Scope};
use crate::model::text::shown;
use crate::model::{Action, Evidence, Field, Kind, Manager, Remedy, RuleId, Severity, Slice, Violation, keys};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Info,
    judges: Judges::Each { change: created, state: stored },
    scope: Scope::Object,
    field: Field::Label(keys::MANAGED_BY),
    evidence: Evidence::Write,
    summary: "A slice does not say who manages it.",
    page: include_str!("../../docs/rules/missing-manager.md"),
    ..Rule::USUAL
};

/// Some operators never set the label. They hear of it once, and not at every update.
fn created(case: &Case<'_>) -> Vec<Violation> {
    case.written_slices().filter(|(old, _)| old.is_none()).filter_map(|(_, new)| judge(case, new)).collect()
}

fn stored(case: &Case<'_>) -> Vec<Violation> {
    case.written_slices().filter_map(|(_, slice)| judge(case, slice)).collect()
}

fn judge(case: &Case<'_>, slice: &Slice) -> Option<Violation> {
    (slice.manager == Manager::Nobody).then(|| {
        let message = format!("EndpointSlice {} does not say who manages it", shown(&slice.meta.name));
        let fix = Remedy::SetManager.worded(format!("label it {}=YOUR-TEAM", keys::MANAGED_BY));
        case.violation(RuleId::MissingManager, Kind::EndpointSlice, &slice.meta.name, message, fix)
    })
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        let bare = |ip: &str| slice("web-1", &[ip]).labelled(keys::MANAGED_BY, "");
        table(
            RuleId::MissingManager,
            &[(Info, "who manages it", on(&[service()], create(&bare(A))))],
            &[("an update", on(&[service()], update(&bare(A), &bare(B))))],
        );
    }
}
