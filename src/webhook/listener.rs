//! Connections: accepting them, bounding them in number and in time, and draining them.
//!
//! At the limit, the connection that has been quiet longest makes room. Refusing new ones instead would let idle
//! clients lock the API server out.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Context as _;
use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service as _, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use socket2::{Domain, Socket, Type};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::webhook::tls::Identity;

const MAX_WEBHOOK_CONNECTIONS: usize = 800;
const MAX_ADMIN_CONNECTIONS: usize = 64;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than the 90 s after which the API server drops an idle connection, so that we never close one as it writes.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const BUFFER_BYTES: usize = 64 * 1024;

/// `HOST:PORT`, or `:PORT` for every address of both families.
#[derive(Clone, Debug)]
pub struct ListenAddress {
    text: String,
    /// The first that can be bound is used.
    candidates: Vec<SocketAddr>,
}

impl FromStr for ListenAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let candidates = match text.strip_prefix(':').map(str::parse::<u16>) {
            Some(Ok(port)) => vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()],
            _ => text.to_socket_addrs().map_err(|error| format!("{error}; use HOST:PORT or :PORT"))?.collect(),
        };
        Ok(Self { text: text.into(), candidates })
    }
}

/// When a connection last brought a request, on a clock that ticks with each connection and request.
#[derive(Clone, Default)]
struct Activity {
    clock: Arc<AtomicU64>,
    last: Arc<AtomicU64>,
}

impl Activity {
    fn touch(&self) {
        self.last.store(self.clock.fetch_add(1, Relaxed), Relaxed);
    }
}

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    /// `None` for plain HTTP.
    identity: Option<Arc<Identity>>,
    tasks: JoinSet<()>,
    open: HashMap<Id, (Activity, AbortHandle)>,
    shutdown: GracefulShutdown,
}

impl Listener {
    pub fn bind(address: &ListenAddress, identity: Option<Arc<Identity>>) -> anyhow::Result<Self> {
        let mut first = Err(std::io::ErrorKind::NotFound.into());
        for candidate in &address.candidates {
            first = first.or_else(|_| bind(*candidate));
        }
        let socket = first.with_context(|| format!("cannot listen on {}", address.text))?;
        let address = socket.local_addr()?;
        Ok(Self {
            socket,
            address,
            identity,
            tasks: JoinSet::new(),
            open: HashMap::new(),
            shutdown: GracefulShutdown::new(),
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Never returns.
    pub async fn serve(&mut self, routes: Router) {
        let clock = Arc::default();
        loop {
            tokio::select! {
                Some(ended) = self.tasks.join_next_with_id() => drop(self.open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id))),
                accepted = self.socket.accept() => match accepted {
                    Ok((stream, _)) => self.start(stream, routes.clone(), Activity { clock: Arc::clone(&clock), last: Arc::default() }),
                    Err(error) => {
                        // Most likely there are no file descriptors left.
                        tracing::warn!(%error, "cannot accept a connection");
                        self.close_quietest();
                        tokio::time::sleep(Duration::from_millis(10)).await;
                    }
                },
            }
        }
    }

    /// Stops listening, and waits for the requests under way.
    pub async fn drain(self) {
        drop(self.socket);
        self.shutdown.shutdown().await;
    }

    fn start(&mut self, stream: TcpStream, routes: Router, activity: Activity) {
        if self.open.len() >= if self.identity.is_some() { MAX_WEBHOOK_CONNECTIONS } else { MAX_ADMIN_CONNECTIONS } {
            self.close_quietest();
        }
        activity.touch();
        let connection = connect(stream, self.identity.clone(), routes, activity.clone(), self.shutdown.watcher());
        let task = self.tasks.spawn(async {
            if let Err(error) = connection.await {
                tracing::debug!("connection ended: {error:#}");
            }
        });
        self.open.insert(task.id(), (activity, task));
    }

    fn close_quietest(&mut self) {
        let quietest = self.open.iter().min_by_key(|(_, (activity, _))| activity.last.load(Relaxed)).map(|(id, _)| *id);
        if let Some((_, task)) = quietest.and_then(|id| self.open.remove(&id)) {
            task.abort();
        }
    }
}

fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(1024)?;
    TcpListener::from_std(socket.into())
}

async fn connect(
    stream: TcpStream,
    identity: Option<Arc<Identity>>,
    routes: Router,
    activity: Activity,
    watcher: Watcher,
) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    let caller = stream.peer_addr()?.ip();
    let Some(identity) = identity else { return speak_http(stream, caller, routes, activity, watcher).await };
    let acceptor = TlsAcceptor::from(identity.config().context("there is no certificate yet")?);
    let stream = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)).await.context("the handshake took too long")??;
    anyhow::ensure!(identity.admits(stream.get_ref().1), "the client's name is not allowed");
    speak_http(stream, caller, routes, activity, watcher).await
}

async fn speak_http(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    caller: IpAddr,
    routes: Router,
    activity: Activity,
    watcher: Watcher,
) -> anyhow::Result<()> {
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |mut request: hyper::Request<_>| {
        activity.touch();
        request.extensions_mut().insert(caller);
        routes.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(BUFFER_BYTES);
    Ok(watcher.watch(http.serve_connection(TokioIo::new(stream), service)).await?)
}
