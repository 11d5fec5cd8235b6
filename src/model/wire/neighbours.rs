//! Reading any kind that is not a member of a group.

use std::sync::Arc;

use serde::{Deserialize, Deserializer};

use super::parts::{Object, Parts};
use super::{Metadata, monitors, pods, records, referrers, salvage, workloads};
use crate::model::{Kind, Neighbour, Purpose, Reach, Text};

impl Neighbour {
    /// `namespace` is for an object that names none. A field that cannot be read leaves the others known.
    pub fn read<'de, D: Deserializer<'de> + Copy>(
        kind: Kind,
        namespace: &str,
        input: D,
    ) -> Result<(Self, Metadata), D::Error> {
        Self::read_whole(kind, namespace, input).or_else(|error| {
            let value = serde_json::Value::deserialize(input)?;
            salvage::read(value, |input| Self::read_whole(kind, namespace, input).ok()).ok_or(error)
        })
    }

    fn read_whole<'de, D: Deserializer<'de>>(
        kind: Kind,
        namespace: &str,
        input: D,
    ) -> Result<(Self, Metadata), D::Error> {
        let place = |metadata: &Metadata| match kind.api().reach {
            Reach::Cluster => Text::default(),
            Reach::OwnNamespace | Reach::AnyNamespace => metadata.namespace_or(namespace),
        };
        macro_rules! with {
            ($shape:ty, $parts:expr) => {{
                let object = <$shape>::deserialize(input)?;
                let parts = Parts::from($parts(&object, &place(&object.metadata)));
                (object.metadata, parts)
            }};
        }
        let (metadata, mut parts) = match (kind, kind.purpose()) {
            (Kind::Pod, _) => with!(pods::Pod, |pod, _| pods::pod(pod)),
            (Kind::KubeDns, _) => with!(Object<_>, |workload, _| workloads::kube_dns(workload)),
            (Kind::DaemonSet, _) => with!(workloads::DaemonSet, workloads::daemon_set),
            (Kind::Ingress, _) => with!(Object<_>, referrers::ingress),
            (Kind::PersistentVolume, _) => with!(Object<_>, |volume, _| referrers::gluster(volume)),
            (Kind::Prometheus | Kind::PrometheusAgent, _) => with!(Object<_>, monitors::prometheus),
            (Kind::ScrapeConfig, _) => with!(Object<_>, monitors::scrape_config),
            (_, Purpose::Router) => with!(Object<_>, referrers::route),
            (_, Purpose::Monitor) => with!(Object<_>, |monitor, place| monitors::monitor(kind, monitor, place)),
            (_, Purpose::ApiCaller) => {
                with!(referrers::ApiCaller, |caller, _| referrers::api_caller(caller, namespace))
            }
            _ => with!(Object<_>, |it: &Object<_>, place| workloads::workload(kind, &it.metadata, &it.spec, place)),
        };
        let meta = records::meta(&metadata);
        if meta.deleting && kind != Kind::Pod {
            parts = Parts::default();
        }
        parts.references = parts.references.into_iter().filter_map(salvage::without_variables).collect();
        parts.references.sort();
        parts.references.dedup();
        let Parts { template, references, detail } = parts;
        let (namespace, detail) = (place(&metadata), detail.map(Box::new));
        let (template, references) = (template.map(Arc::new), references.into());
        let mut neighbour = Self { kind, namespace, meta, template, references, detail, gap: None };
        neighbour.gap = salvage::variables(&neighbour).map(Arc::new);
        Ok((neighbour, metadata))
    }

    /// Whether it bears on no Service, as most CRDs and volumes do.
    pub fn is_empty(&self) -> bool {
        self.template.is_none() && self.references.is_empty() && self.detail.is_none() && self.gap.is_none()
    }
}
