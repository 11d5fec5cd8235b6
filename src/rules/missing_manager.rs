use super::{Case, Judges, Rule, Scope};
use crate::model::{Action, Finding, Kind, Manager, RuleId, Slice, keys};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    judges: Judges::Both,
    scope: Scope::Object,
    summary: "A slice does not say who manages it.",
    page: include_str!("../../docs/rules/missing-manager.md"),
    check,
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    // Some operators never set the label. They hear of it once, and not at every update.
    let is_news = |old: Option<&Slice>| case.standing || old.is_none();
    let finding = |(_, new): (_, &Slice)| {
        let message = "other tools cannot tell who manages this slice".into();
        let fix = format!("label it {}=YOUR-NAME", keys::MANAGED_BY);
        case.finding(RuleId::MissingManager, Kind::EndpointSlice, &new.meta.name, message, fix)
    };
    case.written_slices().filter(|(old, new)| new.manager == Manager::Nobody && is_news(*old)).map(finding).collect()
}
