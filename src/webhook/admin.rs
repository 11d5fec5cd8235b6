//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;

use super::App;
use crate::index::Source;

pub fn routes(app: Arc<App>) -> Router {
    // Liveness never looks at the API server: restarting every replica would not bring that back.
    let router = Router::new().route("/healthz", get("ok\n"));
    router.route("/readyz", get(readiness)).route("/metrics", get(metrics)).with_state(app)
}

async fn readiness(State(app): State<Arc<App>>) -> (StatusCode, &'static str) {
    let reason = if app.stopping.load(Ordering::Relaxed) {
        "stopping\n"
    } else if !app.cache.is_ready() {
        "the cache has not been listed yet\n"
    } else if app.identity.expiry().is_none() {
        "there is no certificate yet\n"
    } else {
        return (StatusCode::OK, "ok\n");
    };
    (StatusCode::SERVICE_UNAVAILABLE, reason)
}

async fn metrics(State(app): State<Arc<App>>) -> impl IntoResponse {
    for source in Source::watched() {
        let (count, contact_age) = (app.cache.index().count(source), app.cache.contact_age(source));
        app.metrics.cache(source.name(), count, source.is_required().then_some(contact_age));
        if let Source::Objects(kind) = source {
            app.metrics.kind_visible(source.name(), app.cache.index().hidden_kinds().all(|it| it != kind));
        }
    }
    app.metrics.cache_in_contact.set(app.cache.in_contact().into());
    app.metrics.certificate_expiry.set(app.identity.expiry().map_or(0, jiff::Timestamp::as_second));
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], app.metrics.encode())
}
