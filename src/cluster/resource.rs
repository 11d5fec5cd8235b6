//! Collections as values, for the lists and watches that hand over objects unparsed.

use std::fmt;

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::Resource as _;
use kube::core::{ApiResource, DynamicObject, GroupVersionKind, Request};

use crate::index::Source;
use crate::model::text::shown;
use crate::model::{Api, Kind, Reach};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resource {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

impl Resource {
    pub const SLICES: Self = Self::of::<EndpointSlice>();
    const NAMESPACES: Self = Self::of::<Namespace>();

    pub const fn of<K: k8s_openapi::Resource>() -> Self {
        Self { group: K::GROUP, version: K::VERSION, kind: K::KIND, plural: K::URL_PATH_SEGMENT }
    }

    /// In each version that a cluster may serve, the newest first.
    fn versions(kind: Kind) -> impl Iterator<Item = Self> {
        let Api { group, versions, plural, .. } = kind.api();
        versions.iter().map(move |version| Self { group, version, kind: kind.name(), plural })
    }

    /// In one namespace, or in the whole cluster.
    pub fn within(self, namespace: Option<&str>) -> Query {
        // All that we read of a Namespace is a label.
        Query {
            resource: self,
            namespace: namespace.map(String::from),
            labels: None,
            name: None,
            fields: None,
            metadata_only: self == Self::NAMESPACES,
        }
    }
}

impl From<Kind> for Resource {
    fn from(kind: Kind) -> Self {
        Self::versions(kind).next().expect("every kind has a version")
    }
}

impl From<Source> for Resource {
    fn from(source: Source) -> Self {
        if let Source::Objects(kind) = source { kind.into() } else { Self::NAMESPACES }
    }
}

/// A collection, part of one, or one object.
#[derive(Clone, Debug)]
pub struct Query {
    pub(super) resource: Resource,
    namespace: Option<String>,
    pub(super) labels: Option<String>,
    pub(super) name: Option<String>,
    fields: Option<String>,
    pub(super) metadata_only: bool,
}

impl Query {
    /// The objects of a kind, in each version that a cluster may serve. A kind with no namespace ignores `namespace`.
    pub fn versions(kind: Kind, namespace: Option<&str>) -> Vec<Self> {
        let query = |resource: Resource| match kind {
            Kind::KubeDns => resource.within(Some("kube-system")).named("kube-dns"),
            _ => resource.within(namespace.filter(|_| kind.api().reach != Reach::Cluster)),
        };
        Resource::versions(kind).map(query).collect()
    }

    pub fn labelled(self, key: &str, value: &str) -> Self {
        self.selected_by(&format!("{key}={value}"))
    }

    pub fn selected_by(self, label_selector: &str) -> Self {
        Self { labels: Some(label_selector.into()), ..self }
    }

    pub fn with_fields(self, field_selector: String) -> Self {
        Self { fields: Some(field_selector), ..self }
    }

    /// Lists and watches give only the metadata.
    pub fn without_content(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    pub(super) fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    pub(super) fn fields(&self) -> Option<String> {
        self.name.as_ref().map(|name| format!("metadata.name={name}")).or_else(|| self.fields.clone())
    }

    pub(super) fn request(&self) -> Request {
        let Resource { group, version, kind, plural } = self.resource;
        let resource = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural);
        Request::new(DynamicObject::url_path(&resource, self.namespace.as_deref()))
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
