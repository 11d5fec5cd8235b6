//! The serving certificate: where it comes from, and how it is replaced without a restart.

#[cfg(test)]
mod earlier_releases;
mod files;
mod identity;
mod issuer;
mod managed;
mod pair;

pub use self::files::Files;
pub use self::identity::{Clients, Identity};
pub use self::managed::Managed;
