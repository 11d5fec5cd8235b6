//! The certificate in use, and the clients that may connect.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, ensure};
use jiff::Timestamp;
use parking_lot::RwLock;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection};
use x509_parser::prelude::{FromDer, X509Certificate};

/// A certificate chain and its key, in PEM.
#[derive(Clone, PartialEq, Eq)]
pub struct Pair {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

impl Pair {
    /// Hands the first certificate of the chain to `read`.
    pub fn with_leaf<T>(&self, read: impl FnOnce(&X509Certificate<'_>) -> T) -> anyhow::Result<T> {
        let der = CertificateDer::from_pem_slice(&self.certificate).context("the certificate is not in PEM")?;
        Ok(read(&X509Certificate::from_der(&der).context("the certificate is not X.509")?.1))
    }

    /// Fails unless the pair belongs together and has not expired.
    pub fn server_config(&self, client_ca: Option<&[u8]>, now: Timestamp) -> anyhow::Result<(ServerConfig, Timestamp)> {
        let expiry = Timestamp::from_second(self.with_leaf(|leaf| leaf.validity().not_after.timestamp())?)?;
        ensure!(expiry > now, "the certificate expired at {expiry}");
        let chain = CertificateDer::pem_slice_iter(&self.certificate)
            .collect::<Result<_, _>>()
            .context("the certificate is not in PEM")?;
        let key =
            PrivateKeyDer::from_pem_slice(&self.key).context("the key is not an unencrypted private key in PEM")?;
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier(client_ca)?)
            .with_single_cert(chain, key);
        let mut config = config.context("the key does not go with the certificate")?;
        // The API server calls a Service over HTTP/1.1 only.
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok((config, expiry))
    }
}

fn verifier(client_ca: Option<&[u8]>) -> anyhow::Result<Arc<dyn ClientCertVerifier>> {
    let Some(pem) = client_ca else { return Ok(WebPkiClientVerifier::no_client_auth()) };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten());
    WebPkiClientVerifier::builder_with_provider(roots.into(), aws_lc_rs::default_provider().into())
        .build()
        .context("the client CA holds no certificate")
}

#[derive(Debug, Default)]
pub struct Clients {
    /// If set, a client must show a certificate that this CA signed.
    pub ca: Option<PathBuf>,
    /// If not empty, that certificate must have one of these common names.
    pub names: Vec<String>,
}

struct Loaded {
    pair: Pair,
    client_ca: Option<Vec<u8>>,
    config: Arc<ServerConfig>,
    expiry: Timestamp,
}

pub struct Identity {
    clients: Clients,
    loaded: RwLock<Option<Loaded>>,
}

impl Identity {
    pub fn new(clients: Clients) -> Self {
        Self { clients, loaded: RwLock::default() }
    }

    fn client_ca(&self) -> anyhow::Result<Option<Vec<u8>>> {
        self.clients.ca.as_deref().map(super::files::read).transpose()
    }

    /// Finds a bad client CA before there is a certificate to load.
    pub fn check_clients(&self) -> anyhow::Result<()> {
        verifier(self.client_ca()?.as_deref()).map(drop)
    }

    /// Serves new connections with `pair` and with what the client CA's file now holds. After an error, the last good
    /// ones stay in use.
    pub fn load(&self, pair: &Pair) -> anyhow::Result<()> {
        let client_ca = self.client_ca()?;
        if self.loaded.read().as_ref().is_some_and(|loaded| loaded.pair == *pair && loaded.client_ca == client_ca) {
            return Ok(());
        }
        let (config, expiry) = pair.server_config(client_ca.as_deref(), Timestamp::now())?;
        *self.loaded.write() = Some(Loaded { pair: pair.clone(), client_ca, config: config.into(), expiry });
        tracing::info!(%expiry, "loaded a serving certificate");
        Ok(())
    }

    pub fn config(&self) -> Option<Arc<ServerConfig>> {
        self.loaded.read().as_ref().map(|loaded| Arc::clone(&loaded.config))
    }

    pub fn expiry(&self) -> Option<Timestamp> {
        self.loaded.read().as_ref().map(|loaded| loaded.expiry)
    }

    /// Whether the client's name is one of those allowed. The handshake has checked its certificate.
    pub fn admits(&self, connection: &ServerConnection) -> bool {
        let is_named = |der: &CertificateDer<'_>| {
            let Ok((_, certificate)) = X509Certificate::from_der(der) else { return false };
            let mut names = certificate.subject().iter_common_name().filter_map(|name| name.as_str().ok());
            names.any(|name| self.clients.names.iter().any(|allowed| allowed == name))
        };
        self.clients.names.is_empty() || connection.peer_certificates().and_then(<[_]>::first).is_some_and(is_named)
    }
}
