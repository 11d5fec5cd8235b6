//! The requests by which `doctor` watches the API server deal with a webhook. None of them stores anything.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use hyper::header::WARNING;
use hyper::http::Request;
use k8s_openapi::api::authentication::v1::{SelfSubjectReview, UserInfo};
use k8s_openapi::api::core::v1::{Endpoints, Pod};
use kube::api::PostParams;
use kube::client::Body;
use kube::core::Status;
use kube::{Api, Resource as _};
use serde_json::json;

use super::api::{Cause, post_params};
use super::{Cluster, Error, Resource};
use crate::model::keys;
use crate::model::text::shown;

/// A firewall that drops packets would keep the API server dialling for half a minute.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// What became of a dry run.
#[derive(Debug)]
pub struct DryRun {
    pub warnings: Vec<String>,
    pub refusal: Option<Error>,
    pub took: Duration,
}

/// One API server's calls to a webhook about creates, since it started.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Calls {
    pub answered: f64,
    pub failed: f64,
}

impl Cluster {
    /// Creates empty Endpoints in a dry run. kube's `Api` would drop the warnings.
    pub async fn dry_run_endpoints(&self, namespace: &str, labels: &BTreeMap<String, String>) -> Result<DryRun, Error> {
        let query = Resource::of::<Endpoints>().within(Some(namespace));
        let action = format!("create {query} in a dry run");
        let metadata =
            json!({"generateName": "sliceguard-doctor-", "labels": labels, "annotations": {keys::PROBE: ""}});
        let object = json!({"metadata": metadata});
        let request = query.request().create(&PostParams { dry_run: true, ..post_params() }, object.to_string().into());
        let request = request.map_err(|error| Error::connection(&action, error))?;
        let started = Instant::now();
        let exchange = async {
            let (head, body) = self.client.send(request.map(Body::from)).await?.into_parts();
            Ok((head, body.collect_bytes().await?))
        };
        let (head, body) = self.send(&action, exchange).await?;
        let refusal = (!head.status.is_success()).then(|| {
            let status =
                serde_json::from_slice(&body).unwrap_or_else(|_| Status::failure(&head.status.to_string(), ""));
            Error::new(&action, Cause::Status(Status { code: head.status.as_u16(), ..status }.into()))
        });
        // Each is `299 - "text"`.
        let warnings = head
            .headers
            .get_all(WARNING)
            .iter()
            .filter_map(|value| serde_json::from_slice(value.as_bytes().strip_prefix(b"299 - ")?).ok());
        Ok(DryRun { warnings: warnings.collect(), refusal, took: started.elapsed() })
    }

    pub async fn current_user(&self) -> Result<UserInfo, Error> {
        let api = Api::<SelfSubjectReview>::all(self.client.clone());
        let review = self.send("ask who you are", api.create(&post_params(), &SelfSubjectReview::default())).await?;
        Ok(review.status.and_then(|status| status.user_info).unwrap_or_default())
    }

    /// The counts of the API server at the other end of our connection, which is the one that takes our next request.
    pub async fn webhook_calls(&self, webhook: &str) -> Result<Calls, Error> {
        let (metrics, name) = (self.text("get /metrics", "/metrics").await?, format!("name=\"{webhook}\""));
        let mut calls = Calls::default();
        for line in metrics.lines().filter(|line| line.starts_with("apiserver_admission_webhook_request_total{")) {
            if line.contains(&name) && line.contains("operation=\"CREATE\"") {
                let count: f64 = line.rsplit(' ').next().and_then(|count| count.parse().ok()).unwrap_or_default();
                // A call that fails open counts as a 400 or a 5xx, by the version and the cause.
                let is_answered = line.contains("code=\"200\"") || line.contains("rejected=\"true\"");
                *if is_answered { &mut calls.answered } else { &mut calls.failed } += count;
            }
        }
        Ok(calls)
    }

    /// Has the API server connect to a pod's port, by the route that it takes to webhooks but without verifying the
    /// certificate. The inner error is why it could not.
    pub async fn connect_through_api_server(
        &self,
        namespace: &str,
        pod: &str,
        port: i32,
    ) -> Result<Result<(), String>, Error> {
        let action = format!("reach pod {} through the API server", shown(pod));
        let path = format!("{}/https:{pod}:{port}/proxy/validate", Pod::url_path(&(), Some(namespace)));
        match tokio::time::timeout(CONNECT_TIMEOUT, self.text(&action, &path)).await {
            Err(_) => Ok(Err(format!("no answer within {} s", CONNECT_TIMEOUT.as_secs()))),
            Ok(Err(error)) => match error.to_string().split_once("error trying to reach service: ") {
                Some((_, why)) => Ok(Err(why.into())),
                // The replica's own answer to a GET.
                None if error.code() == Some(405) => Ok(Ok(())),
                None => Err(error),
            },
            Ok(Ok(_)) => Ok(Ok(())),
        }
    }

    async fn text(&self, action: &str, path: &str) -> Result<String, Error> {
        let request = Request::get(path).body(Vec::new()).map_err(|error| Error::connection(action, error))?;
        self.send(action, self.client.request_text(request)).await
    }
}
