//! The commands that only look: `check`, `audit`, `explain` and `doctor`. They take parsed arguments and return values, which `cli` prints.

mod audit;
pub mod check;
pub mod doctor;
mod explain;
pub mod installed;
mod writers;

pub use self::audit::Audit;
pub use self::explain::{Explanation, Topic, explain};
pub use self::writers::Writers;
