//! Leaving v1 Endpoints: converting manifests, and planning and carrying out the same in a cluster.

pub mod auditlog;
pub mod cleanup;
pub mod convert;
pub mod migrate;
pub mod plan;
pub mod readiness;
pub mod repair;
pub mod report;
pub mod run;
pub mod slices;
