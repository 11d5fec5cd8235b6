use super::backend_list::BackendList;
use super::{Case, Judges, Rule, Scope};
use crate::model::text::shown;
use crate::model::{Action, Evidence, Fact, Facts, Field, Port, RuleId, Severity, TargetPort, Violation};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Warning,
    judges: Judges::Both(check),
    scope: Scope::Object,
    field: Field::Ports,
    facts: Facts::of(&[Fact::PortNumber, Fact::PortName, Fact::TargetPort]),
    evidence: Evidence::Presence,
    summary: "Hand-written backends have the Service's port as their number, and not its targetPort.",
    page: include_str!("../../docs/rules/target-port-ignored.md"),
    ..Rule::USUAL
};

fn check(case: &Case<'_>) -> Vec<Violation> {
    let Some(service) = case.service().filter(|service| !service.has_selector() && case.traffic.is_proxied()) else {
        return Vec::new();
    };
    let ignored = |port: &Port| {
        let (own, number) = (service.port_for(port)?, port.number?);
        let Some(TargetPort::Number(target)) = own.target else { return None };
        (own.port.number == Some(number) && target != number).then_some((number, target))
    };
    let violation = |list: &BackendList<'_>| {
        let (number, target) = list.ports.iter().find_map(ignored)?;
        let name = shown(case.name());
        let message = format!(
            "requests go to port {number} of {list}, not to {target}: Service {name} has no selector, so its targetPort does nothing"
        );
        let fix = format!("if the backends listen on {target}, change port {number} to {target} in {list}");
        Some(
            case.violation(RuleId::TargetPortIgnored, list.kind, &list.meta.name, message, fix)
                .advisory_if(case.is_replacing_mirror())
                .between([case.key_of(list)]),
        )
    };
    case.backend_lists().iter().filter_map(violation).collect()
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        let to = |target: &str| {
            service().with(&format!("spec: {{ports: [{{name: http, port: 80, targetPort: {target}}}]}}"))
        };
        let at = |port: u16| create(&slice("web-1", &[A]).with(&format!("ports: [{{name: http, port: {port}}}]")));
        table(
            RuleId::TargetPortIgnored,
            &[(Warning, "not to 8080", on(&[to("8080")], at(80)))],
            &[
                ("the target port", on(&[to("8080")], at(8080))),
                ("a third port", on(&[to("8080")], at(9090))),
                ("no target port", on(&[service()], at(80))),
                ("a name", on(&[to("http")], at(80))),
                ("headless", on(&[to("8080").with(HEADLESS)], at(80))),
            ],
        );
    }
}
