//! The readiness report, as text.

use std::fmt::Write as _;

use crate::migration::plan::readiness::{ControllerVerdict, Readiness, Reason};
use crate::model::text::{printable, shown};
use crate::report::{BAD, BOLD, GOOD};

pub fn readiness(report: &Readiness) -> String {
    let mut text = format!("API server {}\n", shown(&report.server_version));
    text += &answer("mirroring controller", &report.mirroring_controller, "yes");
    let yes = match (&report.readers, report.api_servers) {
        (None, _) => "yes, if nothing reads them".into(),
        _ if report.logs_have_gaps => "yes, if nothing reads them that this incomplete log leaves out".into(),
        (_, Some(1)) => "yes".into(),
        (_, Some(count)) => format!("yes, if these are the logs of all {count} API servers"),
        (_, None) => "yes, if these are the logs of all API servers".into(),
    };
    text += &answer("Endpoints controller", &report.endpoints_controller, &yes);
    let _ = writeln!(text, "\n{BOLD}Who reads Endpoints?{BOLD:#}");
    match report.readers.as_deref() {
        None => text += "  Readers are unknown: give --audit-log a log that records reads of Endpoints.\n",
        Some([]) if report.logs_have_gaps => {
            text += "  Readers are unknown: this log shows none, but it is incomplete.\n";
        }
        Some([]) => text += "  Nobody but the control plane, in this log.\n",
        Some(readers) => {
            let _ = writeln!(text, "  {:>7} {:>7} {:>7}  {:<20} WHO", "GETS", "LISTS", "WATCHES", "LAST SEEN");
            for reader in readers {
                let who = format!("{} ({})", printable(&reader.user), shown(&reader.agent));
                let time = reader.last_seen.map(|time| time.to_string()).unwrap_or_default();
                let _ = writeln!(
                    text,
                    "  {:>7} {:>7} {:>7}  {time:<20.19} {who}",
                    reader.gets, reader.lists, reader.watches
                );
            }
        }
    }
    let _ = writeln!(text, "\n{BOLD}Who may read Endpoints, but not slices?{BOLD:#}");
    match report.rbac_subjects.as_deref() {
        None => text += "  Unknown: you may not list roles and their bindings.\n",
        Some([]) => text += "  Nobody.\n",
        Some(subjects) => text.extend(subjects.iter().map(|subject| format!("  {}\n", printable(subject)))),
    }
    text.extend(report.notes.iter().map(|note| format!("\n{note}\n")));
    text
}

fn answer(controller: &str, answer: &ControllerVerdict, yes: &str) -> String {
    let is_unknown = answer.blockers.iter().all(|blocker| blocker.reason == Reason::UnknownReaders);
    let (style, word) = if answer.ready { (GOOD, yes) } else { (BAD, if is_unknown { "not known" } else { "no" }) };
    let mut text = format!("\n{BOLD}Can the {controller} be switched off?{BOLD:#} {style}{word}{style:#}\n");
    for blocker in &answer.blockers {
        let name = printable(&blocker.name);
        let subject = match blocker.reason {
            Reason::UnknownReaders => String::new(),
            Reason::Reader => format!("{name} "),
            _ => format!("Service {}/{name}: ", shown(&blocker.namespace)),
        };
        let _ = writeln!(text, "  {subject}{}", blocker.message);
    }
    text.extend(
        answer.caveats.iter().map(|caveat| format!("  {}: {caveat}.\n", if answer.ready { "But" } else { "Also" })),
    );
    text
}
