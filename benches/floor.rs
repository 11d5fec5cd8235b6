//! The least that a webhook can do: axum and rustls, reading only the uid.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::routing::post;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use lab::{Folder, Process, free_port, wait_for};
use rustls::pki_types::pem::PemObject as _;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::Deserialize;

#[derive(Deserialize)]
struct Review<'a> {
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
struct Request<'a> {
    uid: &'a str,
}

/// Starts this program again as the floor, and gives its port.
pub fn start(certificates: &Folder) -> (Process, u16) {
    let port = free_port();
    let mut command = Command::new(std::env::current_exe().unwrap());
    let process = Process::start(
        command.arg("floor").arg(port.to_string()).arg(certificates.path()),
        certificates.join("floor.log"),
    );
    wait_for("the floor", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    (process, port)
}

#[tokio::main]
pub async fn serve(port: &str, certificates: &Path) {
    let chain = vec![CertificateDer::from_pem_file(certificates.join("tls.crt")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(certificates.join("tls.key")).unwrap();
    let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let mut config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .unwrap();
    config.alpn_protocols = vec![b"http/1.1".into()];
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    let answer = async |body: Bytes| {
        let uid = serde_json::from_slice::<Review<'_>>(&body).unwrap().request.uid;
        let text = format!(
            r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{{"uid":"{uid}","allowed":true}}}}"#
        );
        ([("content-type", "application/json")], text)
    };
    let routes = Router::new().route("/validate", post(answer));
    let listener = tokio::net::TcpListener::bind(format!("127.0.0.1:{port}")).await.unwrap();
    while let Ok((stream, _)) = listener.accept().await {
        stream.set_nodelay(true).unwrap();
        let (handshake, service) = (acceptor.accept(stream), TowerToHyperService::new(routes.clone()));
        tokio::spawn(async {
            hyper::server::conn::http1::Builder::new()
                .serve_connection(TokioIo::new(handshake.await.ok()?), service)
                .await
                .ok()
        });
    }
}
