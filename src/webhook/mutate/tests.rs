use proptest::prelude::*;
use serde::Deserialize as _;

use super::*;
use crate::fixtures::*;
use crate::model::wire;

const ALL: Mutation = Mutation { managed_by: true, owner_reference: true, skip_mirror: true };
const A: &str = "192.0.2.1";
const B: &str = "192.0.2.2";

fn group() -> Forecast {
    Forecast::of(
        index(&[service(), slice("web-1", &[A])]).group(NAMESPACE, "web"),
        crate::model::Environment::default(),
    )
}

fn apply(changes: &[Change], mut object: Value) -> Value {
    let metadata = wire::Object::deserialize(&object).unwrap().metadata;
    json_patch::patch(&mut object, &patch(changes, &metadata)).unwrap();
    object
}

fn auto_labelled(ips: &[&str]) -> Value {
    apply(&[Change::SetSkipMirror], endpoints(ips))
}

#[test]
fn endpoints_are_labelled_only_when_slices_list_all_their_backends() {
    let changes = |object: Value| additions(&ALL, Some(&group()), &create(&object), None);
    assert_eq!(changes(endpoints(&[A])), [Change::SetSkipMirror]);
    for object in [
        endpoints(&[A, B]),
        endpoints(&[]),
        endpoints(&[A]).labelled(keys::SKIP_MIRROR, "false"),
        endpoints(&[A]).with("metadata: {annotations: {leader: db-0}}"),
        endpoints(&[A]).with("subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{name: http, port: 9090}]}]"),
    ] {
        assert_eq!(changes(object.clone()), [], "{object}");
    }
    assert_eq!(additions(&ALL, None, &create(&endpoints(&[A])), None), []);
}

#[test]
fn our_label_comes_off_when_it_would_hide_a_backend() {
    let failover = update(&auto_labelled(&[A]), &auto_labelled(&[B]));
    assert_eq!(withdrawal(Some(&group()), &failover), Some(Change::UnsetSkipMirror));
    assert_eq!(withdrawal(Some(&group()), &create(&auto_labelled(&[B]))), Some(Change::OverruleSkipMirror));
    let back = update(&auto_labelled(&[B]), &auto_labelled(&[A]));
    assert_eq!(withdrawal(Some(&group()), &back), None);
    assert_eq!(withdrawal(None, &back), Some(Change::UnsetSkipMirror));
    assert_eq!(withdrawal(None, &update(&auto_labelled(&[A, B]), &auto_labelled(&[A]))), None);
}

#[test]
fn our_label_stays_ours_when_a_writer_replaces_the_annotations() {
    let stored = |new: Value| {
        let change = withdrawal(Some(&group()), &update(&auto_labelled(&[A]), &new));
        apply(&Vec::from_iter(change), new)["metadata"].take()
    };
    let unmarked = |ips| auto_labelled(ips).with("metadata: {annotations: null}");
    assert_eq!(stored(unmarked(&[A])), auto_labelled(&[A])["metadata"]);
    assert!(!stored(unmarked(&[B])).to_string().contains("skip-mirror"));
    assert_eq!(stored(endpoints(&[A])), endpoints(&[A])["metadata"]);
}

#[test]
fn somebody_elses_label_is_left_alone() {
    let theirs = |ips| endpoints(ips).labelled(keys::SKIP_MIRROR, "true");
    assert_eq!(withdrawal(Some(&group()), &update(&theirs(&[A]), &theirs(&[B]))), None);
    let changed = auto_labelled(&[A]).labelled(keys::SKIP_MIRROR, "false");
    assert_eq!(withdrawal(Some(&group()), &update(&auto_labelled(&[A]), &changed)), Some(Change::ForgetSkipMirror));
}

#[test]
fn a_manager_is_a_valid_label_and_never_a_reserved_one() {
    assert_eq!(manager_label("kubectl-client-side-apply").as_deref(), Some("kubectl-client-side-apply"));
    assert_eq!(manager_label(" My Operator/v2 ").as_deref(), Some("My-Operator-v2"));
    assert_eq!(manager_label(keys::SLICE_CONTROLLER), None);
    assert_eq!(manager_label("///"), None);
}

proptest! {
    #[test]
    fn patches_apply_and_are_idempotent(
        is_slice: bool,
        labels in prop::sample::select(vec!["{}", "labels: null", "labels: {endpointslice.kubernetes.io/managed-by: null}", "labels: {a~b/c: d}"]),
        annotations in prop::sample::select(vec!["{}", "annotations: {}", "annotations: {a: b}", "annotations: {sliceguard.io/auto-skip-mirror: 'true'}"]),
        field_manager in ".{0,80}",
    ) {
        let object = if is_slice { slice("web-2", &[B]) } else { endpoints(&[A]) };
        let object = object.with(&format!("metadata:\n  {labels}")).with(&format!("metadata:\n  {annotations}"));
        let changes = |object: &Value| super::changes(Some(&ALL), Some(&group()), &create(object), Some(&field_manager));
        let patched = apply(&changes(&object), object.clone());
        prop_assert_eq!(changes(&patched), []);
        prop_assert_eq!(changes(&object).is_empty(), patched == object);
        let label = patched["metadata"]["labels"][keys::MANAGED_BY].as_str().unwrap_or("a");
        prop_assert!(label.len() <= 63 && label.starts_with(char::is_alphanumeric) && label.ends_with(char::is_alphanumeric));
    }
}
