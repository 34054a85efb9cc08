//! A plain HTTP client, which sends exactly the headers that it is given.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use serde_json::Value;

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: String,
}

/// Sends one request. `request` is a method and a path. `Host` defaults to `address`.
pub fn http(address: SocketAddr, request: &str, headers: &[&str], body: &str) -> Reply {
    let own = [format!("Host: {address}"), format!("Content-Length: {}", body.len())];
    let has_host = headers.iter().any(|header| header.starts_with("Host:"));
    let all = own[usize::from(has_host)..].iter().map(|it| &**it).chain(headers.iter().copied());
    let head: String = all.map(|header| format!("{header}\r\n")).collect();
    let (mut stream, mut reply) = (TcpStream::connect(address).unwrap(), Vec::new());
    // A server may answer, and close, before it has read a body that is too large.
    stream.write_all(format!("{request} HTTP/1.0\r\n{head}\r\n{body}").as_bytes()).ok();
    stream.read_to_end(&mut reply).ok();
    let reply = String::from_utf8_lossy(&reply);
    let (head, body) = reply.split_once("\r\n\r\n").unwrap_or_else(|| panic!("{request}: {reply}"));
    Reply { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
}

impl Reply {
    #[track_caller]
    pub fn is(self, status: u16, text: &str) -> Self {
        let has_text = self.head.contains(text) || self.body.contains(text);
        assert!(self.status == status && has_text, "no {status} with `{text}`: {self:?}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("{self:?}"))
    }
}
