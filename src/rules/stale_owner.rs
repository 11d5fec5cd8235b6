use super::{Case, Judges, Rule, Scope};
use crate::model::text::{listed, shown};
use crate::model::{Action, Fact, Facts, Field, Kind, Remedy, RuleId, Severity, Slice, Violation};

pub const RULE: Rule = Rule {
    default: Action::Deny,
    severity: Severity::Critical,
    judges: Judges::Both(check),
    scope: Scope::Object,
    field: Field::Owners,
    facts: Facts::of(&[Fact::Name]),
    summary: "A slice's owners do not exist, so the garbage collector would delete it.",
    page: include_str!("../../docs/rules/stale-owner.md"),
    ..Rule::USUAL
};

fn check(case: &Case<'_>) -> Vec<Violation> {
    if !case.sees_everything() {
        return Vec::new();
    }
    let violation = |(_, new): (_, &Slice)| {
        let owners = new.owners.iter().filter_map(|owner| Some(format!("{} {}", owner.kind?, shown(&owner.name))));
        let message = format!(
            "the owner of EndpointSlice {} ({}) is gone or has another UID, so the garbage collector deletes the slice at once",
            shown(&new.meta.name),
            listed(owners)
        );
        let fix = Remedy::RemoveOwners.worded("remove its ownerReferences");
        case.violation(RuleId::StaleOwner, Kind::EndpointSlice, &new.meta.name, message, fix)
    };
    case.written_slices().filter(|(_, new)| case.after.collects(new)).map(violation).collect()
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        let owned = |kind: &str, uid: &str| {
            slice("web-1", &[A]).with(&format!(
                "metadata: {{ownerReferences: [{{apiVersion: v1, kind: {kind}, name: web, uid: {uid}}}]}}"
            ))
        };
        table(
            RuleId::StaleOwner,
            &[(Critical, "the slice at once", on(&[service()], create(&owned("Service", "gone"))))],
            &[
                ("its owner lives", on(&[service()], create(&owned("Service", SERVICE_UID)))),
                ("another kind", on(&[service()], create(&owned("ConfigMap", "gone")))),
                ("no cluster", files(&[owned("Service", "gone")])),
            ],
        );
    }
}
