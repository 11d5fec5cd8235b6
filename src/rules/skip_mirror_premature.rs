use super::{Case, Judges, Rule, Scope};
use crate::forecast::Route;
use crate::model::text::listed;
use crate::model::{Action, Basis, Finding, Kind, Manager, RuleId, SkipMirror};

pub const RULE: Rule = Rule {
    default: Action::Deny,
    judges: Judges::Change,
    scope: Scope::Object,
    summary: "The skip-mirror label would delete a mirror that nothing replaces.",
    page: include_str!("../../docs/rules/skip-mirror-premature.md"),
    check,
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    let (Some((_, new)), Some(service)) = (case.written_endpoints(), case.service()) else { return Vec::new() };
    if new.skip_mirror != SkipMirror::True {
        return Vec::new();
    }
    let mirror = case.before.managed_by(&Manager::Mirror).map(AsRef::as_ref);
    let lost = Route::lost(service, mirror, case.after.tended());
    if lost.is_empty() {
        return Vec::new();
    }
    let message = format!("skip-mirror deletes the mirror, and no other slice serves {}", listed(lost));
    let fix = case.how_to_write_slices();
    vec![
        case.finding(RuleId::SkipMirrorPremature, Kind::Endpoints, &new.meta.name, message, fix)
            .resting_on(Basis::Absence),
    ]
}
