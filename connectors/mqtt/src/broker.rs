//! The options that say how to reach a broker, and the handshake with it.

use std::fmt;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use gale_connector::{secret, settings, tls};
use gale_operator::{Fault, Gate, Hosts, Options};
use rumqttc::v5::mqttbytes::v5::{
    ConnAck, Connect, ConnectProperties, ConnectReturnCode as Code, Login, Packet,
};
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use url::Url;

use crate::connection::{Connection, Stream};

const FORM: &str = "write `mqtt://host:1883`, or `mqtts://host:8883` for TLS";
const TIMEOUT: Duration = Duration::from_secs(30);

/// The seconds after which a broker may give up on a silent client.
pub const KEEP_ALIVE: u16 = 60;

pub struct BrokerOptions<'a> {
    url: Option<&'a str>,
    username: Option<&'a str>,
    password: Option<&'a str>,
    /// The options `ca_file`, `tls_cert` and `tls_key`.
    files: [Option<&'a str>; 3],
    timeout: Duration,
}

/// A broker that has passed the gate. The type is not `Debug`, since it holds a password.
pub struct Broker {
    host: String,
    port: u16,
    tls: Option<(TlsConnector, ServerName<'static>)>,
    login: Option<Login>,
    pub timeout: Duration,
}

/// Why a connection could not be made or has ended.
pub struct Trouble {
    pub cause: String,
    /// Whether the same settings will fail again, unless they have worked before.
    pub is_mistake: bool,
}

impl From<String> for Trouble {
    fn from(cause: String) -> Self {
        Self { cause, is_mistake: false }
    }
}

impl Trouble {
    pub fn fault(self, broker: &Broker, has_worked: bool) -> Fault {
        let message = format!("cannot use the broker {broker}: {}", self.cause);
        if self.is_mistake && !has_worked { Fault::Fatal(message) } else { Fault::Retry(message) }
    }
}

/// The host, the port, and whether TLS is on. An error never quotes the text, which may hold a
/// password.
fn parse(text: &str) -> Result<(String, u16, bool), &'static str> {
    let whole = if text.contains("://") { text.into() } else { format!("mqtt://{text}") };
    let url = Url::parse(&whole).map_err(|_| "`broker` is not an address")?;
    let is_tls = match url.scheme() {
        "mqtt" | "tcp" => false,
        "mqtts" | "ssl" => true,
        _ => return Err("`broker` has a scheme that Gale does not speak"),
    };
    if !url.username().is_empty() || url.password().is_some() {
        return Err("a login belongs under `username` and `password`, and not in `broker`");
    }
    let host = url.host_str().filter(|_| url.path().len() <= 1 && url.query().is_none());
    let port = url.port().unwrap_or(if is_tls { 8883 } else { 1883 });
    Ok((host.ok_or("`broker` is not an address")?.into(), port, is_tls))
}

impl<'a> BrokerOptions<'a> {
    pub fn read(options: &mut Options<'a>) -> Self {
        let found = Self {
            url: options.required_text("broker"),
            username: options.text("username"),
            password: options.text("password"),
            files: ["ca_file", "tls_cert", "tls_key"].map(|name| options.text(name)),
            timeout: settings::duration(options, "timeout").unwrap_or(TIMEOUT),
        };
        match found.url.and_then(secret::without_env).map(|url| parse(&url)) {
            Some(Err(cause)) => options.refuse("broker", cause, FORM),
            Some(Ok((.., false))) if found.files.iter().any(Option::is_some) => {
                options.refuse("broker", "it has certificates, but `broker` is not TLS", FORM);
            }
            _ => {}
        }
        if found.files[1].is_some() != found.files[2].is_some() {
            let given = if found.files[1].is_some() { "tls_cert" } else { "tls_key" };
            options.refuse(given, "`tls_cert` and `tls_key` go together", "give both, or neither");
        }
        found
    }

    pub fn refuse_secrets(&self, options: &mut Options<'_>) {
        secret::refuse_written(options, "password", self.password);
        secret::refuse_in_url(options, "broker", self.url);
    }

    pub async fn open(&self, gate: &Gate) -> Result<Arc<Broker>, Fault> {
        let (host, port, is_tls) = parse(self.url.unwrap_or_default())
            .map_err(|cause| Fault::Fatal(format!("{cause}: {FORM}")))?;
        let refused = |why| Fault::Fatal(format!("cannot reach {host}:{port}: {why}"));
        gate.net(&Hosts::exactly(&host, port)).map_err(refused)?;
        let (gate, files) = (gate.clone(), self.files.map(|it| it.map(String::from)));
        let name = host.trim_matches(['[', ']']).to_owned();
        let secure = move || {
            let [roots, certificate, key] = files.each_ref().map(Option::as_deref);
            let config = tls::client_config(&gate, roots, certificate.zip(key))?;
            let name =
                ServerName::try_from(name).map_err(|error| format!("`broker` has an {error}"))?;
            Ok((Arc::new(config).into(), name))
        };
        let tls = if is_tls { Some(settings::off_thread(secure).await?) } else { None };
        let login = self.username.or(self.password).map(|_| {
            Login::new(self.username.unwrap_or_default(), self.password.unwrap_or_default())
        });
        Ok(Arc::new(Broker { host, port, tls, login, timeout: self.timeout }))
    }
}

impl Broker {
    /// Connects to the session of this id, which lasts for `expiry` seconds after the connection.
    pub async fn connect(&self, id: &str, expiry: u32) -> Result<(Connection, ConnAck), Trouble> {
        let late = || format!("it did not answer within {:?}", self.timeout).into();
        timeout(self.timeout, self.handshake(id, expiry)).await.unwrap_or_else(|_| Err(late()))
    }

    async fn handshake(&self, id: &str, expiry: u32) -> Result<(Connection, ConnAck), Trouble> {
        let mut connection = Connection::new(self.dial().await.map_err(|error| Trouble {
            is_mistake: error.get_ref().is_some_and(|it| it.is::<rustls::Error>()),
            cause: error.to_string(),
        })?);
        let properties = ConnectProperties {
            session_expiry_interval: Some(expiry),
            // Without this, Mosquitto sends only 20 messages until the next checkpoint acks them.
            receive_maximum: Some(u16::MAX),
            ..ConnectProperties::new()
        };
        let connect = Connect {
            keep_alive: KEEP_ALIVE,
            client_id: id.into(),
            clean_start: expiry == 0,
            properties: Some(properties),
        };
        connection.queue(&Packet::Connect(connect, None, self.login.clone()))?;
        let hint = |cause| format!("{cause}, with no answer in MQTT 5; check the port and TLS");
        let Packet::ConnAck(ack) = connection.receive().await.map_err(|it| hint(it.to_string()))?
        else {
            return Err(hint("it sent a stray packet".into()).into());
        };
        let cause = match ack.code {
            Code::Success => return Ok((connection, ack)),
            Code::BadUserNamePassword | Code::NotAuthorized | Code::Banned => {
                "it refuses the login; check `username` and `password`".into()
            }
            Code::ClientIdentifierNotValid | Code::BadClientId => {
                format!("it refuses the client id `{id}`; set `client_id`")
            }
            Code::UnsupportedProtocolVersion | Code::RefusedProtocolVersion => {
                "it does not speak MQTT 5".into()
            }
            other => return Err(format!("it refuses the connection ({other:?})").into()),
        };
        Err(Trouble { cause, is_mistake: true })
    }

    async fn dial(&self) -> io::Result<Box<dyn Stream>> {
        let stream = TcpStream::connect(self.to_string()).await?;
        stream.set_nodelay(true)?;
        Ok(match &self.tls {
            Some((connector, name)) => Box::new(connector.connect(name.clone(), stream).await?),
            None => Box::new(stream),
        })
    }
}

impl fmt::Display for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}
