//! The receipt that the webhook gives for a probe by `doctor`.
//!
//! In mode `audit`, or with the rule off, a webhook that answers is as silent as one that is never called. So it gives
//! this one warning in every mode, and only to a dry run that asks for it. Further warnings name the kinds that it cannot
//! list, which `doctor` could not otherwise learn without more permissions.

use super::{Response, Review, Subject};
use crate::model::{Kind, KindSet, Mode, keys};

/// Followed by the name of a kind.
const UNSEEN: &str = "sliceguard cannot list ";

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
pub enum Receipt {
    #[strum(to_string = "sliceguard checked this probe")]
    Checked,
    #[strum(to_string = "sliceguard received this probe, but could not check it")]
    Unchecked,
    #[strum(to_string = "sliceguard received this probe, but is off for this writer or namespace")]
    Off,
    #[strum(to_string = "sliceguard received this probe, but takes its caller for a tenant's pod")]
    Foreign,
}

/// The kinds that the webhook says it cannot list, in its warnings about a probe.
pub fn unseen_kinds(warnings: &[String]) -> KindSet {
    let is_named = |kind: &Kind| warnings.iter().any(|warning| warning.strip_prefix(UNSEEN) == Some(kind.name()));
    Kind::all().filter(is_named).collect()
}

impl Review {
    pub fn is_probe(&self) -> bool {
        matches!(&self.subject, Subject::Write { metadata, .. } if self.dry_run && metadata.annotation(keys::PROBE).is_some())
    }
}

impl Response {
    pub fn acknowledge_probe(&mut self, mode: Mode, is_foreign: bool, unseen: KindSet) {
        let receipt = match mode {
            Mode::Off => Receipt::Off,
            _ if is_foreign => Receipt::Foreign,
            _ if self.audit_annotations.unchecked.is_some() => Receipt::Unchecked,
            _ => Receipt::Checked,
        };
        self.warnings.push(receipt.to_string());
        self.warnings.extend(unseen.iter().map(|kind| format!("{UNSEEN}{kind}")));
    }
}
