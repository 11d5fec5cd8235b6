use std::collections::BTreeMap;

use proptest::prelude::*;

use super::*;
use crate::fixtures::{self, With};
use crate::model::{Neighbour, keys};

const NAMES: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Debug)]
enum Operation {
    /// A slice names the Service at `link`, or none if that is out of range.
    Store {
        kind: usize,
        namespace: usize,
        name: usize,
        link: usize,
        readable: bool,
    },
    Remove {
        kind: usize,
        namespace: usize,
        name: usize,
    },
    BeginListing(usize),
    EndListing(usize),
}

fn step() -> impl Strategy<Value = Operation> {
    let store = (0..3_usize, 0..2_usize, 0..3_usize, 0..4_usize, prop::bool::weighted(0.9));
    prop_oneof![
        6 => store.prop_map(|(kind, namespace, name, link, readable)| Operation::Store { kind, namespace, name, link, readable }),
        2 => (0..3_usize, 0..2_usize, 0..3_usize).prop_map(|(kind, namespace, name)| Operation::Remove { kind, namespace, name }),
        1 => (0..3_usize).prop_map(Operation::BeginListing),
        1 => (0..3_usize).prop_map(Operation::EndListing),
    ]
}

fn object(kind: Kind, name: &str, link: usize) -> Object {
    let mut object = match kind {
        Kind::Service => fixtures::service(),
        Kind::Endpoints => fixtures::endpoints(&[&format!("192.0.2.{link}")]),
        _ => fixtures::slice(name, &[]).labelled(keys::SERVICE_NAME, NAMES.get(link).unwrap_or(&"")),
    };
    object["metadata"]["name"] = name.into();
    fixtures::version(&object).object
}

proptest! {
    #[test]
    fn the_index_equals_a_naive_model(steps in prop::collection::vec(step(), 0..60)) {
        let mut index = Index::default();
        // Kind, namespace and name, to the object, whether it is readable, and whether this listing has shown it.
        let mut model: BTreeMap<(Kind, &str, &str), (Object, bool, bool)> = BTreeMap::new();
        for step in steps {
            match step {
                Operation::Store { kind, namespace, name, link, readable } => {
                    let (kind, namespace, name) = (Kind::MEMBERS[kind], NAMES[namespace], NAMES[name]);
                    let object = object(kind, name, link);
                    let service = object.service_name().cloned().unwrap_or_default();
                    let content = if readable { Content::Object(object.clone()) } else { Content::Unreadable { kind, service, gap: Gap::new(Unread::Everything, "").into() } };
                    index.store(Item { namespace: namespace.into(), name: name.into(), content });
                    model.insert((kind, namespace, name), (object, readable, true));
                }
                Operation::Remove { kind, namespace, name } => {
                    index.remove(Source::Objects(Kind::MEMBERS[kind]), NAMES[namespace], &NAMES[name].into());
                    model.remove(&(Kind::MEMBERS[kind], NAMES[namespace], NAMES[name]));
                }
                Operation::BeginListing(kind) => {
                    index.begin_listing(Source::Objects(Kind::MEMBERS[kind]));
                    model.iter_mut().filter(|(key, _)| key.0 == Kind::MEMBERS[kind]).for_each(|(_, value)| value.2 = false);
                }
                Operation::EndListing(kind) => {
                    let source = Source::Objects(Kind::MEMBERS[kind]);
                    index.not_relisted(source).iter().for_each(|(namespace, name)| index.remove(source, namespace, name));
                    model.retain(|key, value| key.0 != Kind::MEMBERS[kind] || value.2);
                }
            }
        }
        for kind in Kind::MEMBERS {
            prop_assert_eq!(index.count(Source::Objects(kind)), model.keys().filter(|key| key.0 == kind).count());
        }
        for (namespace, name) in NAMES.iter().flat_map(|namespace| NAMES.map(|name| (*namespace, name))) {
            let members = || model.iter().filter(|(key, value)| key.1 == namespace && value.0.service_name().is_some_and(|service| service == name));
            let readable: Vec<_> = members().filter(|(_, value)| value.1).map(|(_, value)| value.0.clone()).collect();
            prop_assert_eq!(index.group(namespace, name).objects().collect::<Vec<_>>(), readable);
            prop_assert_eq!(index.view().is_unreadable(namespace, name), members().any(|(_, value)| !value.1));
            for kind in Kind::MEMBERS {
                let want = model.get(&(kind, namespace, name)).filter(|value| value.1).map(|value| value.0.clone());
                prop_assert_eq!(index.get(namespace, kind, name), want);
            }
        }
        prop_assert_eq!(index.namespaces().is_empty(), model.is_empty(), "an empty namespace takes no memory");
    }
}

#[test]
fn a_namespace_that_a_relist_does_not_show_loses_its_mode() {
    let mut index = Index::default();
    index.store(Item { namespace: "a".into(), name: "a".into(), content: Content::Namespace(Some(Mode::Warn)) });
    assert_eq!(index.mode("a"), Some(Mode::Warn));
    index.begin_listing(Source::Namespaces);
    for (namespace, name) in index.not_relisted(Source::Namespaces) {
        index.remove(Source::Namespaces, &namespace, &name);
    }
    assert_eq!((index.mode("a"), index.count(Source::Namespaces)), (None, 0));
}

/// A Service, a Deployment, an Ingress or a ServiceMonitor, with labels and a target that depend on `variant`.
fn linked(kind: usize, name: &str, variant: usize) -> serde_json::Value {
    let labels = ["app: a", "app: b", "app: a, tier: x", "tier: x"][variant];
    let object = match kind {
        0 => fixtures::service()
            .with(&format!("{{metadata: {{labels: {{{labels}}}}}, spec: {{selector: {{{labels}}}}}}}")),
        1 => fixtures::deployment(name, labels, ""),
        2 => fixtures::ingress(NAMES[variant % 3], "number: 80"),
        _ => {
            let spec = format!("selector: {{matchLabels: {{{labels}}}}}, namespaceSelector: {{any: {}}}", variant > 1);
            fixtures::object("monitoring.coreos.com/v1", "ServiceMonitor", name, &spec)
        }
    };
    object.with(&format!("metadata: {{name: {name}}}"))
}

proptest! {
    #[test]
    fn links_find_what_a_scan_finds(steps in prop::collection::vec((0..4_usize, 0..3_usize, 0..5_usize), 0..40)) {
        const HERE: &str = fixtures::NAMESPACE;
        let (mut index, mut model) = (Index::default(), BTreeMap::new());
        for (kind, name, variant) in steps {
            let object = fixtures::version(&linked(kind, NAMES[name], variant % 4)).object;
            let key = object.key(HERE);
            if variant < 4 {
                index.insert(HERE, object.clone());
                model.insert(key, object);
            } else {
                index.remove(Source::Objects(key.kind), HERE, &key.name);
                model.remove(&key);
            }
        }
        let neighbours = || model.values().filter_map(Object::as_neighbour);
        for name in NAMES {
            let service = index.service(HERE, name);
            let is_selected = |it: &&Neighbour| service.zip(it.template.as_ref()).is_some_and(|(service, it)| service.selector.selects(&it.labels));
            let refers = |it: &&Neighbour| it.references.iter().any(|reference| reference.may_be_for(HERE, name, service));
            let links = index.view().links(Lookup::of(HERE, name, service));
            prop_assert!(links.selected.iter().map(|it| &*it.object).eq(neighbours().filter(is_selected)), "{links:?}");
            prop_assert!(links.referrals.iter().map(|it| &*it.referrer).eq(neighbours().filter(refers)), "{links:?}");
            for neighbour in neighbours() {
                let is_concerned = index.view().concerned(neighbour).contains(&(HERE.into(), name.into()));
                prop_assert_eq!(is_concerned, is_selected(&neighbour) || refers(&neighbour));
            }
        }
        for key in model.keys() {
            index.remove(Source::Objects(key.kind), HERE, &key.name);
        }
        prop_assert!(index.namespaces.is_empty(), "nothing is left behind");
    }
}
