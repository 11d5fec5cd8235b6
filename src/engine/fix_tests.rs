//! Nothing that sliceguard advises or patches takes traffic away or hides it from a reader, over random groups.

use std::collections::BTreeSet;
use std::net::IpAddr;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde::Deserialize as _;
use serde_json::{Value, json};

use super::{Engine, Origin};
use crate::config::{Config, Mutation};
use crate::fixtures::*;
use crate::forecast::Forecast;
use crate::index::Index;
use crate::migration::plan::{self, FullObject, Snapshot};
use crate::model::{
    Backend, Command, Controllers, Digest, Environment, Manager, Mode, Object, Port, Proxy, Remedy, RuleId, Write,
    keys, wire,
};
use crate::traffic::{AddressPort, Traffic};
use crate::webhook::mutate;

const NO_MIRRORING: Environment = Environment {
    version: None,
    controllers: Controllers { endpoints: true, mirroring: false },
    proxy: Proxy::KubeProxy,
};

fn ports() -> impl Strategy<Value = Value> {
    subsequence(vec![json!({"name": "admin", "port": 81}), json!({"name": "http", "port": 8080})], 1..=2)
        .prop_map(Value::from)
}

fn node() -> impl Strategy<Value = Option<&'static str>> {
    select(vec![None, Some("a"), Some("b")])
}

fn any_service() -> impl Strategy<Value = Value> {
    let shapes = vec![
        "{}",
        "{}",
        "spec: {internalTrafficPolicy: Local}",
        "spec: {clusterIP: None}",
        "spec: {type: NodePort, externalTrafficPolicy: Local}",
    ];
    (select(shapes), prop_oneof![4 => ports(), 1 => Just(json!([{"port": 80}]))])
        .prop_map(|(shape, ports)| service().with(shape).with(&format!("spec: {{ports: {ports}}}")))
}

fn any_endpoints() -> impl Strategy<Value = Value> {
    (1..3_u8, node(), ports(), any::<bool>()).prop_map(|(host, node, ports, is_leftover)| {
        let mut object = if is_leftover { controller_endpoints(&[]) } else { endpoints(&[]) };
        object["subsets"] =
            json!([{"addresses": [{"ip": format!("192.0.2.{host}"), "nodeName": node}], "ports": ports}]);
        object
    })
}

fn any_slices() -> impl Strategy<Value = Vec<Value>> {
    let conditions =
        select(vec![json!({}), json!({}), json!({"ready": false}), json!({"ready": false, "terminating": true})]);
    let marks = select(vec![
        "{}",
        "{}",
        "{}",
        "metadata: {deletionTimestamp: now}",
        "metadata: {labels: {service.kubernetes.io/headless: ''}}",
    ]);
    let one = (1..3_u8, node(), conditions, ports(), any::<bool>(), marks);
    let one = one.prop_map(|(host, node, conditions, ports, is_orphan, mark)| {
        let mut object = if is_orphan { controller_slice(&[]) } else { slice("", &[]) }.with(mark);
        object["endpoints"] =
            json!([{"addresses": [format!("192.0.2.{host}")], "nodeName": node, "conditions": conditions}]);
        object["ports"] = ports;
        object
    });
    let named = |(place, slice): (usize, Value)| slice.with(&format!("metadata: {{name: web-{place}}}"));
    prop::collection::vec(one, 0..4).prop_map(move |slices| slices.into_iter().enumerate().map(named).collect())
}

/// Each entry point, family and port that has a backend, from each node. This does not use `lost_in`, which the rules do.
/// Also whether any slice lists a ready address, since another proxy may use what the model does not.
fn served(forecast: &Forecast) -> BTreeSet<String> {
    let traffic = Traffic::of(forecast);
    let from = |node: &'static str| {
        let traffic = &traffic;
        let reaches = move |route: &crate::traffic::Route<'_>| {
            traffic.destinations(route).iter().any(|it| !route.local || it.backend.node == Digest::of(node))
        };
        traffic.routes().filter(reaches).map(move |route| format!("{route} from {node}"))
    };
    let lists_ready = forecast.slices.iter().any(|slice| slice.backends.iter().any(Backend::is_ready));
    from("a").chain(from("b")).chain(lists_ready.then(|| "a ready address".into())).collect()
}

/// What running the command writes, among these objects. The first is the Service, and the second its Endpoints.
fn writes_of(command: &Command, forecast: &Forecast, objects: &[Value]) -> Vec<Write> {
    let (service, endpoints) = (&objects[0], &objects[1]);
    let deleting = |goes: &dyn Fn(&crate::model::Slice) -> bool| {
        let slices = forecast.stored.slices.iter().filter(|slice| goes(slice));
        slices
            .map(|slice| Write::Delete { old: Object::Slice(slice.clone()).into(), orphan_dependents: false })
            .collect()
    };
    match command {
        Command::DeleteSlice(name) => deleting(&|slice| slice.meta.name == name),
        Command::DeleteControllerSlices => deleting(&|slice| slice.manager == Manager::Controller),
        Command::DeleteAllSlices => deleting(&|_| true),
        Command::Describe(..) | Command::HelmHistory { .. } | Command::PreviousLog { .. } => Vec::new(),
        Command::HelmRollback { .. } => panic!("Helm wrote none of these"),
        Command::SetSkipMirror => vec![update(endpoints, &skipped(endpoints.clone()))],
        // With the label that was refused for want of these slices.
        Command::Convert => {
            let slices = crate::migration::slices::slices(&serde_json::from_value(endpoints.clone()).unwrap()).unwrap();
            slices
                .iter()
                .map(|slice| create(&json!(slice)))
                .chain([update(endpoints, &skipped(endpoints.clone()))])
                .collect()
        }
        Command::Repair => {
            let whole = objects.iter().map(|it| FullObject::new(version(it).object.kind(), it.clone()).unwrap());
            let snapshot = Snapshot::new(NAMESPACE, "web", whole.collect(), Environment::default());
            let deleted = plan::repair(&snapshot, &Config::default()).steps.into_iter().filter_map(|step| match step {
                plan::Step::Delete(object) => Some(delete(&object.value)),
                plan::Step::Await(_) => None,
                other => panic!("repair only deletes: {other:?}"),
            });
            deleted.collect()
        }
        Command::SetSelector(selector) => {
            let mut changed = service.clone();
            changed["spec"]["selector"] = selector.pairs().collect();
            vec![update(service, &changed)]
        }
    }
}

/// The ready backends of port `http` that get traffic and that Prometheus does not find. An orphan has a finding of its own.
fn unscraped(forecast: &Forecast) -> Vec<IpAddr> {
    let (traffic, is_http) = (Traffic::of(forecast), |ports: &[Port]| ports.iter().any(|port| port.name == "http"));
    let subsets = forecast.stored.endpoints.iter().flat_map(|it| &it.subsets).filter(|it| is_http(&it.ports));
    let targets: Vec<_> = if forecast.stored.selects_pods() {
        let of_pods = forecast.managed_by(&Manager::Controller).filter(|it| is_http(&it.ports));
        of_pods.flat_map(|it| it.backends.iter()).map(|it| it.ip).collect()
    } else {
        subsets.flat_map(|it| it.backends.iter()).map(|it| it.ip).collect()
    };
    let reached = traffic.routes().flat_map(|route| traffic.destinations(&route));
    let counted =
        reached.filter(|it| it.backend.is_ready() && is_http(&it.slice.ports) && !forecast.is_orphan(it.slice));
    counted.map(|it| it.backend.ip).filter(|ip| !targets.contains(ip)).collect()
}

fn forecast(objects: &[Value]) -> Forecast {
    Forecast::of(index(objects).group(NAMESPACE, "web"), Environment::default())
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    #[test]
    fn no_command_in_a_fix_takes_traffic_away(service in any_service(), endpoints in any_endpoints(), slices in any_slices(), is_mirrored: bool, proxy in select(vec!["kube-proxy", "other"])) {
        let stored = if is_mirrored { endpoints.clone() } else { skipped(endpoints.clone()) };
        let objects = [vec![service, stored.clone()], slices].concat();
        let config = Config::parse(&format!("proxy: {proxy}")).unwrap();
        let engine = Engine::offline(&config, None);
        let (index, label) = (index(&objects), [update(&stored, &skipped(endpoints))]);
        let refusals = engine.evaluate_all(index.view(), NAMESPACE, &label, Origin::Files(Mode::Enforce)).findings.into_iter().filter(|it| it.action() == crate::model::Action::Deny);
        let before = forecast(&objects);
        for finding in engine.audit(index.view(), NAMESPACE, &[].into(), |_| true).findings.into_iter().chain(refusals) {
            let writes = finding.fix.forward.command.iter().flat_map(|command| writes_of(command, &before, &objects)).collect::<Vec<_>>();
            let after = before.after(&Vec::from_iter(&writes));
            prop_assert!(served(&before).is_subset(&served(&after)), "{}: {}", finding.message, finding.fix_text());
            if writes.iter().all(|write| matches!(write, Write::Delete { .. })) {
                // The mirroring controller may be off or stalled.
                let (now, then) = (Forecast::of(before.stored.clone(), NO_MIRRORING), Forecast::of(after.stored, NO_MIRRORING));
                prop_assert!(served(&now).is_subset(&served(&then)), "with no mirror: {}", finding.fix_text());
            }
        }
    }

    #[test]
    fn after_a_fix_a_monitor_sees_every_backend_or_a_finding_says_so(service in any_service(), endpoints in any_endpoints(), slices in any_slices(), is_mirrored: bool, has_selector: bool) {
        let service = service.labelled("app", "web").with(if has_selector { "spec: {selector: {app: web}}" } else { "{}" });
        let objects = [vec![service, if is_mirrored { endpoints } else { skipped(endpoints) }], slices].concat();
        let (config, before) = (Config::default(), forecast(&objects));
        let audit = |index: &Index| Engine::offline(&config, None).audit(index.view(), NAMESPACE, &[].into(), |_| true).findings;
        for finding in audit(&index(&[&objects[..], &[monitor("http")]].concat())) {
            let advice = &finding.fix.forward;
            prop_assert!(advice.remedy != Some(Remedy::OwnSlice), "the monitor would not see that slice: {}", finding.message);
            let writes: Vec<_> = advice.command.iter().flat_map(|command| writes_of(command, &before, &objects)).collect();
            let (after, mut fixed) = (before.after(&Vec::from_iter(&writes)), index(&[monitor("http")]));
            after.stored.objects().for_each(|object| fixed.insert(NAMESPACE, object));
            let is_said = audit(&fixed).iter().any(|it| [RuleId::EndpointsStillRead, RuleId::BrokenReference].contains(&it.rule));
            prop_assert!(is_said || unscraped(&after).is_empty(), "{}: {:?}", finding.fix_text(), unscraped(&after));
        }
    }

    #[test]
    fn an_undo_brings_back_the_traffic_that_a_change_of_selector_took(service in any_service(), endpoints in any_endpoints(), slices in any_slices(), selector in select(vec!["null", "{app: www}"])) {
        let old = service.with("spec: {selector: {app: web}}");
        let new = old.clone().with(&format!("spec: {{selector: {selector}}}"));
        let objects = [vec![old.clone(), endpoints, deployment("web", "app: web", "")], slices].concat();
        let config = Config::default();
        let (engine, index, change) = (Engine::offline(&config, None), index(&objects), [update(&old, &new)]);
        let findings = engine.evaluate_all(index.view(), NAMESPACE, &change, Origin::Files(Mode::Enforce)).findings;
        let undos: Vec<_> = findings.iter().filter_map(|finding| finding.fix.undo.as_ref()?.command.as_ref()).collect();
        prop_assert!(!undos.is_empty(), "{findings:?}");
        let before = forecast(&objects);
        let changed = before.after(&[&change[0]]);
        for undo in undos {
            let undone = changed.after(&Vec::from_iter(&writes_of(undo, &changed, &[new.clone(), objects[1].clone()])));
            prop_assert_eq!(undone.service(), before.service());
            prop_assert_eq!(served(&undone), served(&before));
        }
    }

    #[test]
    fn covering_all_at_once_is_covering_each(service in any_service(), endpoints in any_endpoints(), slices in any_slices()) {
        let group = forecast(&[vec![service, endpoints], slices].concat());
        let (traffic, endpoints) = (Traffic::now(&group), group.stored.endpoints.as_deref().unwrap());
        prop_assert_eq!(traffic.covers_all(endpoints), AddressPort::of_endpoints(endpoints).all(|entry| traffic.covers(entry)));
    }

    #[test]
    fn no_patch_takes_traffic_away(service in any_service(), first in any_endpoints(), second in any_endpoints(), slices in any_slices()) {
        let settings = Mutation { managed_by: true, owner_reference: true, skip_mirror: true };
        let others = [vec![service], slices].concat();
        let with = |endpoints: &Value| forecast(&[&others[..], std::slice::from_ref(endpoints)].concat());
        let patched = |before: &Forecast, write: Write, mut object: Value| {
            let changes = mutate::changes(Some(&settings), Some(before), &write, None);
            let patch = mutate::patch(&changes, &wire::Object::deserialize(&object).unwrap().metadata);
            json_patch::patch(&mut object, &patch).unwrap();
            object
        };
        let created = patched(&forecast(&others), create(&first), first.clone());
        prop_assert!(served(&with(&first)).is_subset(&served(&with(&created))), "{created}");

        // A failover that keeps our label must reach traffic as it would without.
        let mut moved = created.clone();
        moved["subsets"] = second["subsets"].clone();
        let updated = patched(&with(&created), update(&created, &moved), moved.clone());
        let plain = moved.labelled(keys::SKIP_MIRROR, "false");
        prop_assert!(served(&with(&plain)).is_subset(&served(&with(&updated))), "{updated}");
    }
}
