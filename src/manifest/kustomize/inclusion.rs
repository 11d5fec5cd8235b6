//! How an object gets into an application.

use std::path::Path;
use std::sync::Arc;

use crate::model::{Gap, Text};

/// An object in a base has one for each overlay. The default one is for an object outside any kustomization.
#[derive(Clone, Debug, Default)]
pub struct Inclusion {
    /// The folder of the outermost kustomization, within the input.
    pub application: Option<Arc<Path>>,
    /// That folder as it is shown, if kustomize rendered the object.
    pub overlay: Option<Arc<str>>,
    /// The name that a rendered object has in its file.
    pub written_name: Option<Text>,
    /// The namespace that a kustomization states for an object that was not rendered.
    pub namespace: Option<Text>,
    /// Why the object was not rendered, if a kustomization may change anything in it.
    pub unrendered: Option<Arc<Gap>>,
}
