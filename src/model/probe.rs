//! The receipt that the webhook gives for a probe by `doctor`.
//!
//! In mode `audit`, or with the rule off, a webhook that answers is as silent as one that is never called. So it gives
//! this one warning in every mode, and only to a dry run that asks for it. Further warnings name the kinds that it cannot
//! list, which `doctor` could not otherwise learn without more permissions.

use super::Kind;

/// Followed by the name of a kind.
pub const UNSEEN: &str = "sliceguard cannot list ";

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
pub fn unseen_kinds(warnings: &[String]) -> Vec<Kind> {
    let is_named =
        |kind: &Kind| warnings.iter().any(|warning| warning.strip_prefix(UNSEEN) == Some(kind.unique_name()));
    Kind::all().filter(is_named).collect()
}
