//! Answering a probe by `doctor`.

use super::{Response, Review, Subject};
use crate::model::probe::{Receipt, UNSEEN};
use crate::model::{Kind, Mode, keys};

impl Review {
    pub fn is_probe(&self) -> bool {
        matches!(&self.subject, Subject::Write { metadata, .. } if self.dry_run && metadata.annotation(keys::PROBE).is_some())
    }
}

impl Response {
    pub fn acknowledge_probe(&mut self, mode: Mode, is_foreign: bool, unseen: impl Iterator<Item = Kind>) {
        let receipt = match mode {
            Mode::Off => Receipt::Off,
            _ if is_foreign => Receipt::Foreign,
            _ if self.audit_annotations.unchecked.is_some() => Receipt::Unchecked,
            _ => Receipt::Checked,
        };
        self.warnings.push(receipt.to_string());
        self.warnings.extend(unseen.map(|kind| format!("{UNSEEN}{}", kind.unique_name())));
    }
}
