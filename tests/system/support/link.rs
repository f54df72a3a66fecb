//! A broker behind a slow network link.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use super::{Broker, Kafka};

const PACKET_BYTES: usize = 1500;

pub struct SlowLink {
    broker: Broker,
    /// Where clients of the link connect.
    pub address: String,
    is_closed: Arc<AtomicBool>,
}

/// One direction of the link, which all connections share.
struct Wire {
    bytes_per_second: f64,
    free_at: Mutex<Instant>,
}

impl SlowLink {
    /// Starts a broker with a second listener, which is reached at this rate in each direction.
    pub fn started(bytes_per_second: f64) -> Self {
        let mut broker = Broker::stopped();
        let [plain, controller, upstream, address] =
            [0, 1, 2, 3].map(|offset| format!("127.0.0.1:{}", broker.port() + offset));
        broker.configure(&format!(
            "listeners=PLAINTEXT://{plain},CONTROLLER://{controller},SLOW://{upstream}
            advertised.listeners=PLAINTEXT://{plain},SLOW://{address}
            listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SLOW:PLAINTEXT"
        ));
        let listener = TcpListener::bind(&address).unwrap();
        broker.start();

        let link = Self { broker, address, is_closed: Arc::default() };
        let is_closed = link.is_closed.clone();
        let wire = || Arc::new(Wire { bytes_per_second, free_at: Mutex::new(Instant::now()) });
        let (up, down) = (wire(), wire());
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !is_closed.load(SeqCst)) {
                let Ok(server) = TcpStream::connect(&upstream) else { continue };
                let (client, server) = (Arc::new(client), Arc::new(server));
                up.clone().connect(client.clone(), server.clone());
                down.clone().connect(server, client);
            }
        });
        link
    }

    /// The broker without the link.
    pub fn kafka(&self) -> Kafka {
        self.broker.kafka()
    }
}

impl Drop for SlowLink {
    fn drop(&mut self) {
        self.is_closed.store(true, SeqCst);
        let _ = TcpStream::connect(&self.address);
    }
}

impl Wire {
    fn connect(self: Arc<Self>, from: Arc<TcpStream>, to: Arc<TcpStream>) {
        thread::spawn(move || {
            // An error only means that one side has hung up.
            let _ = self.carry(&from, &to);
            let _ = to.shutdown(Shutdown::Both);
        });
    }

    fn carry(&self, mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
        to.set_nodelay(true)?;
        let mut packet = [0; PACKET_BYTES];
        while let length @ 1.. = from.read(&mut packet)? {
            thread::sleep(self.reserve(length).saturating_duration_since(Instant::now()));
            to.write_all(&packet[..length])?;
        }
        Ok(())
    }

    /// When a packet that is sent now arrives.
    fn reserve(&self, bytes: usize) -> Instant {
        let mut free_at = self.free_at.lock().unwrap();
        let duration = Duration::from_secs_f64(bytes as f64 / self.bytes_per_second);
        *free_at = Instant::now().max(*free_at) + duration;
        *free_at
    }
}
