use serde_json::{Value, json};
use strum::VariantArray;

use super::*;
use crate::config::Config;
use crate::fixtures::*;
use crate::index::Index;
use crate::model::{Action, Finding, Gap, Mode, RuleId, Unread, Write, keys};

const A: &str = "192.0.2.1";
const B: &str = "192.0.2.2";

fn deny_everything() -> String {
    let rules: Vec<_> = RuleId::VARIANTS.iter().map(|rule| format!("{rule}: deny")).collect();
    format!("rules: {{{}}}", rules.join(", "))
}

fn review(config: &str, objects: &[Value], write: Write, dry_run: bool) -> Evaluation {
    let config = Config::parse(config).unwrap();
    let origin = Origin::Review { mode: config.mode, dry_run, may_wait: true };
    Engine::offline(&config, None).evaluate_all(index(objects).view(), NAMESPACE, &[write], origin)
}

fn not_confirmed() -> Gap {
    Gap::new(Unread::Everything, "no answer")
}

/// Denials are marked with `!`.
fn names(findings: &[Finding]) -> Vec<String> {
    findings
        .iter()
        .map(|finding| format!("{}{}", if finding.action() == Action::Deny { "!" } else { "" }, finding.rule))
        .collect()
}

fn said(config: &str, objects: &[Value], write: Write) -> Vec<String> {
    names(&review(config, objects, write, false).findings)
}

#[test]
fn nothing_in_kube_system_is_denied() {
    let write = create(&endpoints(&[A]).labelled(keys::SKIP_MIRROR, "yes"));
    let (config, files) = (Config::default(), Index::unlisted());
    let findings = Engine::offline(&config, None)
        .evaluate_all(files.view(), "kube-system", &[write], Origin::Files(Mode::Enforce))
        .findings;
    assert_eq!(names(&findings), ["endpoints-deprecated", "skip-mirror-invalid"]);
}

#[test]
fn a_delete_is_never_denied() {
    let objects = [service(), slice("web-1", &[A])];
    assert_eq!(said(&deny_everything(), &objects, delete(&objects[0])), ["orphaned-slice"]);
    assert_eq!(said(&deny_everything(), &objects, delete(&objects[1])), ["no-backends"]);
}

#[test]
fn a_failover_is_never_denied() {
    let objects = [service(), endpoints(&[A])];
    let failover = update(&objects[1], &skipped(endpoints(&[B])));
    assert_eq!(
        said(&deny_everything(), &objects, failover),
        ["endpoints-deprecated", "no-backends", "skip-mirror-premature"]
    );

    let objects = [service(), slice("web-1", &[A])];
    let claimed = slice("web-1", &[B]).labelled(keys::MANAGED_BY, keys::MIRROR_CONTROLLER);
    assert_eq!(said(&deny_everything(), &objects, update(&objects[1], &claimed)), ["no-backends", "reserved-manager"]);
}

#[test]
fn an_edit_under_a_selector_is_no_failover_but_needs_confirming() {
    let objects = [selector_service(), endpoints(&[A])];
    let verdict = review("", &objects, update(&objects[1], &endpoints(&[B]).labelled(keys::SKIP_MIRROR, "yes")), false);
    assert!(verdict.denies() && verdict.findings.iter().any(Finding::is_doubtful));
    assert!(!verdict.unconfirmed(not_confirmed(), |_| true).denies());
}

#[test]
fn only_a_new_finding_denies() {
    let invalid = endpoints(&[A]).labelled(keys::SKIP_MIRROR, "yes");
    let objects = [service(), invalid.clone()];
    let annotated = invalid.clone().with("metadata: {annotations: {note: x}}");
    assert_eq!(said("", &objects, update(&invalid, &annotated)), ["endpoints-deprecated", "skip-mirror-invalid"]);
    assert_eq!(
        said("", &objects, update(&endpoints(&[A]), &invalid)),
        ["endpoints-deprecated", "!skip-mirror-invalid"]
    );
}

#[test]
fn a_finding_that_only_writers_hear_of_is_not_new_at_every_write() {
    let orphan = controller_slice(&[A]).with("metadata: {ownerReferences: null}");
    let touch = update(&orphan, &orphan.clone().with("metadata: {annotations: {sliceguard.io/allow: missing-mirror}}"));
    assert_eq!(said(&deny_everything(), &[orphan], touch), ["orphaned-slice", "missing-service"]);
}

#[test]
fn what_rests_on_other_objects_is_weakened_when_unconfirmed() {
    let objects = [service(), endpoints(&[A])];
    let label = || update(&objects[1], &skipped(endpoints(&[A])));
    let verdict = review("", &objects, label(), false);
    assert_eq!(names(&verdict.findings), ["endpoints-deprecated", "no-backends", "!skip-mirror-premature"]);
    assert_eq!(
        names(&verdict.unconfirmed(not_confirmed(), |_| true).findings),
        ["endpoints-deprecated", "skip-mirror-premature"]
    );
    assert!(!review("", &objects, label(), true).denies());

    let claim = create(&slice("web-1", &[A]).labelled(keys::MANAGED_BY, keys::MIRROR_CONTROLLER));
    let verdict = review("", &[selector_service()], claim, true);
    assert!(verdict.denies() && !verdict.findings.iter().any(Finding::is_doubtful));
}

#[test]
fn the_way_to_slices_stays_open_when_every_rule_denies() {
    let (mirrored, replacement) = (endpoints(&[A]), slice("web-1", &[A]));
    assert_eq!(said(&deny_everything(), &[service(), mirrored.clone()], create(&replacement)), ["duplicate-slices"]);
    let objects = [service(), mirrored.clone(), replacement.clone()];
    assert_eq!(
        said(&deny_everything(), &objects, update(&mirrored, &skipped(mirrored.clone()))),
        ["endpoints-deprecated"]
    );
    assert!(!review(&deny_everything(), &[service(), controller_slice(&[A])], create(&replacement), false).denies());
}

#[test]
fn the_stronger_of_two_rules_about_a_split_speaks() {
    let objects = [service(), slice("web-1", &[A])];
    let with = |rules: &str| {
        said(&format!("rules: {{endpoints-deprecated: off, {rules}}}"), &objects, create(&endpoints(&[A])))
    };
    assert_eq!(with(""), ["skip-mirror-required"]);
    assert_eq!(with("duplicate-slices: deny"), ["!duplicate-slices"]);
    assert_eq!(with("skip-mirror-required: off"), ["duplicate-slices"]);
}

#[test]
fn warn_mode_keeps_count_of_what_it_would_deny() {
    let write = create(&endpoints(&[A]).labelled(keys::SKIP_MIRROR, "yes"));
    let findings = review("mode: warn", &[service()], write, false).findings;
    assert_eq!(names(&findings), ["endpoints-deprecated", "skip-mirror-invalid"]);
    assert_eq!(
        findings.iter().map(|finding| finding.decision == crate::model::Decision::WouldDeny).collect::<Vec<_>>(),
        [false, true]
    );
}

#[test]
fn an_annotation_allows_only_the_rules_that_it_names() {
    let allowed = endpoints(&[A])
        .labelled(keys::SKIP_MIRROR, "yes")
        .with("metadata: {annotations: {sliceguard.io/allow: 'x, skip-mirror-invalid'}}");
    assert_eq!(said("", &[service()], create(&allowed)), ["endpoints-deprecated"]);
    assert_eq!(
        said("overrides: {annotation: false}", &[service()], create(&allowed)),
        ["endpoints-deprecated", "!skip-mirror-invalid"]
    );
}

#[test]
fn a_restore_label_protects_only_the_write_that_brings_it() {
    let restored = endpoints(&[A]).labelled("velero.io/restore-name", "nightly");
    let invalid = restored.clone().labelled(keys::SKIP_MIRROR, "yes");
    assert!(!review("", &[service()], create(&invalid), false).denies());
    assert!(review("", &[service()], update(&restored, &invalid), false).denies());
    assert!(review("restoreLabels: []", &[service()], create(&invalid), false).denies());
}

#[test]
fn a_selector_service_with_no_known_slice_is_assumed_to_have_one() {
    let findings = review("", &[], update(&selector_service(), &service()), false).findings;
    assert_eq!(names(&findings), ["orphaned-slice"]);
    let undo = "put the selector back: kubectl -n shop set selector service web app=web";
    let forward = "first write a slice for the new backends yourself, and then have the outdated slices and Endpoints deleted: \
                   sliceguard repair -n shop web --apply";
    assert_eq!(findings[0].fix_text(), format!("if this is a mistake, {undo} ; otherwise {forward}"));
}

#[test]
fn a_slice_that_moves_is_judged_in_both_groups() {
    let objects = [service(), slice("web-1", &[A])];
    let moved = slice("web-1", &[A]).labelled(keys::SERVICE_NAME, "other");
    assert_eq!(said("", &objects, update(&objects[1], &moved)), ["no-backends", "missing-service"]);
}

#[test]
fn owners_in_other_groups_and_of_other_kinds_count() {
    let other = service().with("metadata: {name: other}");
    let owned = |owner: &str| {
        create(&slice("web-1", &[A]).with(&format!("metadata: {{ownerReferences: [{{{owner}, uid: {SERVICE_UID}}}]}}")))
    };
    assert!(said("", &[service(), other], owned("apiVersion: v1, kind: Service, name: other")).is_empty());
    assert!(said("", &[service()], owned("apiVersion: serving.knative.dev/v1, kind: Service, name: other")).is_empty());
    assert_eq!(
        said("", &[service()], owned("apiVersion: v1, kind: Service, name: other")),
        ["no-backends", "!stale-owner"]
    );
}

#[test]
fn an_unreadable_member_holds_back_only_what_rests_on_other_objects() {
    let (config, mut index) = (Config::default(), index(&[service(), slice("web-2", &[B])]));
    let unreadable = slice("web-1", &[]).with("{metadata: {namespace: shop}, endpoints: 7}");
    let raw = serde_json::value::to_raw_value(&unreadable).unwrap();
    index.store(crate::cluster::decode::item(crate::index::Source::Objects(crate::model::Kind::EndpointSlice), &raw));
    let origin = Origin::Review { mode: Mode::Enforce, dry_run: false, may_wait: true };
    let evaluation =
        Engine::offline(&config, None).evaluate_all(index.view(), NAMESPACE, &[create(&endpoints(&[A]))], origin);
    assert_eq!(names(&evaluation.findings), ["endpoints-deprecated"]);
    assert!(names(&evaluation.held_back).contains(&"skip-mirror-required".into()));
    assert!(evaluation.gaps.iter().all(|gap| gap.to_string().contains("web-1")) && evaluation.gaps.len() == 1);
}

#[test]
fn a_monitor_learns_nothing_of_another_namespace_and_too_many_are_a_gap() {
    let spec = "namespaceSelector: {any: true}, selector: {}, endpoints: [{port: nope}]";
    let monitor = |name: &str| {
        object("monitoring.coreos.com/v1", "ServiceMonitor", name, spec).with("metadata: {namespace: other}")
    };
    let findings = review("", &[service(), slice("web-1", &[A])], create(&monitor("spy")), false).findings;
    let said: String = findings.iter().map(|it| it.message.clone() + &it.fix_text()).collect();
    assert!(!findings.is_empty() && ["web", "http", "shop"].iter().all(|word| !said.contains(word)), "{said}");

    let pair = |number| [service().with(&format!("metadata: {{name: s{number}}}")), monitor(&format!("m{number}"))];
    let objects: Vec<_> = (0..150).flat_map(pair).collect();
    let evaluation = review("", &objects, update(&service(), &service().labelled("team", "a")), false);
    assert!(
        evaluation.gaps.iter().any(|gap| gap.reason.contains("too many Services")) && !evaluation.held_back.is_empty()
    );
}

#[test]
fn a_release_is_warned_of_what_it_breaks_and_never_denied_halfway() {
    let released = |object: Value| object.with("metadata: {annotations: {meta.helm.sh/release-name: shop}}");
    let objects = [selector_service(), deployment("web", "app: web", "{name: http, containerPort: 80}")].map(released);
    let with = |patch: &str| {
        review(&deny_everything(), &objects, update(&objects[0], &objects[0].clone().with(patch)), false).findings
    };
    let broken = with("spec: {ports: [{name: http, port: 80, targetPort: web}]}");
    assert_eq!(names(&broken), ["unknown-target-port"]);
    assert_eq!(broken[0].awaits.as_ref().map(|key| key.kind), Some(crate::model::Kind::Deployment));
    assert_eq!(with("spec: {ports: [{name: http, port: 80}, {name: new, port: 81, targetPort: new}]}"), []);
}

#[test]
fn what_a_neighbour_or_a_former_group_already_drew_does_not_deny() {
    let named = slice("web-1", &["db.example.com"]).with("addressType: FQDN");
    assert_eq!(said(&deny_everything(), std::slice::from_ref(&named), create(&service())), ["ignored-backend"]);
    let stray = slice("web-1", &[A]);
    assert_eq!(
        said(&deny_everything(), &[], update(&stray, &stray.clone().labelled(keys::SERVICE_NAME, "other"))),
        ["missing-service"]
    );
    let drained = named
        .clone()
        .labelled(keys::MANAGED_BY, keys::MIRROR_CONTROLLER)
        .with("endpoints: [{addresses: [db.example.com], conditions: {ready: false}}]");
    assert!(!review("", &[service()], update(&named, &drained), false).denies(), "a change of readiness is a failover");
}

#[test]
fn the_ways_forward_are_not_themselves_denied() {
    let denies = |objects: &[Value], write: Write| review(&deny_everything(), objects, write, false).denies();
    let skipped = skipped(endpoints(&[B]));
    assert!(!denies(
        &[service(), slice("web-1", &[A])],
        update(&skipped, &skipped.clone().labelled(keys::SKIP_MIRROR, "false"))
    ));
    let ipv6 = slice("web-1", &["2001:db8::1"]).with("addressType: IPv6");
    assert!(!denies(&[service(), endpoints(&[A, "2001:db8::1"])], create(&ipv6)), "it only repeats the mirror");

    let lock = endpoints(&[A]).with("metadata: {annotations: {leader: db-0}}");
    let leftover = endpoints(&[A])
        .with("metadata: {managedFields: [{manager: kube-controller-manager, fieldsV1: {'f:subsets': {}}}]}");
    for object in [lock, leftover] {
        let verdict =
            review("", &[service()], update(&object, &object.clone().labelled(keys::SKIP_MIRROR, "true")), false);
        assert!(
            verdict.denies() && verdict.findings.iter().all(|finding| !finding.fix_text().contains("convert -")),
            "convert leaves these alone"
        );
    }
}

#[test]
fn the_cap_holds_for_subsets_that_share_a_port_with_an_app_protocol() {
    let subset = |third: usize| {
        let addresses: Vec<_> = (0..600)
            .map(|number| json!({"ip": format!("198.18.{}.{}", third + number / 250, number % 250 + 1)}))
            .collect();
        json!({"addresses": addresses, "ports": [{"name": "http", "port": 8080, "appProtocol": "http"}]})
    };
    let mut large = endpoints(&[]);
    large["subsets"] = json!([subset(0), subset(10)]);
    let findings = review("", &[large], create(&service()), false).findings;
    assert!(findings[0].message.ends_with("other 200 get no traffic"), "{findings:?}");
}

#[test]
fn a_mirror_that_has_to_recycle_a_slice_while_it_makes_two_families_is_unknown() {
    let mirror = slice("web-abcde", &[A]).labelled(keys::MANAGED_BY, keys::MIRROR_CONTROLLER);
    let is_unknown = |port: &str| {
        let mut both = endpoints(&[A, "2001:db8::1"]);
        both["subsets"][0]["ports"][0]["name"] = port.into();
        crate::forecast::Forecast::of(
            index(&[service(), both, mirror.clone()]).group(NAMESPACE, "web"),
            crate::model::Environment::default(),
        )
        .unknown
    };
    assert_eq!((is_unknown("http"), is_unknown("other")), (false, true));
}
