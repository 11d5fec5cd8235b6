//! The use cases. They take parsed arguments and return values, which `cli` prints.

mod audit;
pub mod check;
pub mod cleanup;
pub mod convert;
pub mod doctor;
mod explain;
pub mod installed;
pub mod migrate;
pub mod readiness;
pub mod repair;
pub mod run;
mod selection;
mod writers;

pub use self::audit::audit;
pub use self::explain::explain;
pub use self::selection::Selection;
pub use self::writers::Writers;
