//! Forecast, then judge.
//!
//! ```text
//! View + Writes → ServiceChange → Engine::evaluate → Evaluation: findings and gaps → what to read live, and once more
//! ```
//!
//! Everything here is synchronous, with no I/O and no clock. Collecting a [`ServiceChange`] is quick and needs the index.
//! Evaluating it can be slow and does not, so no lock is held for it.

mod change;
mod decide;
mod evaluate;
mod evaluation;
mod origin;
mod recheck;
mod run;

pub use self::change::{ServiceChange, Writes};
pub use self::evaluate::Engine;
pub use self::evaluation::Evaluation;
pub use self::origin::Origin;
pub use self::recheck::members_to_read;

#[cfg(test)]
mod fix_tests;
#[cfg(test)]
mod tests;
