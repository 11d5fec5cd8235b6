//! Sending a request again when the API server asks for that, as client-go does, or refuses a credential plugin's token.
//!
//! kube's own policy also repeats a 503 or 504 that has no `Retry-After`, though such a write may have been stored, and
//! never repeats a 500 that has one. The waits are part of the request, so the caller's deadline bounds them.

use std::time::Duration;

use hyper::header::RETRY_AFTER;
use hyper::{Request, Response, StatusCode};
use kube::client::Body;
use tokio::time::{Sleep, sleep};
use tower::retry::Policy;

use super::exec_plugin::PluginToken;

const MAX_RETRIES: u32 = 10;

/// Each request gets a copy of its own.
#[derive(Clone)]
pub struct Retry {
    retries: u32,
    token: PluginToken,
    /// The number of the plugin's token when the request was first sent.
    first_token: Option<u64>,
}

impl Retry {
    pub fn new(token: PluginToken) -> Self {
        Self { retries: 0, token, first_token: None }
    }
}

impl<B, E> Policy<Request<Body>, Response<B>, E> for Retry {
    type Future = Sleep;

    fn retry(&mut self, _: &mut Request<Body>, result: &mut Result<Response<B>, E>) -> Option<Sleep> {
        let response = result.as_ref().ok()?;
        self.retries += 1;
        if response.status() == StatusCode::UNAUTHORIZED {
            self.token.refuse(self.first_token.take()?);
            return Some(sleep(Duration::ZERO));
        }
        requested_delay(response).filter(|_| self.retries <= MAX_RETRIES).map(sleep)
    }

    fn clone_request(&mut self, request: &Request<Body>) -> Option<Request<Body>> {
        if self.retries == 0 {
            self.first_token = self.token.number();
        }
        let mut copy = Request::new(request.body().try_clone()?);
        copy.method_mut().clone_from(request.method());
        copy.uri_mut().clone_from(request.uri());
        copy.headers_mut().clone_from(request.headers());
        copy.extensions_mut().clone_from(request.extensions());
        Some(copy)
    }
}

fn requested_delay<B>(response: &Response<B>) -> Option<Duration> {
    let status = response.status();
    let seconds = response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    (status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error()).then(|| Duration::from_secs(seconds))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_429_or_5xx_that_gives_seconds_asks_for_a_retry() {
        for (status, header, seconds) in [
            (429, Some("3"), Some(3)),
            (500, Some("1"), Some(1)),
            (504, Some("0"), Some(0)),
            (429, None, None),
            (503, None, None),
            (409, Some("1"), None),
            (201, Some("1"), None),
            (429, Some("Fri, 01 Jan 2027 00:00:00 GMT"), None),
        ] {
            let mut response = Response::builder().status(status).body(()).unwrap();
            response.headers_mut().extend(header.map(|value| (RETRY_AFTER, value.parse().unwrap())));
            assert_eq!(requested_delay(&response), seconds.map(Duration::from_secs), "{status} {header:?}");
        }
    }
}
