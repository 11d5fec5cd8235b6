//! Who reads Endpoints, from the API servers' audit logs. Admission never sees a read.

mod event;
mod export;
mod tally;
#[cfg(test)]
mod tests;

pub use self::tally::{LoggedReader, Summary, Tally};
