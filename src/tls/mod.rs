//! The serving certificate: where it comes from, and how it is replaced without a restart.

mod authority;
mod files;
mod identity;
mod managed;

pub use self::files::Files;
pub use self::identity::{Clients, Identity};
pub use self::managed::Managed;
