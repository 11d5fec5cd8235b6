//! What the project's own tests and fuzz targets reach for. It is in no release build, and is no interface.

mod denial;
mod forecast;
mod fuzz;
mod panic;
mod patience;
mod pods;
mod rollout;
mod traffic;
mod write_fault;

pub use self::denial::{admission_rules, denials};
pub use self::forecast::forecast;
pub use self::fuzz::{audit_log, manifest, review};
pub use self::panic::trip;
pub use self::patience::patience;
pub use self::pods::backends_from_pods;
pub use self::rollout::backends_after_rollout;
pub use self::traffic::{forecast_traffic, traffic};
pub use self::write_fault::write_fault;
pub use crate::model::Remedy;
