use super::{Case, Judges, Rule, Scope};
use crate::model::text::shown;
use crate::model::{Action, Evidence, Kind, RuleId, Severity, Violation};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Warning,
    judges: Judges::Change(check),
    scope: Scope::Group,
    evidence: Evidence::Presence,
    summary: "Deleting a Service deletes its hand-written Endpoints too.",
    page: include_str!("../../docs/rules/backends-deleted.md"),
    ..Rule::USUAL
};

fn check(case: &Case<'_>) -> Vec<Violation> {
    let before = &case.before.stored;
    let (Some(service), Some(endpoints)) = (case.deleted(Kind::Service), before.endpoints.as_deref()) else {
        return Vec::new();
    };
    // The holder of a lock writes its Endpoints again.
    let is_hand_written = !before.selects_pods() && !endpoints.by_controller && endpoints.lock.is_none();
    let is_meant = service.meta().shares_release_with(&endpoints.meta) || case.deleted(Kind::Endpoints).is_some();
    let has_operator = service.as_service().is_some_and(|service| service.owned);
    if !is_hand_written || is_meant || has_operator || endpoints.is_empty() {
        return Vec::new();
    }
    let message = format!(
        "deleting Service {} also deletes its hand-written Endpoints ({})",
        shown(case.name()),
        endpoints.addresses()
    );
    let fix = "if you create the Service again, create its Endpoints again too";
    vec![case.violation(RuleId::BackendsDeleted, Kind::Endpoints, case.name(), message, fix)]
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        let argo = |id: &str| format!("metadata: {{annotations: {{argocd.argoproj.io/tracking-id: '{id}'}}}}");
        let tracked = || delete(&service().with(&argo("shop:/Service:shop/web")));
        table(
            RuleId::BackendsDeleted,
            &[
                (Warning, A, on(&[endpoints(&[A])], delete(&service()))),
                (Warning, A, on(&[endpoints(&[A]).with(&argo("other:/Endpoints:shop/web"))], tracked())),
            ],
            &[
                ("one application", on(&[endpoints(&[A]).with(&argo("shop:/Endpoints:shop/web"))], tracked())),
                ("empty", on(&[endpoints(&[])], delete(&service()))),
                ("the controller's", on(&[controller_endpoints(&[A])], delete(&selector_service()))),
            ],
        );
    }
}
