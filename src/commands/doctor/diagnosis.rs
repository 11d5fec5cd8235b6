//! What `doctor` can conclude, in words.

use serde::Serialize;

use super::route::Fault;
use crate::model::text::{shell_word, shown};
use crate::model::{Kind, kind_names};

#[derive(Debug)]
pub enum Diagnosis {
    /// Holds the kinds that the webhook cannot list, as does the next.
    Answered(Vec<Kind>),
    AnsweredSilently(Vec<Kind>),
    NotChecking,
    ForeignCaller,
    NoConfiguration,
    NamespaceNotSelected,
    SwitchedOff,
    ExemptUser(String),
    ExemptNamespace,
    ModeOff {
        by_label: bool,
    },
    /// The webhook says that it is off for this write, and its configuration cannot be read to say why.
    Off,
    NotCalled,
    /// Some calls were answered, but nothing shows that ours was one of them.
    Unconfirmed,
    Unreachable(Fault),
    /// Holds the error of a read that the diagnosis needed.
    Unknown(String),
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub healthy: bool,
    diagnosis: &'static str,
    namespace: String,
    message: String,
    fix: String,
    #[serde(rename = "unseenKinds")]
    unseen: Vec<Kind>,
}

impl Report {
    pub fn text(&self) -> String {
        let Self { diagnosis, message, fix, .. } = self;
        if self.healthy {
            let note = kind_names(self.unseen.iter().copied()).map(|kinds| {
                format!(
                    "  note: sliceguard cannot list {kinds}, so it reports nothing that depends on them; the chart's \
                     README lists the permissions\n"
                )
            });
            format!("ok: {message}\n{}", note.unwrap_or_default())
        } else {
            format!("failed[{diagnosis}]: {message}\n  fix: {fix}\n")
        }
    }
}

type Words = (&'static str, String, String);

fn words(name: &'static str, message: impl Into<String>, fix: impl Into<String>) -> Words {
    (name, message.into(), fix.into())
}

impl Diagnosis {
    pub fn report(&self, namespace: &str) -> Report {
        let (diagnosis, message, fix) = self.words(&shown(namespace));
        let (healthy, unseen) = match self {
            Self::Answered(unseen) | Self::AnsweredSilently(unseen) => (true, unseen.clone()),
            _ => (false, Vec::new()),
        };
        Report { healthy, diagnosis, namespace: namespace.into(), message, fix, unseen }
    }

    fn words(&self, namespace: &str) -> Words {
        match self {
            Self::Answered(_) => {
                words("answered", format!("sliceguard judged a dry-run write in namespace {namespace}"), "")
            }
            Self::AnsweredSilently(_) => {
                let message = format!(
                    "sliceguard judged a dry-run write in namespace {namespace}; it reported no finding, as in mode \
                     audit or with endpoints-deprecated off"
                );
                words("answered-silently", message, "")
            }
            Self::NotChecking => words(
                "not-checking",
                "sliceguard answers that it could not check the write, as when its cache is out of contact with the API server",
                "read the replicas' logs for the cause",
            ),
            Self::ForeignCaller => words(
                "foreign-caller",
                "the API server's calls come from the address of a pod, so sliceguard leaves the details out of its warnings",
                "add that pod's namespace to config.exempt.namespaces, or set the chart's checkCallers to false",
            ),
            Self::NoConfiguration => words(
                "no-configuration",
                "no ValidatingWebhookConfiguration registers sliceguard",
                "install the chart; if you register the webhook yourself, pass --validating-configuration NAME",
            ),
            Self::NamespaceNotSelected => words(
                "namespace-not-selected",
                format!("the webhook's namespaceSelector leaves out namespace {namespace}"),
                "probe another with -n or the chart's tests.namespace; the release's own namespace is never checked",
            ),
            Self::SwitchedOff => words(
                "switched-off",
                "the webhook is switched off by a match condition that is always false",
                "`helm get notes` prints the command that switches it on again",
            ),
            Self::ExemptUser(user) => words(
                "exempt-user",
                format!("user {} is exempt, by name or by group, so its writes are not checked", shown(user)),
                "probe as another user with --as, or narrow config.exempt",
            ),
            Self::ExemptNamespace => words(
                "exempt-namespace",
                format!("namespace {namespace} is exempt, so writes there are not checked"),
                "probe another with -n or the chart's tests.namespace, or narrow config.exempt.namespaces",
            ),
            Self::ModeOff { by_label: true } => words(
                "mode-off",
                format!("namespace {namespace} has the label sliceguard.io/mode=off"),
                "remove the label, or probe another namespace with -n or the chart's tests.namespace",
            ),
            Self::ModeOff { by_label: false } => {
                words("mode-off", "sliceguard's mode is off", "set config.mode to audit, warn or enforce")
            }
            Self::Off => words(
                "mode-off",
                format!("sliceguard was called, but its mode is off in namespace {namespace}, or this write is exempt"),
                "probe another namespace with -n or as another user with --as, or check config.mode and config.exempt",
            ),
            Self::Unconfirmed => words(
                "unconfirmed",
                "sliceguard did not confirm this probe; the calls that it answered meanwhile may be for other writes",
                "check the rules, objectSelector and matchConditions of the ValidatingWebhookConfiguration",
            ),
            Self::NotCalled => words(
                "not-called",
                "the API server did not call the webhook for a create of Endpoints",
                "check the rules, objectSelector and matchConditions of the ValidatingWebhookConfiguration",
            ),
            Self::Unreachable(fault) => fault.words(),
            Self::Unknown(error) => words(
                "unknown",
                format!("no warning came back from sliceguard, and the cause is unknown: {error}"),
                "run this as a cluster administrator, or run `helm test`",
            ),
        }
    }
}

impl Fault {
    fn words(&self) -> Words {
        match self {
            Self::NoService { namespace, name } => words(
                "no-service",
                format!("Service {}/{} does not exist, or lacks the webhook's port", shown(namespace), shown(name)),
                "restore it with `helm upgrade`, or delete the webhook configuration if sliceguard was removed",
            ),
            Self::NoReadyReplica { namespace } => words(
                "no-ready-replica",
                "no replica of sliceguard is ready",
                format!("see why with `kubectl -n {} describe pods`", shell_word(namespace)),
            ),
            Self::NoCaBundle => words(
                "no-ca-bundle",
                "the webhook has no caBundle, so the API server cannot verify the replicas' certificate",
                "read the log of what injects it, which is the replicas or cert-manager's cainjector, or set tls.caBundle",
            ),
            Self::WrongCaBundle => words(
                "wrong-ca-bundle",
                "the API server can connect to the replicas, but its calls fail at once, as when it does not trust their certificate",
                "check that the caBundle holds the certificate's CA, and that the certificate is in date and names the Service; \
                 the API server's log has the error",
            ),
            Self::ClientCertificate => words(
                "client-certificate",
                "the replicas refuse the API server's TLS handshake, as when they require a client certificate",
                "give the API server one through --admission-control-config-file, or unset the chart's tls.client",
            ),
            Self::BlockedPort { pod, port, why } => words(
                "blocked-port",
                format!("the API server cannot connect to port {port} of pod {}: {why}", shown(pod)),
                "open that port to the control plane in firewalls and network policies, or set ports.webhook or hostNetwork",
            ),
            Self::NoAnswer => words(
                "no-answer",
                "the API server's calls to the webhook time out",
                "check that the control plane can reach cluster IPs or has --enable-aggregator-routing, and that the replicas have CPU",
            ),
            Self::Other(error) => words(
                "call-failed",
                format!(
                    "the API server's calls to the webhook fail{}{error}",
                    if error.is_empty() { "" } else { ": " }
                ),
                "look for \"failed calling webhook\" in the API server's log",
            ),
        }
    }
}
