//! The answer to a write among objects that no cluster holds, for the test that follows the advice in denials.

use serde_json::Value;
use strum::VariantArray as _;

use super::forecast::version;
use super::pods;
use crate::config::Config;
use crate::engine::{Engine, Origin};
use crate::model::{Decision, Mode, Remedy, RuleId, Write};

/// Each rule that denies `new`, with what it advises.
///
/// # Panics
///
/// If the configuration or an object cannot be read.
#[must_use]
pub fn denials(
    config: &str,
    objects: &[Value],
    old: Option<&Value>,
    new: &Value,
) -> Vec<(&'static str, Option<Remedy>)> {
    let (config, (index, pods)) = (Config::parse(config).expect("a configuration"), pods::read(objects));
    let write = match old {
        Some(old) => Write::Update { old: version(old), new: version(new) },
        None => Write::Create(version(new)),
    };
    let origin = Origin::Review { mode: Mode::Enforce, dry_run: false, may_wait: false };
    let verdict = Engine::offline(&config, None).evaluate_all(index.view().with(&pods), "", &[write], origin);
    let denying = verdict.findings.iter().filter(|finding| finding.decision == Decision::Deny);
    let mut denials: Vec<_> = denying.map(|finding| (finding.rule.name(), finding.fix.way_forward().remedy)).collect();
    denials.dedup_by_key(|(rule, _)| *rule);
    denials
}

/// The rules that judge writes.
pub fn admission_rules() -> impl Iterator<Item = &'static str> {
    RuleId::VARIANTS.iter().filter(|id| id.rule().on_change().is_some()).map(|id| id.name())
}
