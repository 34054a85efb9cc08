//! A plain HTTP client, and a server that answers as a test tells it to.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use gale_testbed::wait_for;

/// A request or a response.
#[derive(Clone, Debug)]
pub struct Message {
    /// With the names of its headers in lower case.
    pub head: String,
    pub body: String,
    pub at: Instant,
}

impl Message {
    pub fn read(stream: &TcpStream) -> io::Result<Self> {
        let (mut reader, mut head, mut body) =
            (BufReader::new(stream), String::new(), String::new());
        while !head.ends_with("\r\n\r\n") {
            if reader.read_line(&mut head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let length = head.lines().find_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
        reader.take(length.unwrap_or(0)).read_to_string(&mut body)?;
        Ok(Self { head, body, at: Instant::now() })
    }

    #[track_caller]
    pub fn is(&self, status: u16, text: &str) {
        let has_text = self.head.contains(text) || self.body.contains(text);
        assert!(self.status() == status && has_text, "{self:?}");
    }

    pub fn status(&self) -> u16 {
        self.head[9..12].parse().unwrap()
    }
}

pub fn connect(address: SocketAddr) -> TcpStream {
    wait_for("the port", || TcpStream::connect(address).ok())
}

/// Sends a POST, whose answer is left to be read. Each of `headers` ends in CRLF.
pub fn send(mut stream: TcpStream, headers: &str, body: &[u8]) -> io::Result<TcpStream> {
    let head = format!(
        "POST /in HTTP/1.1\r\nHost: gale\r\nContent-Length: {}\r\n{headers}\r\n",
        body.len()
    );
    stream.write_all(&[head.as_bytes(), body].concat()).map(|()| stream)
}

pub fn post(address: SocketAddr, headers: &str, body: impl AsRef<[u8]>) -> Message {
    Message::read(&send(connect(address), headers, body.as_ref()).unwrap()).unwrap()
}

pub struct Endpoint {
    pub address: SocketAddr,
    requests: Arc<Mutex<Vec<(Message, String)>>>,
}

impl Endpoint {
    /// `answer` has the request's number, and gives a status with any headers, or nothing to hang
    /// up. The body of each answer quotes the head of its request.
    pub fn start(answer: impl Fn(usize, &Message) -> String + Send + 'static) -> Self {
        let endpoint = Self { address: super::address(), requests: Arc::default() };
        let (listener, requests) =
            (TcpListener::bind(endpoint.address).unwrap(), endpoint.requests.clone());
        std::thread::spawn(move || {
            for (number, mut stream) in listener.incoming().flatten().enumerate() {
                let Ok(request) = Message::read(&stream) else { continue };
                let (status, body) = (answer(number, &request), request.head.clone());
                requests.lock().unwrap().push((request, status.clone()));
                if !status.is_empty() {
                    let headers = format!("Content-Length: {}\r\nConnection: close", body.len());
                    write!(stream, "HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}").ok();
                }
            }
        });
        endpoint
    }

    /// Those whose answers began so.
    pub fn requests(&self, status: &str) -> Vec<Message> {
        let all = self.requests.lock().unwrap();
        all.iter().filter(|it| it.1.starts_with(status)).map(|it| it.0.clone()).collect()
    }

    /// The bodies that it has accepted.
    pub fn taken(&self) -> String {
        self.requests("200").iter().map(|request| &*request.body).collect()
    }
}
