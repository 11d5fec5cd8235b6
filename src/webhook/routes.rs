//! `/validate` and `/mutate`: HTTP in and out, and the record of each review.

use std::net::IpAddr;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Extension, Router};
use futures_util::FutureExt as _;

use super::App;
use super::body::MAX_BYTES;
use super::review::Answer;
use crate::model::Mode;
use crate::webhook::admission::{NotAReview, Review};
use crate::webhook::metrics::{Metrics, Rejection, Webhook};

/// Reading a larger body takes long enough to hold up other reviews.
const HEAVY_BYTES: usize = 256 << 10;

pub fn routes(app: Arc<App>) -> Router {
    let route = |webhook: Webhook| {
        post(move |State(app): State<Arc<App>>, Extension(caller): Extension<IpAddr>, body: Body| async move {
            handle(&app, webhook, caller, body).await
        })
    };
    Router::new().route("/validate", route(Webhook::Validate)).route("/mutate", route(Webhook::Mutate)).with_state(app)
}

async fn handle(app: &App, webhook: Webhook, caller: IpAddr, body: Body) -> Response {
    let mut response = answer(app, webhook, caller, body).await.unwrap_or_else(|(rejection, why)| {
        app.metrics.rejection(rejection);
        let status = match rejection {
            Rejection::Malformed => StatusCode::BAD_REQUEST,
            Rejection::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Rejection::Busy => StatusCode::TOO_MANY_REQUESTS,
            Rejection::Slow => StatusCode::REQUEST_TIMEOUT,
        };
        (status, why + "\n").into_response()
    });
    // The API server keeps its connections to a pod that has left the Service. This moves it on before we close them.
    if app.stopping.load(Ordering::Relaxed) {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

async fn answer(app: &App, webhook: Webhook, caller: IpAddr, body: Body) -> Result<Response, (Rejection, String)> {
    let mut received = app.bodies.receive(body).await.map_err(explain)?;
    let started = Instant::now();
    let bytes = std::mem::take(&mut received.bytes);
    let parsed = app.heavy.run(bytes.len() > HEAVY_BYTES, started, move || parse(&app.metrics, &bytes)).await;
    let review =
        parsed.ok_or_else(|| explain(Rejection::Busy))?.map_err(|error| (Rejection::Malformed, error.to_string()))?;
    let mode = app.mode(&review);
    let mut answer = guarded(&app.metrics, &review, mode, app.answer(webhook, &review, mode)).await;
    let is_probe = webhook == Webhook::Validate && review.is_probe();
    let is_foreign = match &app.callers {
        Some(callers) if is_probe || answer.has_details() => Box::pin(callers.is_foreign(caller, &app.config)).await,
        _ => false,
    };
    if is_foreign {
        answer.response.withhold_details(&answer.findings);
    }
    if is_probe {
        answer.response.acknowledge_probe(mode, is_foreign, app.cache.index().hidden_kinds());
    }
    let kind = review.kind.map_or("other", Into::into);
    app.metrics.review(webhook, kind, review.operation.into(), answer.outcome, started.elapsed());
    app.log.write(webhook, kind, &review, &answer, started);
    Ok(([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], answer.response.to_json())
        .into_response())
}

fn explain(rejection: Rejection) -> (Rejection, String) {
    let why = match rejection {
        Rejection::Malformed => "the body was cut short".into(),
        Rejection::TooLarge => format!("the body is larger than {} MiB", MAX_BYTES >> 20),
        Rejection::Busy => "too many large reviews are under way".into(),
        Rejection::Slow => "the body took too long to arrive".into(),
    };
    (rejection, why)
}

/// A bug in reading an object costs that write its check, and nothing more.
fn parse(metrics: &Metrics, body: &[u8]) -> Result<Review, NotAReview> {
    std::panic::catch_unwind(|| Review::parse(body)).unwrap_or_else(|_| {
        metrics.panics.inc();
        Review::parse_envelope(body)
    })
}

/// So does a bug in a rule.
async fn guarded(metrics: &Metrics, review: &Review, mode: Mode, work: impl Future<Output = Answer>) -> Answer {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| {
        metrics.panics.inc();
        Answer::unchecked(review, mode, "of an internal error")
    })
}
