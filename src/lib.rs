//! sliceguard is a program, and [`run`] is all of its Rust interface. `docs/contributing.md` has the architecture.

mod cli;
mod cluster;
mod commands;
mod config;
mod engine;
#[cfg(test)]
mod fixtures;
mod forecast;
mod index;
mod manifest;
mod migration;
mod model;
mod report;
mod rules;
#[cfg(feature = "test-hooks")]
#[doc(hidden)]
pub mod test_hooks;
mod traffic;
mod webhook;

pub use cli::run;
