//! What in a cluster's own configuration names a Service or its Endpoints.

use std::collections::HashMap;

use crate::engine::ApiBackends;
use crate::model::Text;
use crate::model::text::shown;
use crate::rules::Reads;

#[derive(Debug, Default)]
pub struct Dependents {
    pub api_backends: ApiBackends,
    /// The namespace and name of Endpoints, to the name of a volume.
    pub gluster: HashMap<(Text, Text), String>,
}

impl Dependents {
    pub fn needing_endpoints(&self, namespace: &str, name: &str) -> Option<String> {
        let key = (namespace.into(), name.into());
        let api = self.api_backends.get(&key).filter(|backend| backend.reads == Reads::Endpoints);
        let api = api.map(|backend| format!("the API server, to call {},", shown(&backend.caller)));
        self.gluster.get(&key).map(|volume| format!("Gluster volume {}", shown(volume))).or(api)
    }
}
