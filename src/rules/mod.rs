//! The rules. Each is a pure function of a [`Case`], in a file of its own, with a page under `docs/rules`.
//!
//! A rule says what is so. Modes, exemptions and the promises are applied outside it, by the engine.

mod backend_list;
mod case;
#[cfg(test)]
mod table;

pub use self::case::Case;
use crate::model::{Action, Evidence, Facts, Field, RuleId, Severity, Violation};

mod backends_deleted;
mod broken_reference;
mod controller_owned;
mod duplicate_slices;
mod endpoints_deprecated;
mod endpoints_ignored;
mod endpoints_still_read;
mod ignored_backend;
mod leftover_endpoints;
mod mirror_incomplete;
mod missing_manager;
mod missing_mirror;
mod missing_service;
mod no_backends;
mod no_ready_pods;
mod orphaned_slice;
mod port_mismatch;
mod reserved_manager;
mod selector_takeover;
mod selector_too_wide;
mod selector_without_pods;
mod skip_mirror_invalid;
mod skip_mirror_misplaced;
mod skip_mirror_premature;
mod skip_mirror_required;
mod stale_mirror;
mod stale_owner;
mod stalled_controller;
mod target_port_ignored;
mod undeclared_target_port;
mod unknown_target_port;
mod unlinked_slice;
mod unreachable_api_backend;

impl RuleId {
    pub fn rule(self) -> &'static Rule {
        match self {
            Self::EndpointsDeprecated => &endpoints_deprecated::RULE,
            Self::EndpointsIgnored => &endpoints_ignored::RULE,
            Self::OrphanedSlice => &orphaned_slice::RULE,
            Self::DuplicateSlices => &duplicate_slices::RULE,
            Self::SelectorTakeover => &selector_takeover::RULE,
            Self::NoBackends => &no_backends::RULE,
            Self::MissingService => &missing_service::RULE,
            Self::SkipMirrorInvalid => &skip_mirror_invalid::RULE,
            Self::SkipMirrorRequired => &skip_mirror_required::RULE,
            Self::SkipMirrorPremature => &skip_mirror_premature::RULE,
            Self::SkipMirrorMisplaced => &skip_mirror_misplaced::RULE,
            Self::ReservedManager => &reserved_manager::RULE,
            Self::ControllerOwned => &controller_owned::RULE,
            Self::StaleOwner => &stale_owner::RULE,
            Self::MissingManager => &missing_manager::RULE,
            Self::UnlinkedSlice => &unlinked_slice::RULE,
            Self::PortMismatch => &port_mismatch::RULE,
            Self::IgnoredBackend => &ignored_backend::RULE,
            Self::MirrorIncomplete => &mirror_incomplete::RULE,
            Self::TargetPortIgnored => &target_port_ignored::RULE,
            Self::BackendsDeleted => &backends_deleted::RULE,
            Self::SelectorWithoutPods => &selector_without_pods::RULE,
            Self::UnknownTargetPort => &unknown_target_port::RULE,
            Self::UndeclaredTargetPort => &undeclared_target_port::RULE,
            Self::BrokenReference => &broken_reference::RULE,
            Self::SelectorTooWide => &selector_too_wide::RULE,
            Self::EndpointsStillRead => &endpoints_still_read::RULE,
            Self::NoReadyPods => &no_ready_pods::RULE,
            Self::StaleMirror => &stale_mirror::RULE,
            Self::StalledController => &stalled_controller::RULE,
            Self::MissingMirror => &missing_mirror::RULE,
            Self::LeftoverEndpoints => &leftover_endpoints::RULE,
            Self::UnreachableApiBackend => &unreachable_api_backend::RULE,
        }
    }
}

#[derive(Debug)]
pub struct Rule {
    pub default: Action,
    /// That of its usual case. A violation is rated by what it does to the traffic.
    pub severity: Severity,
    pub judges: Judges,
    pub scope: Scope,
    pub field: Field,
    /// What its violations rest on.
    pub facts: Facts,
    /// That of its usual case. Unless a rule says otherwise, its violations are confirmed by a live read.
    pub evidence: Evidence,
    /// A rule that describes the same thing, so that only one of the two is reported.
    pub repeats: Option<RuleId>,
    /// It only says that the Service is down, so it gives way to a critical finding of these, which say why.
    pub yields_to: &'static [RuleId],
    pub summary: &'static str,
    pub page: &'static str,
}

pub type Check = fn(&Case<'_>) -> Vec<Violation>;

/// A change is strong evidence and a state is weak, so a rule may have a check for each.
#[derive(Clone, Copy, Debug)]
pub enum Judges {
    /// Only what a cluster holds, so it never runs on a write.
    State(Check),
    /// Only what a write does.
    Change(Check),
    Both(Check),
    Each {
        change: Check,
        state: Check,
    },
}

/// What a rule looks at, and so which writes it is run for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The shape of one member of a group. Only that object can allow it.
    Object,
    /// The group as a whole.
    Group,
    /// The link from the Service to its workloads.
    Workloads,
    /// The link from the referrers to the Service.
    Referrers,
}

impl Rule {
    /// For the fields that most rules leave as they are.
    const USUAL: Self = Self {
        default: Action::Warn,
        severity: Severity::Warning,
        judges: Judges::Both(|_| Vec::new()),
        scope: Scope::Object,
        field: Field::Name,
        facts: Facts::of(&[]),
        evidence: Evidence::Absence,
        repeats: None,
        yields_to: &[],
        summary: "",
        page: "",
    };

    pub fn on_change(&self) -> Option<Check> {
        match self.judges {
            Judges::Change(check) | Judges::Both(check) | Judges::Each { change: check, .. } => Some(check),
            Judges::State(_) => None,
        }
    }

    pub fn on_state(&self) -> Option<Check> {
        match self.judges {
            Judges::State(check) | Judges::Both(check) | Judges::Each { state: check, .. } => Some(check),
            Judges::Change(_) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;

    #[test]
    fn every_page_has_the_fixed_headings_and_the_rules_default() {
        for id in RuleId::VARIANTS {
            let rule = id.rule();
            let headings: Vec<_> =
                rule.page.lines().filter(|line| line.starts_with("# ") || line.starts_with("## ")).collect();
            assert_eq!(
                headings,
                [&format!("# {id}"), "## What it finds", "## Why it matters", "## Example", "## What to do"]
            );
            assert!(rule.page.contains(&format!("Default: `{}`.", rule.default)), "{id}");
        }
    }
}
