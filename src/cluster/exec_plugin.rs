//! A kubeconfig's credential plugin, run as kubectl runs it: once, and again when its token has expired or is refused.
//!
//! kube runs a plugin three times to build one client, which can mean three logins. It also hands piped input to the
//! plugin, and hides the standard error of one that is not interactive, where a login's URL is printed.

use std::io::{ErrorKind, IsTerminal as _};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context as _, anyhow, ensure};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use futures_util::future::BoxFuture;
use hyper::Request;
use hyper::header::{AUTHORIZATION, HeaderValue};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::client::Body;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tower::BoxError;
use tower::filter::AsyncPredicate;

/// Puts the plugin's token, if there is one, on each request.
#[derive(Clone, Default)]
pub struct PluginToken(Option<Arc<Plugin>>);

struct Plugin {
    config: ExecConfig,
    latest: Mutex<Credential>,
    /// How many tokens the plugin has given, and how many of those the API server has refused.
    given: AtomicU64,
    refused: AtomicU64,
}

#[derive(Deserialize)]
struct PluginOutput {
    status: Credential,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Credential {
    token: String,
    client_certificate_data: String,
    client_key_data: String,
    expiration_timestamp: Option<Time>,
}

impl PluginToken {
    /// Takes the plugin out of `user` and runs it. A client certificate that it gives is put in its place.
    pub fn take_from(user: &mut AuthInfo) -> anyhow::Result<Self> {
        let others = [&user.token_file, &user.username, &user.client_certificate, &user.client_certificate_data];
        let has_other_credentials = user.token.is_some() || others.into_iter().flatten().any(|it| !it.is_empty());
        let Some(config) = user.exec.take().filter(|_| !has_other_credentials) else { return Ok(Self::default()) };
        let credential = run(&config)?;
        if !credential.client_certificate_data.is_empty() {
            user.client_certificate_data = Some(BASE64_STANDARD.encode(&credential.client_certificate_data));
            user.client_key_data = Some(BASE64_STANDARD.encode(&credential.client_key_data).into());
        }
        let has_token = !credential.token.is_empty();
        let plugin = Plugin { config, latest: Mutex::new(credential), given: 1.into(), refused: 0.into() };
        Ok(Self(has_token.then(|| Arc::new(plugin))))
    }

    /// The number of the token that is in use, if a plugin gives them.
    pub fn number(&self) -> Option<u64> {
        self.0.as_ref().map(|plugin| plugin.given.load(Relaxed))
    }

    /// Has the plugin run again before the next request, unless it has given another token since this one.
    pub fn refuse(&self, number: u64) {
        self.0.iter().for_each(|plugin| _ = plugin.refused.fetch_max(number, Relaxed));
    }
}

impl AsyncPredicate<Request<Body>> for PluginToken {
    type Future = BoxFuture<'static, Result<Self::Request, BoxError>>;
    type Request = Request<Body>;

    fn check(&mut self, mut request: Self::Request) -> Self::Future {
        let plugin = self.0.clone();
        Box::pin(async move {
            if let Some(plugin) = plugin {
                let header = tokio::task::spawn_blocking(move || plugin.header()).await?;
                // Only the root cause of a failed request is shown.
                request.headers_mut().insert(AUTHORIZATION, header.map_err(|error| format!("{error:#}"))?);
            }
            Ok(request)
        })
    }
}

impl Plugin {
    fn header(&self) -> anyhow::Result<HeaderValue> {
        let mut latest = self.latest.lock();
        let is_refused = self.refused.load(Relaxed) == self.given.load(Relaxed);
        if is_refused || latest.expiration_timestamp.as_ref().is_some_and(|expiry| expiry.0 <= Timestamp::now()) {
            *latest = run(&self.config)?;
            self.given.fetch_add(1, Relaxed);
        }
        let mut header = HeaderValue::try_from(format!("Bearer {}", latest.token)).context("cannot send the token")?;
        header.set_sensitive(true);
        Ok(header)
    }
}

/// Errors name the program only, because its arguments and its output may hold secrets.
fn run(config: &ExecConfig) -> anyhow::Result<Credential> {
    let program = config.command.as_deref().context("the credential plugin has no command")?;
    let interactive = config.interactive_mode != Some(ExecInteractiveMode::Never) && std::io::stdin().is_terminal();
    ensure!(
        interactive || config.interactive_mode != Some(ExecInteractiveMode::Always),
        "the credential plugin {program} has interactiveMode Always, but standard input is not a terminal"
    );
    let mut request =
        json!({"kind": "ExecCredential", "apiVersion": config.api_version, "spec": {"interactive": interactive}});
    if let Some(cluster) = &config.cluster {
        request["spec"]["cluster"] = json!(cluster);
    }
    let output = Command::new(program)
        .args(config.args.iter().flatten())
        .envs(config.env.iter().flatten().filter_map(|variable| variable.get("name").zip(variable.get("value"))))
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| {
            let hint = config.install_hint.iter().filter(|_| error.kind() == ErrorKind::NotFound);
            let hint: Vec<_> = hint.flat_map(|hint| hint.split_whitespace()).collect();
            anyhow!("cannot run the credential plugin {program}: {error}. {}", hint.join(" "))
        })?;
    ensure!(output.status.success(), "the credential plugin {program} failed ({})", output.status);
    let credential = serde_saphyr::from_slice(&output.stdout).ok().map(|answer: PluginOutput| answer.status);
    credential.filter(|it| !it.token.is_empty() || !it.client_certificate_data.is_empty()).with_context(|| {
        format!("the credential plugin {program} printed no ExecCredential with a token or a certificate")
    })
}
