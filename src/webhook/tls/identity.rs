//! The certificate in use, and the clients that may connect.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::RwLock;
use rustls::pki_types::CertificateDer;
use rustls::{ServerConfig, ServerConnection};
use x509_parser::prelude::{FromDer, X509Certificate};

use super::pair::{Pair, client_verifier, read_file};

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
        self.clients.ca.as_deref().map(read_file).transpose()
    }

    /// Finds a bad client CA before there is a certificate to load.
    pub fn check_clients(&self) -> anyhow::Result<()> {
        client_verifier(self.client_ca()?.as_deref()).map(drop)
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
