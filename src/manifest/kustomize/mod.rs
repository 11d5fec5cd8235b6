//! Kustomizations, which the real kustomize renders.
//!
//! ```text
//! Kustomization (what one file refers to) → Tree (all that an outermost one loads) → render → origin of each object
//! ```
//!
//! We read a kustomization only to learn which files it loads, and that none of them is remote. In case we
//! misread it, the renderer runs in a sandbox where a fetch fails.

mod application;
mod failure;
mod inclusion;
mod kustomization;
mod origin;
mod render;
mod sandbox;
mod tree;

pub use self::application::{Application, Edits, RenderedEndpoints};
pub use self::failure::Failure;
pub use self::inclusion::Inclusion;
pub use self::kustomization::Obstacle;
pub use self::origin::Library;
pub use self::render::{Render, Renderer, in_parallel};
pub use self::sandbox::become_renderer;
pub use self::tree::{Forest, Tree};
