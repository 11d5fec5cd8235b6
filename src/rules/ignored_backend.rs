use super::backend_list::BackendList;
use super::{Case, Judges, Rule, Scope};
use crate::model::text::{listed, shown};
use crate::model::{Action, Advice, Evidence, Fact, Facts, Field, Remedy, RuleId, Severity, Violation};
use crate::traffic::Skip;

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Warning,
    judges: Judges::Both(check),
    scope: Scope::Object,
    field: Field::Addresses,
    facts: Facts::of(&[Fact::Family, Fact::Proxy]),
    evidence: Evidence::Presence,
    summary: "kube-proxy will skip a backend.",
    page: include_str!("../../docs/rules/ignored-backend.md"),
    ..Rule::USUAL
};

fn check(case: &Case<'_>) -> Vec<Violation> {
    let violation = |list: &BackendList<'_>| {
        let (addresses, skip) = skipped(case, list)?;
        let traffic = if skip == Skip::NoNode("externalTrafficPolicy") { "external traffic" } else { "traffic" };
        let may_be_used = case.traffic.may_use_despite(skip);
        let message = if may_be_used {
            format!("in {list}, whether {traffic} goes to {addresses} depends on the proxy: {skip}")
        } else {
            format!("in {list}, no {traffic} goes to {addresses}: {skip}")
        };
        let fix = match skip {
            Skip::HostName => Advice::from("list IP addresses, or use an ExternalName Service"),
            Skip::FurtherAddress => Advice::from("give each address an endpoint of its own"),
            Skip::Label(_) => Remedy::RemoveProxyLabel.worded("remove that label"),
            Skip::Family(_) => {
                Remedy::AddFamily.worded("add the family to the Service's ipFamilies, or drop those addresses")
            }
            _ => Advice::from("set nodeName on each backend, or set the policy to Cluster"),
        };
        Some(
            case.violation(RuleId::IgnoredBackend, list.kind, &list.meta.name, message, fix)
                .rated(Severity::critical_if(!may_be_used && case.service().is_some() && !case.traffic.serves_any()))
                .advisory_if(case.is_replacing_mirror())
                .between([case.key_of(list)]),
        )
    };
    case.backend_lists().iter().filter_map(violation).collect()
}

fn skipped(case: &Case<'_>, list: &BackendList<'_>) -> Option<(String, Skip)> {
    let ignores = |backend| case.traffic.ignores(list.proxy_labels, backend);
    if let Some(skip) = case.traffic.ignores_any(list.proxy_labels, list.backends) {
        let alike = list.backends.iter().filter(|backend| ignores(backend) == Some(skip));
        return Some((listed(alike.map(|backend| backend.ip)), skip));
    }
    let slice = list.slice?;
    let skip = case.traffic.ignores_unread(slice)?;
    Some((listed(slice.unread.iter().map(|(address, _)| shown(address))), skip))
}

#[cfg(test)]
mod tests {
    use super::super::table::*;
    use crate::model::RuleId;

    #[test]
    fn fires_and_stays_quiet() {
        let (one, names) = (slice("web-1", &[A]), slice("web-1", &["db.example.com"]).with("addressType: FQDN"));
        let (two, proxied) = (
            one.clone().with(&format!("endpoints: [{{addresses: [{A}, {B}]}}]")),
            one.clone().labelled(keys::PROXY_NAME, "other"),
        );
        let external = "spec: {externalTrafficPolicy: Local}";
        table(
            RuleId::IgnoredBackend,
            &[
                (Critical, "host names", on(&[service()], create(&names))),
                (Warning, "first address", on(&[service()], create(&two))),
                (Critical, "service-proxy-name", on(&[service()], create(&proxied))),
                (Critical, "nodeName", on(&[service().with(LOCAL)], create(&endpoints(&[A])))),
                (
                    Warning,
                    "no external traffic",
                    on(&[service().with(external).with("spec: {type: NodePort}")], create(&one)),
                ),
                (Critical, "service-proxy-name", on(&[service()], create(&proxied)).on_minor(35)),
                (Warning, "depends on the proxy", on(&[service()], create(&proxied)).config(OTHER_PROXY)),
                (Warning, "depends on the proxy", on(&[service().with(LOCAL)], create(&one)).config(OTHER_PROXY)),
                (Critical, "no IPv6", on(&[service()], create(&endpoints(&["2001:db8::1"]))).config(OTHER_PROXY)),
                (Warning, "no IPv6", on(&[service()], create(&endpoints(&[A, "2001:db8::1"])))),
            ],
            &[
                ("only a Service's label counts", on(&[service()], create(&proxied)).on_minor(36)),
                ("DNS serves every address", on(&[service().with(HEADLESS)], create(&two))),
                ("DNS answers with a CNAME", on(&[service().with(HEADLESS)], create(&names))),
                ("the Service has that proxy", on(&[service().labelled(keys::PROXY_NAME, "other")], create(&proxied))),
                ("nothing comes from outside", on(&[service().with(external)], create(&one))),
            ],
        );
    }
}
