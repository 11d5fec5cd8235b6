//! The admission protocol: AdmissionReview v1 in, AdmissionReview v1 out.
//!
//! The types are our own because kube's send a patch as an array of numbers, and parse far more than we read.

mod probe;
mod request;
mod response;
mod warnings;

pub use self::request::{NotAReview, Operation, Review, Subject};
pub use self::response::Response;
