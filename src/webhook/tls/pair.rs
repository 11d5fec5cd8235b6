//! A certificate and its key, and what rustls makes of them.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, ensure};
use jiff::Timestamp;
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{RootCertStore, ServerConfig};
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

    fn chain(&self) -> anyhow::Result<Vec<CertificateDer<'static>>> {
        CertificateDer::pem_slice_iter(&self.certificate)
            .collect::<Result<_, _>>()
            .context("the certificate is not in PEM")
    }

    /// Fails unless a client that trusts `ca_bundle` would accept the certificate's signature, dates and usage.
    pub fn verify_against(&self, ca_bundle: &[u8], now: Timestamp) -> anyhow::Result<()> {
        let chain = self.chain()?;
        let (leaf, intermediates) = chain.split_first().context("the certificate is not in PEM")?;
        let now = UnixTime::since_unix_epoch(Duration::from_secs(now.as_second().try_into()?));
        let algorithms = aws_lc_rs::default_provider().signature_verification_algorithms.all;
        verify_server_cert_signed_by_trust_anchor(&leaf.try_into()?, &roots(ca_bundle), intermediates, now, algorithms)
            .context("the certificate does not verify against the CA bundle")
    }

    /// Fails unless the pair belongs together and has not expired.
    pub fn server_config(&self, client_ca: Option<&[u8]>, now: Timestamp) -> anyhow::Result<(ServerConfig, Timestamp)> {
        let expiry = Timestamp::from_second(self.with_leaf(|leaf| leaf.validity().not_after.timestamp())?)?;
        ensure!(expiry > now, "the certificate expired at {expiry}");
        let chain = self.chain()?;
        let key =
            PrivateKeyDer::from_pem_slice(&self.key).context("the key is not an unencrypted private key in PEM")?;
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(client_verifier(client_ca)?)
            .with_single_cert(chain, key);
        let mut config = config.context("the key does not go with the certificate")?;
        // The API server calls a Service over HTTP/1.1 only.
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok((config, expiry))
    }
}

pub fn client_verifier(client_ca: Option<&[u8]>) -> anyhow::Result<Arc<dyn ClientCertVerifier>> {
    let Some(pem) = client_ca else { return Ok(WebPkiClientVerifier::no_client_auth()) };
    WebPkiClientVerifier::builder_with_provider(roots(pem).into(), aws_lc_rs::default_provider().into())
        .build()
        .context("the client CA holds no certificate")
}

fn roots(pem: &[u8]) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten());
    roots
}

pub fn read_file(path: &Path) -> anyhow::Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}
