//! The collections that we read and write, and their URLs.

use std::fmt;

use kube::core::Request;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::index::Source;
use crate::model::Kind;
use crate::model::text::shown;

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-');

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resource {
    prefix: &'static str,
    plural: &'static str,
}

impl Resource {
    const SERVICES: Self = Self { prefix: "/api/v1", plural: "services" };
    const ENDPOINTS: Self = Self { prefix: "/api/v1", plural: "endpoints" };
    pub const SLICES: Self = Self { prefix: "/apis/discovery.k8s.io/v1", plural: "endpointslices" };
    const NAMESPACES: Self = Self { prefix: "/api/v1", plural: "namespaces" };
    pub const SECRETS: Self = Self { prefix: "/api/v1", plural: "secrets" };
    pub const VALIDATING_WEBHOOKS: Self =
        Self { prefix: "/apis/admissionregistration.k8s.io/v1", plural: "validatingwebhookconfigurations" };
    pub const MUTATING_WEBHOOKS: Self =
        Self { prefix: "/apis/admissionregistration.k8s.io/v1", plural: "mutatingwebhookconfigurations" };

    pub const API_SERVICES: Self = Self { prefix: "/apis/apiregistration.k8s.io/v1", plural: "apiservices" };
    pub const DEFINITIONS: Self = Self { prefix: "/apis/apiextensions.k8s.io/v1", plural: "customresourcedefinitions" };
    pub const VOLUMES: Self = Self { prefix: "/api/v1", plural: "persistentvolumes" };
    pub const ROLES: Self = Self { prefix: RBAC, plural: "roles" };
    pub const ROLE_BINDINGS: Self = Self { prefix: RBAC, plural: "rolebindings" };
    pub const CLUSTER_ROLES: Self = Self { prefix: RBAC, plural: "clusterroles" };
    pub const CLUSTER_ROLE_BINDINGS: Self = Self { prefix: RBAC, plural: "clusterrolebindings" };

    /// In one namespace, or in the whole cluster.
    pub fn within(self, namespace: Option<&str>) -> Query {
        Query { resource: self, namespace: namespace.map(String::from), labels: None, name: None }
    }
}

impl From<Kind> for Resource {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Service => Self::SERVICES,
            Kind::Endpoints => Self::ENDPOINTS,
            Kind::EndpointSlice => Self::SLICES,
        }
    }
}

impl From<Source> for Resource {
    fn from(source: Source) -> Self {
        match source {
            Source::Objects(kind) => kind.into(),
            Source::Namespaces => Self::NAMESPACES,
        }
    }
}

/// A collection, part of one, or one object.
#[derive(Clone, Debug)]
pub struct Query {
    resource: Resource,
    namespace: Option<String>,
    pub(super) labels: Option<String>,
    pub(super) name: Option<String>,
}

impl Query {
    pub fn labelled(self, key: &str, value: &str) -> Self {
        Self { labels: Some(format!("{key}={value}")), ..self }
    }

    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    pub(super) fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    pub(super) fn fields(&self) -> Option<String> {
        self.name.as_ref().map(|name| format!("metadata.name={name}"))
    }

    /// All that we read of a Namespace is a label.
    pub(super) fn metadata_only(&self) -> bool {
        self.resource == Resource::NAMESPACES
    }

    pub(super) fn request(&self) -> Request {
        let Resource { prefix, plural } = self.resource;
        Request::new(match &self.namespace {
            Some(namespace) => format!("{prefix}/namespaces/{}/{plural}", utf8_percent_encode(namespace, PATH_SEGMENT)),
            None => format!("{prefix}/{plural}"),
        })
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.resource.plural)?;
        if let Some(name) = &self.name {
            write!(f, "/{}", shown(name))?;
        }
        self.namespace.as_ref().map_or(Ok(()), |namespace| write!(f, " in {}", shown(namespace)))
    }
}
