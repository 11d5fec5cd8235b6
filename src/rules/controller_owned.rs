use super::{Case, Judges, Rule, Scope};
use crate::model::text::shown;
use crate::model::{Action, Advice, Evidence, Field, Kind, Manager, Remedy, RuleId, Severity, Violation, Write, keys};

pub const RULE: Rule = Rule {
    default: Action::Deny,
    severity: Severity::Warning,
    judges: Judges::Change(check),
    scope: Scope::Object,
    field: Field::Label(keys::MANAGED_BY),
    evidence: Evidence::Write,
    summary: "A built-in controller's slice is relabelled or edited.",
    page: include_str!("../../docs/rules/controller-owned.md"),
    ..Rule::USUAL
};

fn check(case: &Case<'_>) -> Vec<Violation> {
    case.writes.iter().filter_map(|write| judge(case, write)).collect()
}

fn judge(case: &Case<'_>, write: &Write) -> Option<Violation> {
    let (old, new) = write.slice()?;
    let old = old.filter(|old| old.manager.is_built_in())?;
    let violation = |message: String, fix: Advice| {
        case.violation(RuleId::ControllerOwned, Kind::EndpointSlice, &new.meta.name, message, fix)
    };
    let (manager, name) = (&old.manager, shown(&new.meta.name));
    let stalls = format_args!("makes {manager} stop updating its Service, so new backends get no traffic");
    let taken = if old.manager != new.manager {
        Some(format!("changing the managed-by label of EndpointSlice {name} {stalls}"))
    } else if old.service() != new.service() {
        Some(format!("changing the service-name label of EndpointSlice {name} {stalls}"))
    } else {
        (old.owners != new.owners).then(|| {
            format!(
                "with other ownerReferences, EndpointSlice {name} may be deleted by {manager}, or outlive its Service"
            )
        })
    };
    if let Some(message) = taken {
        return Some(violation(
            message,
            Remedy::OwnSlice.worded(
                "leave it as it is, and for other addresses create a new slice with a managed-by value of your own",
            ),
        ));
    }
    (write.changes_backends() && case.before.runs(old)).then(|| {
        let fix = if *manager == Manager::Mirror {
            Remedy::EditEndpoints.worded("change the Service's Endpoints instead")
        } else {
            Remedy::OwnSlice.worded("change the pods, or put other addresses in a slice of your own")
        };
        violation(format!("{manager} writes EndpointSlice {name}, and will undo the edit"), fix)
            .resting_on(Evidence::Presence)
    })
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        let (own, edit) = (controller_slice(&[A]), || update(&controller_slice(&[A]), &controller_slice(&[B])));
        table(
            RuleId::ControllerOwned,
            &[
                (Warning, "will undo", on(&[selector_service()], edit())),
                (
                    Warning,
                    "stop updating",
                    on(&[service()], update(&own, &own.clone().labelled(keys::MANAGED_BY, "staff"))),
                ),
            ],
            &[
                ("it is an orphan", on(&[service()], edit())),
                ("another label", on(&[selector_service()], update(&own, &own.clone().labelled("team", "a")))),
            ],
        );
    }
}
