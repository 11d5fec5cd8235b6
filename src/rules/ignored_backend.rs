use super::backend_list::BackendList;
use super::{Case, Judges, Rule, Scope};
use crate::model::text::{listed, shown};
use crate::model::{
    Action, Advice, ClusterIpOwner, Evidence, Fact, Facts, Field, Kind, Purpose, Remedy, RuleId, Severity, Violation,
};
use crate::traffic::Skip;

pub const RULE: Rule = Rule {
    default: Action::Warn,
    severity: Severity::Warning,
    judges: Judges::Both(check),
    scope: Scope::Object,
    field: Field::Addresses,
    facts: Facts::of(&[Fact::Family, Fact::Proxy]),
    evidence: Evidence::Presence,
    summary: "kube-proxy will skip a backend, or cannot reach it.",
    page: include_str!("../../docs/rules/ignored-backend.md"),
    ..Rule::USUAL
};

fn check(case: &Case<'_>) -> Vec<Violation> {
    let violation = |list: &BackendList<'_>| {
        let (addresses, skip) = skipped(case, list)?;
        if skip == Skip::ClusterIp {
            return dead_end(case, list);
        }
        let traffic = if skip == Skip::NoNode("externalTrafficPolicy") { "external traffic" } else { "traffic" };
        let may_be_used = case.traffic.may_use_despite(skip);
        let message = if may_be_used {
            format!("in {list}, whether {traffic} goes to {addresses} depends on the proxy: {skip}")
        } else {
            format!("in {list}, no {traffic} goes to {addresses}: {skip}")
        };
        let fix = how_to_use(skip);
        Some(
            case.violation(RuleId::IgnoredBackend, list.kind, &list.meta.name, message, fix)
                .rated(Severity::critical_if(!may_be_used && case.service().is_some() && !case.traffic.serves_any()))
                .advisory_if(case.is_replacing_mirror())
                .between([case.key_of(list)]),
        )
    };
    case.backend_lists().iter().filter_map(violation).collect()
}

pub fn how_to_use(skip: Skip) -> Advice {
    match skip {
        Skip::HostName => Advice::from("list IP addresses, or use an ExternalName Service"),
        Skip::FurtherAddress => Advice::from("give each address an endpoint of its own"),
        Skip::Label(_) => Remedy::RemoveProxyLabel.worded("remove that label"),
        Skip::Family(family) => Remedy::AddFamily.worded(format!("add {family} to the Service's ipFamilies")),
        Skip::NoNode(field) => {
            Advice::from(format!("set the Service's {field} to Cluster, unless each backend can have a nodeName"))
        }
        _ => Advice::from("in place of the cluster IP, list the addresses of the servers themselves"),
    }
}

fn dead_end(case: &Case<'_>, list: &BackendList<'_>) -> Option<Violation> {
    let (backend, owner) = list.backends.iter().find_map(|it| Some((it, case.traffic.dead_end(it)?)))?;
    let is_behind_router =
        case.links.references().any(|it| it.referrer.kind.purpose() == Purpose::Router && !it.is_uninvited());
    let is_sure = !case.traffic.may_use_despite(Skip::ClusterIp);
    let message = format!(
        "{list} has the address {backend}, which is the cluster IP of {owner}, so connections to {} {}",
        if is_behind_router {
            format!("the cluster IP of Service {}", shown(case.name()))
        } else {
            format!("Service {}", shown(case.name()))
        },
        if is_sure { "hang: kube-proxy does not forward them twice" } else { "may hang, depending on the proxy" }
    );
    let (name, side) = (shown(case.name()), if let ClusterIpOwner::Here(name) = owner { Some(name) } else { None });
    let has_others = case.after.slices.iter().flat_map(|it| it.backends.iter()).any(|it| it.ip != backend.ip);
    let fix = match side {
        Some(side) if side != case.name() && !has_others => {
            format!("give Service {name} the same selector and targetPort, or the same backends, as {owner}").into()
        }
        // Some routers refuse an ExternalName.
        None if !has_others && !is_behind_router => format!(
            "make Service {name} an ExternalName for that Service's DNS name, and have clients use that Service's port"
        )
        .into(),
        _ => how_to_use(Skip::ClusterIp),
    };
    Some(
        case.violation(RuleId::IgnoredBackend, list.kind, &list.meta.name, message, fix)
            // A router dials the address itself, and that works.
            .rated(Severity::critical_if(is_sure && !is_behind_router))
            // Another tenant's Service never causes a denial.
            .advisory_if(case.is_replacing_mirror() || *owner == ClusterIpOwner::OtherNamespace)
            .between([case.key_of(list)].into_iter().chain(side.map(|name| case.key(Kind::Service, name)))),
    )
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
        let inner = |ip: &str| service().with(&format!("{{metadata: {{name: inner}}, spec: {{clusterIP: {ip}}}}}"));
        table(
            RuleId::IgnoredBackend,
            &[
                (Critical, "host names", on(&[service()], create(&names))),
                (Critical, "servers themselves", on(&[service(), inner(B)], create(&endpoints(&[A, B])))),
                (Critical, "cluster IP of Service inner", files(&[service(), inner(A), one.clone()])),
                (
                    Critical,
                    "servers themselves",
                    state(&[service().with(&format!("spec: {{clusterIPs: [{A}]}}")), one.clone()]),
                ),
                (
                    Warning,
                    "to the cluster IP of Service web",
                    state(&[service(), inner(A), one.clone(), ingress("web", "name: http")]),
                ),
                (Warning, "may hang", state(&[service(), inner(A), one.clone()]).config("proxy: cilium")),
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
                ("DNS answers with a cluster IP", state(&[service().with(HEADLESS), inner(A), one.clone()])),
                ("DNS serves every address", on(&[service().with(HEADLESS)], create(&two))),
                ("DNS answers with a CNAME", on(&[service().with(HEADLESS)], create(&names))),
                ("the Service has that proxy", on(&[service().labelled(keys::PROXY_NAME, "other")], create(&proxied))),
                ("nothing comes from outside", on(&[service().with(external)], create(&one))),
            ],
        );
    }
}
