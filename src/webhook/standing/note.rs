//! A standing finding as a Kubernetes Event.

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;

use crate::cluster::break_annotation;
use crate::model::text::{cut, printable, shown};
use crate::model::{Breaks, EventId, Finding};

/// The API server refuses more.
const NOTE_BYTES: usize = 1024;
const INSTANCE_BYTES: usize = 128;

pub fn warning(id: &EventId, finding: &Finding, breaks: &Breaks, help: &str, instance: &str) -> Event {
    let mut event = event(id, "Warning", format!("{:?}", finding.rule), note(finding, help), instance);
    event.metadata.annotations = break_annotation(breaks).map(|annotation| [annotation].into());
    event
}

pub fn resolved(id: &EventId, instance: &str) -> Event {
    let note = format!("[{}] The finding about {} {} has ended.", id.rule, id.object.kind, shown(&id.object.name));
    event(id, "Normal", "Resolved".into(), note, instance)
}

fn event(id: &EventId, kind: &str, reason: String, note: String, instance: &str) -> Event {
    let regarding = &id.regarding;
    Event {
        metadata: ObjectMeta { name: Some(id.name()), namespace: Some(id.namespace().into()), ..ObjectMeta::default() },
        event_time: Some(MicroTime(Timestamp::now())),
        type_: Some(kind.into()),
        reason: Some(reason),
        action: Some("Audit".into()),
        reporting_controller: Some("sliceguard".into()),
        reporting_instance: Some(cut(printable(instance), INSTANCE_BYTES).into()),
        regarding: Some(ObjectReference {
            api_version: Some(regarding.kind.api_version()),
            kind: Some(regarding.kind.to_string()),
            namespace: Some(regarding.namespace.to_string()).filter(|namespace| !namespace.is_empty()),
            name: Some(regarding.name.to_string()),
            uid: id.uid.map(|uid| uid.to_string()),
            ..ObjectReference::default()
        }),
        note: Some(note),
        ..Event::default()
    }
}

/// The fix comes last and whole, since it may end in a command.
fn note(finding: &Finding, help: &str) -> String {
    let help = if help.is_empty() { String::new() } else { format!(" For help: {}", cut(help.into(), NOTE_BYTES / 4)) };
    let start = format!("[{}] {}.{help}", finding.rule, cut(finding.message.as_str().into(), NOTE_BYTES / 2));
    let whole = format!("{start} Fix: {}", finding.fix_text());
    let note =
        if whole.len() <= NOTE_BYTES { whole } else { format!("{start} See: sliceguard explain {}", finding.rule) };
    printable(&note).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{finding, index, service};
    use crate::model::{Advice, Command, RuleId};

    fn event_of(message: &str, slice: &str, instance: &str) -> Event {
        let found =
            finding(RuleId::OrphanedSlice, message, Advice::run("delete it", Command::DeleteSlice(slice.into())));
        warning(&index(&[service()]).view().event_of(&found).unwrap(), &found, &Breaks::new(), "#platform", instance)
    }

    #[test]
    fn replicas_agree_on_the_name_whatever_the_message() {
        let [a, b, other] =
            [("left", "a"), ("left", "b"), ("gone", "a")].map(|(message, pod)| event_of(message, "s", pod));
        assert_eq!(a.metadata.name, b.metadata.name);
        assert_eq!(a.metadata.name, other.metadata.name);
        assert_eq!(a.reason.unwrap(), "OrphanedSlice");
        assert_eq!(
            a.note.unwrap(),
            "[orphaned-slice] left. For help: #platform Fix: delete it: kubectl -n shop delete endpointslice s"
        );
    }

    #[test]
    fn a_long_note_fits_and_holds_no_half_command() {
        let note = event_of(&"é\n".repeat(900), &"s".repeat(600), "a").note.unwrap();
        assert!(note.len() <= NOTE_BYTES && !note.contains('\n') && note.ends_with("explain orphaned-slice"), "{note}");
    }
}
