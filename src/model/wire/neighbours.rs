//! Reading any kind that is not a member of a group.

use std::sync::Arc;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::parts::{Object, Parts};
use super::{Metadata, gateway, ingress, monitors, pods, records, referrers, rollouts, routers, salvage, workloads};
use crate::model::{Kind, Neighbour, Reach, Shape, Text};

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
        let (metadata, mut parts) = match kind.shape() {
            Shape::Member => return Err(D::Error::custom("it is a member of a group")),
            Shape::Pod => with!(pods::Pod, |pod, _| pods::pod(pod)),
            Shape::Workload => {
                with!(Object<_>, |it: &Object<_>, place| workloads::workload(kind, &it.metadata, &it.spec, place))
            }
            Shape::DaemonSet => with!(workloads::DaemonSet, workloads::daemon_set),
            Shape::Rollout => {
                let mut object = Object::deserialize(input)?;
                let namespace = place(&object.metadata);
                let parts = rollouts::rollout(&mut object, &namespace);
                (object.metadata, parts)
            }
            Shape::Ingress => with!(Object<_>, ingress::ingress),
            Shape::IngressClass => with!(Object<_>, |class, _| ingress::class(class)),
            Shape::GatewayRoute => with!(Object<_>, |route, place| gateway::route(kind, route, place)),
            Shape::Grant => with!(Object<_>, |grant, _| gateway::grant(grant)),
            Shape::TraefikRoute => with!(Object<_>, routers::traefik),
            Shape::VirtualService => with!(Object<_>, routers::istio),
            Shape::OpenShiftRoute => with!(Object<_>, routers::openshift),
            Shape::Monitor => with!(Object<_>, |monitor, place| monitors::monitor(kind, monitor, place)),
            Shape::Prometheus => with!(Object<_>, monitors::prometheus),
            Shape::ScrapeConfig => with!(Object<_>, monitors::scrape_config),
            Shape::KubeDns => with!(Object<_>, |workload, _| workloads::kube_dns(workload)),
            Shape::ApiCaller => with!(referrers::ApiCaller, |caller, _| referrers::api_caller(caller, namespace)),
            Shape::Volume => with!(Object<_>, |volume, _| referrers::gluster(volume)),
        };
        let meta = records::meta(&metadata);
        if meta.deleting && kind != Kind::Pod {
            parts = Parts::default();
        }
        parts.references = parts.references.into_iter().filter_map(salvage::without_variables).collect();
        parts.references.sort();
        parts.references.dedup_by(|next, kept| {
            let is_same = (&next.target, &next.port, next.reads) == (&kept.target, &kept.port, kept.reads);
            kept.count += u32::from(is_same);
            is_same
        });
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
