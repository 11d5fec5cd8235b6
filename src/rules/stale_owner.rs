use super::{Case, Judges, Rule, Scope};
use crate::model::text::{listed, shown};
use crate::model::{Action, Basis, Finding, Kind, RuleId, Slice};

pub const RULE: Rule = Rule {
    default: Action::Deny,
    judges: Judges::Both,
    scope: Scope::Object,
    summary: "A slice's owners do not exist, so it would be collected at once.",
    page: include_str!("../../docs/rules/stale-owner.md"),
    check,
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    if case.after.stored.partial {
        return Vec::new();
    }
    let finding = |(_, new): (_, &Slice)| {
        let owners = new.owners.iter().filter_map(|owner| Some(format!("{} {}", owner.kind?, shown(&owner.name))));
        let message = format!(
            "this slice's owner ({}) is gone or has another UID, so the slice is deleted at once",
            listed(owners)
        );
        let fix = "remove its ownerReferences, or give the owner's current UID";
        case.finding(RuleId::StaleOwner, Kind::EndpointSlice, &new.meta.name, message, fix).resting_on(Basis::Absence)
    };
    case.written_slices().filter(|(_, new)| case.after.collects(new)).map(finding).collect()
}
