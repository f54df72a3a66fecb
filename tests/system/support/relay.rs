//! A TCP relay on loopback that drops connections, or stops passing on what a server sends.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

pub struct Relay {
    pub port: u16,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    connections: AtomicUsize,
    /// The connections up to this number hear nothing more from the server.
    silenced: AtomicUsize,
    is_closed: AtomicBool,
}

impl Relay {
    /// `max_bytes` says how much each new connection may get from the server before it is dropped.
    pub fn start(server_port: u16, mut max_bytes: impl FnMut() -> u64 + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = relay.state.clone();
        thread::spawn(move || {
            let clients = listener.incoming().flatten();
            for client in clients.take_while(|_| !state.is_closed.load(SeqCst)) {
                let Ok(server) = TcpStream::connect(("127.0.0.1", server_port)) else { continue };
                let (client, server) = (Arc::new(client), Arc::new(server));
                let (number, state) = (state.connections.fetch_add(1, SeqCst), state.clone());
                connect(client.clone(), server.clone(), u64::MAX, || false);
                connect(server, client, max_bytes(), move || number < state.silenced.load(SeqCst));
            }
        });
        relay
    }

    /// How many there have been.
    pub fn connections(&self) -> usize {
        self.state.connections.load(SeqCst)
    }

    /// The connections so far, and `more` after them, stay open but get no answer.
    pub fn silence(&self, more: usize) {
        self.state.silenced.store(self.connections() + more, SeqCst);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.state.is_closed.store(true, SeqCst);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn connect(
    from: Arc<TcpStream>,
    to: Arc<TcpStream>,
    max_bytes: u64,
    is_silent: impl Fn() -> bool + Send + 'static,
) {
    thread::spawn(move || {
        let carry = || -> io::Result<()> {
            to.set_nodelay(true)?;
            let (mut from, mut buffer) = ((&*from).take(max_bytes), vec![0; 64 << 10]);
            while let length @ 1.. = from.read(&mut buffer)? {
                (&*to).write_all(if is_silent() { &[] } else { &buffer[..length] })?;
            }
            Ok(())
        };
        // An error only means that one side has hung up.
        let _ = carry();
        let _ = to.shutdown(Shutdown::Both);
    });
}
