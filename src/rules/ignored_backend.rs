use super::case::Offer;
use super::{Case, Judges, Rule, Scope};
use crate::model::text::{listed, shown};
use crate::model::{Action, AddressType, Basis, Finding, RuleId, Service, keys};

pub const RULE: Rule = Rule {
    default: Action::Warn,
    judges: Judges::Both,
    scope: Scope::Object,
    summary: "kube-proxy will skip a backend.",
    page: include_str!("../../docs/rules/ignored-backend.md"),
    check,
};

fn check(case: &Case<'_>) -> Vec<Finding> {
    if case.service().is_some_and(|service| service.external_name) {
        return Vec::new();
    }
    let finding = |offer: &Offer<'_>| {
        let (what, fix) = skipped(case.service(), offer)?;
        let message = format!("in {} {}, kube-proxy skips {what}", offer.kind, shown(offer.name));
        Some(
            case.finding(RuleId::IgnoredBackend, offer.kind, offer.name, message, fix)
                .resting_on(Basis::Presence)
                .advisory_if(case.is_replacing_mirror()),
        )
    };
    case.offers().iter().filter_map(finding).collect()
}

fn skipped(service: Option<&Service>, offer: &Offer<'_>) -> Option<(String, String)> {
    let unread = || listed(offer.unread.iter().map(|address| shown(address)));
    if offer.address_types.contains(&AddressType::Names) {
        return Some((
            format!("host names ({})", unread()),
            "list IP addresses, or use an ExternalName Service".into(),
        ));
    }
    if service.is_some_and(|service| service.hides(offer.headless_label)) {
        return Some(("everything, as it is labelled headless".into(), format!("remove the label {}", keys::HEADLESS)));
    }
    for address_type in &offer.address_types {
        if let AddressType::Ip(family) = *address_type
            && service.is_some_and(|service| !service.has_family(family))
        {
            return Some((
                format!("{family}, which the Service lacks"),
                "add it to the Service's ipFamilies, or drop those addresses".into(),
            ));
        }
    }
    // A headless Service is reached through DNS, which serves every address.
    let reads_first_only = service.is_none_or(|service| !service.headless);
    (reads_first_only && !offer.unread.is_empty()).then(|| {
        (
            format!("{}, as it reads one IP address for each endpoint", unread()),
            "give each address an endpoint of its own".into(),
        )
    })
}
