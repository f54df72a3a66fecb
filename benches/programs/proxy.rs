//! Usage: proxy PORT TARGET_PORT MICROSECONDS
//!
//! A TCP proxy on loopback that adds a round trip's delay and does not limit bandwidth. All of the
//! delay is added to the answers. A client cannot tell the difference, and requests, which are
//! large, pass without being stored.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, thread};

const CHUNK_BYTES: usize = 256 << 10;

fn main() -> io::Result<()> {
    let argument = |index| env::args().nth(index).expect("three arguments are needed");
    let port = |index| argument(index).parse::<u16>().expect("a port");
    let delay = Duration::from_micros(argument(3).parse().expect("a number of microseconds"));
    let (listener, target) = (TcpListener::bind((Ipv4Addr::LOCALHOST, port(1)))?, port(2));
    println!("listening");
    loop {
        let (client, _) = listener.accept()?;
        thread::spawn(move || serve(&client, target, delay));
    }
}

fn serve(mut client: &TcpStream, target: u16, delay: Duration) -> io::Result<()> {
    let mut server = &TcpStream::connect((Ipv4Addr::LOCALHOST, target))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (queue, answers) = mpsc::channel();
    thread::scope(|threads| {
        threads.spawn(move || {
            for_each_chunk(client, |chunk| server.write_all(chunk).is_ok());
            server.shutdown(Shutdown::Write)
        });
        threads.spawn(move || {
            for_each_chunk(server, |chunk| {
                queue.send((Instant::now() + delay, chunk.to_vec())).is_ok()
            });
        });
        for (due, chunk) in answers {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            if client.write_all(&chunk).is_err() {
                break;
            }
        }
        client.shutdown(Shutdown::Both).and(server.shutdown(Shutdown::Both))
    })
}

/// Ends when the connection ends, or when `forward` returns false.
fn for_each_chunk(mut source: &TcpStream, mut forward: impl FnMut(&[u8]) -> bool) {
    let mut buffer = vec![0; CHUNK_BYTES];
    while let Ok(length @ 1..) = source.read(&mut buffer)
        && forward(&buffer[..length])
    {}
}
