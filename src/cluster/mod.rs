//! Everything that talks to the API server.

mod api;
mod certificate;
mod client_certificate;
mod connect;
pub mod decode;
mod events;
mod exec_plugin;
mod follow;
mod load;
mod permission;
mod probe;
mod proxy_url;
mod read;
mod resource;
mod retry;
mod selection;
mod shared;
mod survey;

pub use self::api::{Cluster, Error, if_allowed};
pub use self::certificate::CertificateObjects;
pub use self::connect::Access;
pub use self::events::break_annotation;
pub use self::follow::Event;
pub use self::load::ListStatus;
pub use self::permission::Permission;
pub use self::probe::DryRun;
pub use self::read::{can_name, slices_of};
pub use self::resource::{Query, Resource};
pub use self::selection::Selection;
pub use self::shared::{Limits, SharedReads};
