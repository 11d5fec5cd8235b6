//! The integration tests. They are one binary because linking is slow, and most share one control plane.

mod chart;
mod fixes;
mod harness;
mod promises;
mod scenarios;
mod serve;
mod steps;
mod support;
mod tls;
