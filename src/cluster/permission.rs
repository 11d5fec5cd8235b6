//! Asking the API server whether it would take a write.

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::{Api, ObjectMeta, PostParams};

use super::{Cluster, Error, Resource};
use crate::model::text::printable;
use crate::model::{Family, Kind, Text};

/// An empty namespace or name stands for all.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Permission {
    pub verb: &'static str,
    pub kind: Kind,
    pub namespace: Text,
    pub name: Text,
}

impl Cluster {
    pub async fn allows(&self, permission: &Permission) -> Result<bool, Error> {
        let resource = Resource::from(permission.kind);
        let attributes = ResourceAttributes {
            verb: Some(permission.verb.into()),
            group: Some(resource.group.into()),
            resource: Some(resource.plural.into()),
            namespace: Some(permission.namespace.to_string()),
            name: Some(permission.name.to_string()),
            ..ResourceAttributes::default()
        };
        let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), ..Default::default() };
        let (api, review) = (Api::all(self.client.clone()), SelfSubjectAccessReview { spec, ..Default::default() });
        let answer = self.send("check permissions", api.create(&PostParams::default(), &review)).await?;
        Ok(answer.status.is_some_and(|status| status.allowed))
    }

    /// What the API server says if a quota refuses one more slice, in a dry run.
    pub async fn slice_quota_refusal(&self, namespace: &str) -> Option<String> {
        let metadata = ObjectMeta { generate_name: Some("sliceguard-".into()), ..ObjectMeta::default() };
        let slice = EndpointSlice { metadata, address_type: Family::IPv4.to_string(), ..EndpointSlice::default() };
        let (api, params) =
            (Api::namespaced(self.client.clone(), namespace), PostParams { dry_run: true, field_manager: None });
        let refusal = self.send("create a slice", api.create(&params, &slice)).await.err()?;
        // The API server gives no reason of its own for a quota.
        let (_, reason) = refusal.status()?.message.split_once("is forbidden: ")?;
        reason.contains(" quota: ").then(|| printable(reason).into_owned())
    }
}
