//! Who writes the objects that findings are about.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::cluster::{Cluster, Error, Resource};
use crate::model::{Finding, FullObject, Key, Kind, Text};

#[derive(Debug, Default)]
pub struct Writers(HashMap<Key, Vec<String>>);

#[derive(Deserialize)]
struct Listed<'a> {
    #[serde(borrow)]
    metadata: &'a RawValue,
}

#[derive(Deserialize)]
struct Name {
    namespace: Text,
    name: Text,
}

impl Writers {
    /// The index does not hold field managers, so this lists the metadata of each kind that has a finding.
    pub async fn read(cluster: &Cluster, findings: &[Finding]) -> Result<Self, Error> {
        let mut writers = Self(findings.iter().map(|finding| (finding.object().clone(), Vec::new())).collect());
        for kind in Kind::MEMBERS {
            let mut namespaces = findings.iter().filter(|it| it.object().kind == kind).map(|it| it.namespace.as_str());
            let Some(first) = namespaces.next() else { continue };
            let namespace = namespaces.all(|other| other == first).then_some(first);
            let query = Resource::from(kind).within(namespace).without_content();
            cluster.list(&query, |raw| drop(writers.add(kind, raw))).await?;
        }
        Ok(writers)
    }

    /// An object that cannot be read here has no known writer, and its finding stands.
    fn add(&mut self, kind: Kind, raw: &RawValue) -> anyhow::Result<()> {
        let metadata = serde_json::from_str::<Listed<'_>>(raw.get())?.metadata.get();
        let Name { namespace, name } = serde_json::from_str(metadata)?;
        if let Some(writers) = self.0.get_mut(&Key { kind, namespace, name }) {
            let object = FullObject::new(kind, json!({"metadata": serde_json::from_str::<Value>(metadata)?}))?;
            *writers = object.tools_and_writers();
        }
        Ok(())
    }

    pub fn of(&self, finding: &Finding) -> &[String] {
        self.0.get(finding.object()).map_or(&[], Vec::as_slice)
    }
}
