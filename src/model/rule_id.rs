//! The names of the rules.

use serde::Serialize;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum RuleId {
    EndpointsDeprecated,
    EndpointsIgnored,
    OrphanedSlice,
    DuplicateSlices,
    SelectorTakeover,
    NoBackends,
    MissingService,
    SkipMirrorInvalid,
    SkipMirrorRequired,
    SkipMirrorPremature,
    SkipMirrorMisplaced,
    ReservedManager,
    ControllerOwned,
    StaleOwner,
    MissingManager,
    UnlinkedSlice,
    PortMismatch,
    IgnoredBackend,
    MirrorIncomplete,
    TargetPortIgnored,
    BackendsDeleted,
    SelectorWithoutPods,
    UnknownTargetPort,
    UndeclaredTargetPort,
    SelectorTooWide,
    BrokenReference,
    EndpointsStillRead,
    NoReadyPods,
    MissingMirror,
    StaleMirror,
    StalledController,
    LeftoverEndpoints,
    UnreachableApiBackend,
}

impl RuleId {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RuleSet(u64);

impl RuleSet {
    /// Reads `rule,rule`. A name that this release does not know may be a later one's, so it is skipped.
    pub fn parse(list: &str) -> Self {
        let rules = list.split(',').filter_map(|name| name.trim().parse::<RuleId>().ok());
        Self(rules.fold(0, |bits, rule| bits | 1 << rule as u32))
    }

    pub fn contains(self, rule: RuleId) -> bool {
        self.0 & 1 << rule as u32 != 0
    }
}

const _: () = assert!(<RuleId as strum::VariantArray>::VARIANTS.len() <= u64::BITS as usize);
