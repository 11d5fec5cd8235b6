use super::{Case, Judges, Rule, Scope};
use crate::model::text::word;
use crate::model::{Action, Basis, Finding, Kind, Manager, RuleId, Write};

pub const RULE: Rule = Rule {
    default: Action::Deny,
    judges: Judges::Change,
    scope: Scope::Object,
    summary: "A built-in controller's slice is relabelled or edited.",
    page: include_str!("../../docs/rules/controller-owned.md"),
    check,
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    case.writes.iter().filter_map(|write| judge(case, write)).collect()
}

fn judge(case: &Case<'_>, write: &Write) -> Option<Finding> {
    let (old, new) = write.slice()?;
    let old = old.filter(|old| old.manager.is_built_in())?;
    let finding = |message: String, fix: String| {
        case.finding(RuleId::ControllerOwned, Kind::EndpointSlice, &new.meta.name, message, fix)
    };
    let manager = &old.manager;
    let taken = if old.manager != new.manager {
        Some(format!("changing managed-by stalls {manager} for this Service"))
    } else if old.service() != new.service() {
        Some(format!("changing service-name stalls {manager} for this Service"))
    } else {
        (old.owners != new.owners)
            .then(|| format!("{manager} and the garbage collector go by this slice's owners to delete it"))
    };
    if let Some(message) = taken {
        return Some(finding(
            message,
            "leave it as it is, and for other addresses create a new slice with a managed-by value of your own".into(),
        ));
    }
    (write.changes_backends() && case.before.runs(old)).then(|| {
        let fix = if *manager == Manager::Mirror {
            format!("change the Endpoints instead: {} edit endpoints {}", case.kubectl(), word(case.name()))
        } else {
            "change the pods, or put other addresses in a slice of your own".into()
        };
        finding(format!("{manager} writes this slice, and undoes the edit"), fix).resting_on(Basis::Presence)
    })
}
