//! Parses and resolves the `host:port` of the options `listen` and `connect`.

use std::fmt;
use std::io;
use std::net::SocketAddr;

use gale_connector::secret;
use gale_operator::{Fault, Gate, Hosts, Options};
use gale_tuple::Value;
use tokio::net::{TcpSocket, lookup_host};

const FORM: &str = "write `host:port`, or only a port for `127.0.0.1`";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    /// Returns `None` if the option is invalid, or has yet to be filled in from the environment.
    pub fn read(options: &mut Options<'_>, with: &Value, name: &'static str) -> Option<Self> {
        let text = match with.get(name) {
            Some(Value::Int(port)) => options.typed(name, FORM, |_| Some(port.to_string()))?,
            _ => secret::without_env(options.required_text(name)?)?,
        };
        let address = Self::parse(&text);
        if address.is_none() {
            options.refuse(name, format!("`{name}` is not an address"), FORM);
        }
        address
    }

    /// Unwraps the result of `read` when a task opens, by which time the address must be known.
    pub fn required(address: Option<Self>) -> Result<Self, Fault> {
        address.ok_or_else(|| Fault::Fatal(format!("it has no address: {FORM}")))
    }

    fn parse(text: &str) -> Option<Self> {
        let (host, port) = text.rsplit_once(':').unwrap_or(("127.0.0.1", text));
        let port = port.parse().ok().filter(|port| *port > 0)?;
        // The host is normalized to the spelling that the gate compares.
        let host = host.parse::<Hosts>().ok()?.to_string();
        let is_one = !host.contains('*') && (host.ends_with(']') || !host.contains(':'));
        is_one.then_some(Self { host, port })
    }

    pub fn admit(&self, gate: &Gate, verb: &str) -> Result<(), Fault> {
        let refused = |why| Fault::Fatal(format!("cannot {verb} {self}: {why}"));
        gate.net(&Hosts::exactly(&self.host, self.port)).map_err(refused)
    }

    pub async fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
        lookup_host(self.to_string()).await.map(Iterator::collect)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// Makes a socket with keep-alive, so that a peer that vanishes is noticed in the end.
pub fn socket_for(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_keepalive(true)?;
    socket.set_nodelay(true).map(|()| socket)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_one_host_and_a_port() {
        let shown = |text| Address::parse(text).map(|address| address.to_string());
        assert_eq!(shown("80").unwrap(), "127.0.0.1:80");
        assert_eq!(shown("[0::1]:80").unwrap(), "[::1]:80");
        for wrong in ["host", ":80", "a:0", "a:65536", "*:80", "::1:80", "a:1:2", "tcp://a:1"] {
            assert_eq!(shown(wrong), None, "{wrong}");
        }
    }
}
