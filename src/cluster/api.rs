//! Single requests and paged lists, each with a deadline, and errors that name what was being done.

use std::time::Duration;

use hyper::http;
use kube::Client;
use kube::api::{GetParams, ListParams, Patch, PatchParams, PostParams};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Query;
use crate::model::text::{cut, printable};

const PAGE_SIZE: u32 = 500;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const FIELD_MANAGER: &str = "sliceguard";

pub(super) type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

#[derive(Debug, thiserror::Error)]
#[error("cannot {action}: {cause}")]
pub struct Error {
    action: String,
    cause: String,
    /// The HTTP status, if the API server answered.
    pub code: Option<u16>,
}

impl Error {
    pub(super) fn new(action: &str, cause: impl std::fmt::Display, code: Option<u16>) -> Self {
        Self { action: action.into(), cause: cut(printable(&cause.to_string()), 1000).into_owned(), code }
    }

    pub fn is_forbidden(&self) -> bool {
        self.code == Some(403)
    }

    /// Somebody else wrote first.
    pub fn is_conflict(&self) -> bool {
        self.code == Some(409)
    }
}

#[derive(Clone)]
pub struct Cluster {
    pub(super) client: Client,
    server: String,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMetadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMetadata {
    resource_version: String,
    r#continue: String,
}

impl Cluster {
    pub(super) fn new(client: Client, server: String) -> Self {
        Self { client, server }
    }

    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub async fn get<T: DeserializeOwned>(&self, object: &Query) -> Result<Option<T>, Error> {
        match self.call(&format!("get {object}"), object.request().get(object.name(), &GetParams::default())).await {
            Err(error) if error.code == Some(404) => Ok(None),
            other => other.map(Some),
        }
    }

    /// Hands over each item unparsed, so that one which cannot be read does not fail the rest. Returns the list's
    /// resource version.
    pub async fn list(&self, query: &Query, mut each: impl FnMut(&RawValue)) -> Result<String, Error> {
        let action = format!("list {query}");
        let mut params = ListParams {
            label_selector: query.labels.clone(),
            field_selector: query.fields(),
            ..ListParams::default()
        }
        .limit(PAGE_SIZE);
        loop {
            let request = query.request();
            let text = self
                .text(
                    &action,
                    if query.metadata_only() { request.list_metadata(&params) } else { request.list(&params) },
                )
                .await?;
            let page: Page<'_> = serde_json::from_str(&text).map_err(|error| Error::new(&action, error, None))?;
            page.items.into_iter().flatten().for_each(&mut each);
            if page.metadata.r#continue.is_empty() {
                return Ok(page.metadata.resource_version);
            }
            params.continue_token = Some(page.metadata.r#continue);
        }
    }

    /// The object's `resourceVersion` is the precondition.
    pub async fn replace<T: Serialize + DeserializeOwned>(&self, object: &Query, content: &T) -> Result<T, Error> {
        let action = format!("update {object}");
        let body = serde_json::to_vec(content).map_err(|error| Error::new(&action, error, None))?;
        self.call(&action, object.request().replace(object.name(), &post_params(), body)).await
    }

    /// A strategic merge patch. A `uid` or `resourceVersion` in its metadata is a precondition.
    pub async fn patch(&self, object: &Query, patch: &Value) -> Result<Value, Error> {
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        self.call(&format!("patch {object}"), object.request().patch(object.name(), &params, &Patch::Strategic(patch)))
            .await
    }

    async fn call<T: DeserializeOwned>(&self, action: &str, request: Built) -> Result<T, Error> {
        serde_json::from_str(&self.text(action, request).await?).map_err(|error| Error::new(action, error, None))
    }

    async fn text(&self, action: &str, request: Built) -> Result<String, Error> {
        let request = request.map_err(|error| Error::new(action, error, None))?;
        self.within(REQUEST_TIMEOUT, action, async {
            self.client.request_text(request).await.map_err(|error| self.explain(action, error))
        })
        .await
    }

    pub(super) async fn within<T>(
        &self,
        limit: Duration,
        action: &str,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let silent =
            |_| Error::new(action, format!("{} did not answer within {} s", self.server, limit.as_secs()), None);
        tokio::time::timeout(limit, work).await.map_err(silent)?
    }

    pub(super) fn explain(&self, action: &str, error: kube::Error) -> Error {
        match error {
            kube::Error::Api(status) => Error::new(action, &status.message, Some(status.code)),
            // The outer layers say only that a service or a client failed.
            other => Error::new(action, format!("{}: {}", self.server, anyhow::Error::new(other).root_cause()), None),
        }
    }
}

fn post_params() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() }
}
