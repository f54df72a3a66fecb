//! Accepts HTTP connections. No client can use up the descriptors or keep other clients out.

use std::collections::VecDeque;
use std::time::Duration;
use std::{io, net, thread};

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Builder;
use tokio::task::JoinHandle;

const MAX_CONNECTIONS: usize = 64;
/// A connection has this long for its one request and the answer.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);

pub fn spawn(listener: net::TcpListener, routes: Router) -> io::Result<()> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    listener.set_nonblocking(true)?;
    let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
    let serve = move || runtime.block_on(accept(listener, routes));
    thread::Builder::new().name("http".into()).spawn(serve).map(drop)
}

async fn accept(mut listener: TcpListener, routes: Router) {
    let mut open = VecDeque::<JoinHandle<()>>::new();
    loop {
        // Unlike tokio's, this `accept` pauses and tries again after an error.
        let (stream, _) = Listener::accept(&mut listener).await;
        open.retain(|connection| !connection.is_finished());
        // An answer takes a moment, so the oldest connection is the most likely to be idle.
        if open.len() == MAX_CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
            let _ = oldest.await;
        }
        open.push_back(tokio::spawn(answer(stream, routes.clone())));
    }
}

async fn answer(stream: TcpStream, routes: Router) {
    let exchange = http1::Builder::new()
        .keep_alive(false)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes));
    // An error concerns only the client, which sees its connection close.
    let _ = tokio::time::timeout(CONNECTION_TIMEOUT, exchange).await;
}
