//! Single requests and paged lists, each with a deadline, and errors that name what was being done.
//!
//! Typed objects go through kube's `Api` and [`Cluster::send`]. Lists do not: `Api` holds a page of any size, and fails
//! all of it for one object that it cannot decode.

use std::pin::pin;
use std::time::Duration;

use futures_util::AsyncReadExt as _;
use hyper::http;
use kube::Client;
use kube::api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::Status;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Query, Resource};
use crate::model::keys::FIELD_MANAGER;
use crate::model::text::{cut, printable};

const PAGE_SIZE: u32 = 500;
/// A page is held whole, so one that would be larger than this is asked for again with fewer objects.
const PAGE_BYTES: usize = 16 << 20;
/// Several kinds are listed at once, so larger pages show in the peak memory. Past 1 MiB, a page's buffer doubles.
const USUAL_PAGE_BYTES: usize = 960 << 10;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot {action}: {}", cut(printable(&.cause.to_string()), 1000))]
pub struct Error {
    action: String,
    pub cause: Cause,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Cause {
    /// The API server has answered with an error.
    #[error("{}", .0.message)]
    Status(Box<Status>),
    #[error("{server} did not answer within {} s", limit.as_secs_f64())]
    NoAnswer { server: String, limit: Duration },
    /// The request could not be sent, or its answer broke off.
    #[error("{0}")]
    Connection(String),
    /// The answer is not what was asked for.
    #[error("{0}")]
    Unreadable(String),
}

impl Error {
    pub fn new(action: &str, cause: Cause) -> Self {
        Self { action: action.into(), cause }
    }

    pub fn connection(action: &str, cause: impl std::fmt::Display) -> Self {
        Self::new(action, Cause::Connection(cause.to_string()))
    }

    pub fn unreadable(action: &str, cause: impl std::fmt::Display) -> Self {
        Self::new(action, Cause::Unreadable(cause.to_string()))
    }

    pub fn status(&self) -> Option<&Status> {
        if let Cause::Status(status) = &self.cause { Some(status) } else { None }
    }

    /// The HTTP status, if the API server answered.
    pub fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    /// With a 410 for a page of a list: the token that goes on from the same object, in the newest version.
    fn fresh_token(&self) -> Option<&String> {
        self.status()?.metadata.as_ref()?.continue_.as_ref().filter(|token| !token.is_empty())
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    /// The user may not read it, or the cluster has no such kind.
    pub fn is_out_of_reach(&self) -> bool {
        matches!(self.code(), Some(403 | 404))
    }

    /// Of a create: its namespace is being deleted, or has been.
    pub fn is_namespace_gone(&self) -> bool {
        let mut causes = self.status().into_iter().flat_map(|status| &status.details).flat_map(|it| &it.causes);
        self.code() == Some(404) || causes.any(|cause| cause.reason == "NamespaceTerminating")
    }

    /// Somebody else wrote first.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }
}

/// `None` if the user may not read it.
pub fn if_allowed<T>(read: Result<T, Error>) -> Result<Option<T>, Error> {
    match read {
        Err(error) if error.is_forbidden() => Ok(None),
        read => read.map(Some),
    }
}

#[derive(Clone)]
pub struct Cluster {
    pub(super) client: Client,
    server: String,
    /// `--request-timeout`, which takes the place of the limits that callers give to [`Self::within`].
    request_timeout: Option<Duration>,
}

impl std::fmt::Debug for Cluster {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Cluster").field("server", &self.server).finish_non_exhaustive()
    }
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
    pub(super) fn new(client: Client, server: String, request_timeout: Option<Duration>) -> Self {
        Self { client, server, request_timeout }
    }

    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub async fn get<T: DeserializeOwned>(&self, object: &Query) -> Result<Option<T>, Error> {
        match self.call(&format!("get {object}"), object.request().get(object.name(), &GetParams::default())).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            other => other.map(Some),
        }
    }

    /// Hands over each item unparsed, so that one which cannot be read does not fail the rest. Returns the
    /// resource version of the first page, from which a watch misses nothing.
    ///
    /// If etcd compacts that version away meanwhile, the later pages are of a newer one.
    pub async fn list(&self, query: &Query, mut each: impl FnMut(&RawValue)) -> Result<String, Error> {
        let action = format!("list {query}");
        let mut params = ListParams {
            label_selector: query.labels.clone(),
            field_selector: query.fields(),
            ..ListParams::default()
        };
        let (mut size, mut version) = (PAGE_SIZE, None);
        loop {
            params.limit = Some(size);
            let request = query.request();
            let request = if query.metadata_only { request.list_metadata(&params) } else { request.list(&params) };
            let max_bytes = if size > 1 { PAGE_BYTES } else { usize::MAX };
            let bytes = match self.bytes(&action, request, max_bytes).await {
                Err(error)
                    if error.fresh_token().is_some_and(|token| Some(token) != params.continue_token.as_ref()) =>
                {
                    params.continue_token = error.fresh_token().cloned();
                    continue;
                }
                bytes => bytes?,
            };
            if bytes.len() >= max_bytes {
                size = size.div_ceil(8);
                continue;
            }
            let page: Page<'_> = serde_json::from_slice(&bytes).map_err(|error| Error::unreadable(&action, error))?;
            page.items.into_iter().flatten().for_each(&mut each);
            let version = version.get_or_insert(page.metadata.resource_version);
            if page.metadata.r#continue.is_empty() {
                return Ok(std::mem::take(version));
            }
            params.continue_token = Some(page.metadata.r#continue);
            let fitting = size as usize * USUAL_PAGE_BYTES / bytes.len();
            size = u32::try_from(fitting).unwrap_or(PAGE_SIZE).clamp(1, PAGE_SIZE.min(size * 2));
        }
    }

    /// Like [`Self::list`], in one request of bounded size. Returns whether that was all.
    pub async fn first_page(&self, query: &Query, each: impl FnMut(&RawValue)) -> Result<bool, Error> {
        let action = format!("list {query}");
        let params =
            ListParams { label_selector: query.labels.clone(), limit: Some(PAGE_SIZE), ..ListParams::default() };
        let bytes = self.bytes(&action, query.request().list(&params), PAGE_BYTES).await?;
        if bytes.len() >= PAGE_BYTES {
            return Err(Error::unreadable(&action, format!("one page is larger than {} MiB", PAGE_BYTES >> 20)));
        }
        let page: Page<'_> = serde_json::from_slice(&bytes).map_err(|error| Error::unreadable(&action, error))?;
        page.items.into_iter().flatten().for_each(each);
        Ok(page.metadata.r#continue.is_empty())
    }

    /// Hands over each item as a `T`.
    pub async fn list_as<T: DeserializeOwned>(&self, query: &Query, mut each: impl FnMut(T)) -> Result<(), Error> {
        let mut outcome = Ok(());
        let decode = |raw: &RawValue| match serde_json::from_str(raw.get()) {
            Ok(item) => each(item),
            Err(error) => outcome = Err(Error::unreadable(&format!("read {query}"), error)),
        };
        self.list(query, decode).await?;
        outcome
    }

    /// Every object of a kind that has few.
    pub async fn list_all<K: k8s_openapi::Resource + DeserializeOwned>(&self) -> Result<Vec<K>, Error> {
        let mut items = Vec::new();
        self.list_as(&Resource::of::<K>().within(None), |item| items.push(item)).await?;
        Ok(items)
    }

    /// Gives a call of kube's `Api` our deadline and our errors. `action` is such as `get secrets/tls in ops`.
    pub(super) async fn send<T>(
        &self,
        action: &str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Error> {
        self.within(REQUEST_TIMEOUT, action, async { request.await.map_err(|error| self.explain(action, error)) }).await
    }

    pub async fn create(&self, object: &Query, content: &Value) -> Result<Value, Error> {
        self.call(&format!("create {object}"), object.request().create(&post_params(), content.to_string().into()))
            .await
    }

    pub async fn delete(&self, object: &Query, uid: &Value, resource_version: &Value) -> Result<(), Error> {
        let [uid, resource_version] = [uid, resource_version].map(|value| value.as_str().map(String::from));
        let params =
            DeleteParams { preconditions: Some(Preconditions { resource_version, uid }), ..DeleteParams::default() };
        self.call::<IgnoredAny>(&format!("delete {object}"), object.request().delete(object.name(), &params))
            .await
            .map(drop)
    }

    /// A strategic merge patch. A `uid` or `resourceVersion` in its metadata is a precondition.
    pub async fn patch(&self, object: &Query, patch: &Value) -> Result<Value, Error> {
        self.call(
            &format!("patch {object}"),
            object.request().patch(object.name(), &patch_params(), &Patch::Strategic(patch)),
        )
        .await
    }

    async fn call<T: DeserializeOwned>(&self, action: &str, request: Built) -> Result<T, Error> {
        serde_json::from_slice(&self.bytes(action, request, usize::MAX).await?)
            .map_err(|error| Error::unreadable(action, error))
    }

    /// No more than the first `max_bytes` bytes of the answer.
    async fn bytes(&self, action: &str, request: Built, max_bytes: usize) -> Result<Vec<u8>, Error> {
        let request = request.map_err(|error| Error::connection(action, error))?;
        let read = async {
            let (stream, mut bytes) =
                (self.client.request_stream(request).await.map_err(|error| self.explain(action, error))?, Vec::new());
            pin!(stream)
                .take(max_bytes as u64)
                .read_to_end(&mut bytes)
                .await
                .map_err(|error| Error::connection(action, error))?;
            Ok(bytes)
        };
        self.within(REQUEST_TIMEOUT, action, read).await
    }

    pub(super) async fn within<T>(
        &self,
        limit: Duration,
        action: &str,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let limit = self.request_timeout.unwrap_or(limit);
        let silent = |_| self.no_answer(action, limit);
        tokio::time::timeout(limit, work).await.map_err(silent)?
    }

    pub(super) fn no_answer(&self, action: &str, limit: Duration) -> Error {
        Error::new(action, Cause::NoAnswer { server: self.server.clone(), limit })
    }

    pub(super) fn explain(&self, action: &str, error: kube::Error) -> Error {
        match error {
            kube::Error::Api(status) => Error::new(action, Cause::Status(status)),
            // The outer layers say only that a service or a client failed.
            other => Error::connection(action, format!("{}: {}", self.server, anyhow::Error::new(other).root_cause())),
        }
    }
}

pub(super) fn post_params() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() }
}

pub(super) fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() }
}
