//! An HTTP proxy on loopback that counts what a bucket's server sends, and spoils it on demand.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use reqwest::Url;

use super::Store;

pub struct Proxy {
    /// Stands in for the store's.
    pub endpoint: String,
    address: String,
    state: Arc<State>,
}

/// The head of a request.
#[derive(Debug, Clone)]
pub struct Request(pub String);

pub enum Fault {
    None,
    /// A status and a body, in place of the server's.
    Answer(u16, String),
    /// The connection closes after this share of the body.
    Cut(f64),
    /// The connection stays open and silent after this share of the body.
    Stall(f64),
}

type Policy = Box<dyn Fn(&Request) -> Fault + Send + Sync>;

struct State {
    upstream: String,
    policy: Policy,
    requests: Mutex<Vec<Request>>,
    downloaded: AtomicU64,
    is_closed: AtomicBool,
}

impl Request {
    pub fn is_listing(&self) -> bool {
        self.0.contains("list-type=2") || self.0.contains("comp=list")
    }

    pub fn is_download(&self) -> bool {
        self.0.starts_with("GET ") && !self.is_listing()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        header(&self.0, name)
    }

    /// Where in the object a download starts.
    pub fn offset(&self) -> u64 {
        let start =
            self.header("range").and_then(|range| range.strip_prefix("bytes=")?.split_once('-'));
        start.map_or(0, |(start, _)| start.parse().unwrap())
    }
}

impl Proxy {
    /// `policy` sees each request before the server does, and may take its time.
    pub fn start(
        store: &Store,
        policy: impl Fn(&Request) -> Fault + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let upstream = Url::parse(&store.endpoint).unwrap().authority().to_owned();
        let endpoint = store.endpoint.replace(&upstream, &address);
        let state = Arc::new(State {
            upstream,
            policy: Box::new(policy),
            requests: Mutex::default(),
            downloaded: AtomicU64::new(0),
            is_closed: AtomicBool::new(false),
        });
        let shared = state.clone();
        thread::spawn(move || {
            for client in
                listener.incoming().flatten().take_while(|_| !shared.is_closed.load(SeqCst))
            {
                let state = shared.clone();
                // An error only means that the client has hung up.
                thread::spawn(move || drop(state.serve(&client)));
            }
        });
        Self { endpoint, address, state }
    }

    /// The line that sends a pipeline through the proxy.
    pub fn setting(&self) -> String {
        format!("store.endpoint = '{}'", self.endpoint)
    }

    /// Bytes of objects that were passed on.
    pub fn downloaded(&self) -> u64 {
        self.state.downloaded.load(SeqCst)
    }

    pub fn count(&self, is_counted: impl Fn(&Request) -> bool) -> usize {
        self.state.requests.lock().unwrap().iter().filter(|request| is_counted(request)).count()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.is_closed.store(true, SeqCst);
        let _ = TcpStream::connect(&self.address);
    }
}

impl State {
    /// One request a connection.
    fn serve(&self, mut client: &TcpStream) -> io::Result<()> {
        let mut reader = BufReader::new(client);
        let request = Request(read_head(&mut reader)?);
        let body = read_body(&request.0, &mut reader)?;
        self.requests.lock().unwrap().push(request.clone());
        let (share, stalls) = match (self.policy)(&request) {
            Fault::None => (1.0, false),
            Fault::Cut(share) => (share, false),
            Fault::Stall(share) => (share, true),
            Fault::Answer(status, body) => {
                let length = body.len();
                return write!(
                    client,
                    "HTTP/1.1 {status} Fault\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}"
                );
            }
        };
        let mut server = TcpStream::connect(&self.upstream)?;
        // The Google emulator routes by the host, and S3 signs it.
        let head = match request.header("host").filter(|_| !request.0.contains("AWS4-HMAC")) {
            Some(host) => request.0.replace(host, &self.upstream),
            None => request.0.clone(),
        };
        server.write_all(&[head.as_bytes(), b"connection: close\r\n\r\n", &body].concat())?;
        let mut server = BufReader::new(server);
        let head = read_head(&mut server)?;
        let mut body = if request.0.starts_with("HEAD ") {
            Vec::new()
        } else {
            read_body(&head, &mut server)?
        };
        body.truncate((body.len() as f64 * share) as usize);
        if request.is_download() && head.starts_with("HTTP/1.1 2") {
            self.downloaded.fetch_add(body.len() as u64, SeqCst);
        }
        client.write_all(&[head.as_bytes(), b"\r\n", &body].concat())?;
        if stalls {
            io::copy(&mut reader, &mut io::sink())?;
        }
        Ok(())
    }
}

/// Without the empty line that ends it.
fn read_head(stream: &mut impl BufRead) -> io::Result<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if stream.read_line(&mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    head.truncate(head.len() - 2);
    Ok(head)
}

/// As it is sent, in chunks or not.
fn read_body(head: &str, stream: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut body =
        vec![0; header(head, "content-length").map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body)?;
    let is_chunked = header(head, "transfer-encoding").is_some();
    while is_chunked
        && !body.ends_with(b"\r\n0\r\n\r\n")
        && stream.read_until(b'\n', &mut body)? > 0
    {}
    Ok(body)
}

fn header<'a>(head: &'a str, wanted: &str) -> Option<&'a str> {
    let mut headers = head.lines().filter_map(|line| line.split_once(": "));
    headers.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value)
}
