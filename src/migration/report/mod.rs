//! What the commands that leave Endpoints print.

mod outcomes;
mod readiness;

pub use self::outcomes::{outcome, outcomes_summary};
pub use self::readiness::readiness;
