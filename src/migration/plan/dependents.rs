//! What in a cluster cannot do without a Service's Endpoints.

use std::sync::Arc;

use serde::Serialize;

use crate::index::{Index, Lookup};
use crate::model::{Group, Kind, KubernetesVersion, Neighbour, Purpose, Reads, Shape, kind_names};
use crate::traffic::{self, ApiServerReads};

#[derive(Debug, Default)]
pub struct Dependents {
    /// The groups and their referrers, as far as the user may list them.
    pub index: Index,
    pub version: Option<KubernetesVersion>,
    /// The API server finds its backends through Endpoints, and we may not list which those are.
    pub api_backends_hidden: bool,
    pub ignores_possible_readers: bool,
    pub ignores_hidden_readers: bool,
}

#[derive(Debug)]
pub struct Need {
    pub reason: Reason,
    /// Who needs them, and what to do about that.
    pub text: String,
    /// The same in words that suit a list of many Services.
    pub summary: String,
    pub is_certain: bool,
}

fn is_reader(kind: Kind) -> bool {
    matches!(kind.purpose(), Purpose::Monitor | Purpose::Reader)
        || matches!(kind.shape(), Shape::Ingress | Shape::TraefikRoute)
}

impl Dependents {
    /// Whether objects of the kind can read Endpoints, or say which do.
    pub fn may_include(kind: Kind) -> bool {
        is_reader(kind) || kind.purpose() == Purpose::ApiCaller || kind == Kind::IngressClass
    }

    pub fn new(index: Index, version: KubernetesVersion) -> Self {
        let api_backends_hidden = ApiServerReads::of(version) == ApiServerReads::Endpoints
            && index.hidden_kinds().any(|kind| kind.purpose() == Purpose::ApiCaller);
        Self { index, version: Some(version), api_backends_hidden, ..Self::default() }
    }

    /// The certain ones first.
    pub fn needs(&self, group: &Group) -> Vec<Need> {
        let service = group.service.as_deref();
        let links = self.index.view().referrers(Lookup::of(&group.namespace, &group.name, service));
        let readers = traffic::readers(&links, &group.namespace, service, self.version);
        let need = |reader: traffic::Reader<'_>| {
            let (reason, text) = match reader.kind() {
                Some(Kind::PersistentVolume) => (Reason::GlusterVolume, reader.need()),
                _ if reader.is_api_server() => (Reason::ApiBackend, reader.need()),
                _ => (Reason::KnownReader, format!("{}; {}", reader.need(), reader.how_to_move())),
            };
            let summary = reader.of_all_routers().unwrap_or_else(|| text.clone());
            Need { reason, text, summary, is_certain: reader.is_certain }
        };
        let mut needs: Vec<_> =
            readers.filter(|it| it.is_certain || !self.ignores_possible_readers).map(need).collect();
        needs.sort_by_key(|need| !need.is_certain);
        needs.dedup_by(|a, b| a.text == b.text);
        needs
    }

    /// Why a plan may not delete them.
    pub fn need(&self, group: &Group) -> Option<String> {
        let known = self.needs(group).into_iter().next().map(|Need { text, is_certain, .. }| {
            if is_certain { text } else { format!("{text}, or give --ignore-possible-readers") }
        });
        let unknown = "you may not list APIServices, webhooks and CRDs to see if this API server needs them";
        let is_headless = group.service.as_ref().is_some_and(|service| service.headless);
        let hidden = self.hidden_readers().filter(|kind| *kind != Kind::KubeDns || is_headless);
        let hidden = kind_names(hidden).filter(|_| !self.ignores_possible_readers && !self.ignores_hidden_readers).map(|kinds| {
            format!("you may not list {kinds} in the whole cluster to see if one reads them; if none does, give --ignore-possible-readers")
        });
        known.or_else(|| self.api_backends_hidden.then(|| unknown.into())).or(hidden)
    }

    /// The kinds that may read Endpoints, and that the user may not list.
    pub fn hidden_readers(&self) -> impl Iterator<Item = Kind> {
        self.index.hidden_kinds().filter(|kind| is_reader(*kind))
    }

    /// An APIService, webhook or CRD for which the API server calls the Service.
    pub fn api_caller(&self, group: &Group) -> Option<Arc<Neighbour>> {
        let links = self.index.view().referrers(Lookup::of(&group.namespace, &group.name, None));
        links.referrals.into_iter().find(|it| it.reference().reads == Reads::AsTheApiServer).map(|it| it.referrer)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    DependsOnMirror,
    NoSlices,
    ApiBackend,
    GlusterVolume,
    /// A monitor, a Prometheus or kube-dns.
    KnownReader,
    /// From the audit log.
    Reader,
    /// There is no whole audit log, or a kind of reader may not be listed.
    UnknownReaders,
}
