//! HTTP, to the hosts of the component's `allow.http`. Other tasks run while a request waits.
//!
//! ```no_run
//! # fn main() -> gale_sdk::Result {
//! let response = gale_sdk::http::post("https://example.com/alerts", "too hot").send()?;
//! assert_eq!(response.status, 200);
//! # Ok(()) }
//! ```

use std::fmt;
use std::time::Duration;

pub fn get(url: impl Into<String>) -> Request {
    Request::new("GET", url)
}

pub fn post(url: impl Into<String>, body: impl Into<Vec<u8>>) -> Request {
    Request::new("POST", url).body(body)
}

/// Sends the requests, at most `concurrency` at a time, and gives their results in the same order.
pub fn send_all(
    requests: impl IntoIterator<Item = Request>,
    concurrency: usize,
) -> Vec<Result<Response, HttpError>> {
    let (mut under_way, mut results) = (std::collections::VecDeque::<Pending>::new(), Vec::new());
    for request in requests {
        if under_way.len() >= concurrency {
            results.extend(under_way.pop_front().map(Pending::wait));
        }
        under_way.push_back(request.start());
    }
    results.into_iter().chain(under_way.into_iter().map(Pending::wait)).collect()
}

/// A request that is under way. Dropping it cancels the request.
#[derive(Debug)]
#[must_use = "dropping it cancels the request"]
pub struct Pending(
    #[cfg(target_arch = "wasm32")] Result<host::Started, HttpError>,
    #[cfg(not(target_arch = "wasm32"))] Result<Response, HttpError>,
);

impl Pending {
    /// Waits for this request, while the others go on. A response of any status is `Ok`.
    pub fn wait(self) -> Result<Response, HttpError> {
        crate::runtime::note_wait();
        #[cfg(target_arch = "wasm32")]
        return self.0?.wait();
        #[cfg(not(target_arch = "wasm32"))]
        self.0
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "nothing is sent until `send` or `start` is called"]
#[non_exhaustive]
pub struct Request {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Option<Vec<u8>>,
    pub timeout: Option<Duration>,
}

impl Request {
    pub fn new(method: impl Into<String>, url: impl Into<String>) -> Self {
        Self {
            method: method.into(),
            url: url.into(),
            headers: Vec::new(),
            body: None,
            timeout: None,
        }
    }

    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: Some(body.into()), ..self }
    }

    /// For the whole exchange. It is 30 s by default.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Follows redirects. A response of any status is `Ok`.
    pub fn send(self) -> Result<Response, HttpError> {
        self.start().wait()
    }

    /// Sends the request, and returns at once. A task may have 1,024 under way.
    pub fn start(self) -> Pending {
        #[cfg(target_arch = "wasm32")]
        return Pending(host::start(&self));
        #[cfg(not(target_arch = "wasm32"))]
        Pending(crate::testing::answer(&self))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Response {
    pub status: u16,
    /// After any redirects.
    pub url: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Response {
    /// For [tests](crate::testing::serve_http).
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, body: body.into(), ..Self::default() }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
        found.map(|(_, value)| &**value)
    }

    pub fn text(&self) -> Result<&str, std::str::Utf8Error> {
        std::str::from_utf8(&self.body)
    }
}

/// Why there is no response. `?` fails the tuple; `Error::retry` waits for the service instead.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HttpError {
    /// The request is malformed, or its host is not allowed.
    Refused(String),
    /// A later try may work.
    Unanswered(String),
}

impl fmt::Display for HttpError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Refused(cause) | Self::Unanswered(cause)) = self;
        f.write_str(cause)
    }
}

impl std::error::Error for HttpError {}

#[cfg(target_arch = "wasm32")]
mod host {
    use gale_tuple::{DecodeError, EncodeRow, Row, write};

    use super::{HttpError, Request, Response};
    use crate::bindings::gale::guest::http::{Payload, receive, send};

    const START: i64 = 0;
    const WAIT: i64 = 1;
    const CANCEL: i64 = 2;
    const STARTED: i64 = 3;

    #[derive(Debug)]
    pub struct Started(i64);

    fn ask(message: impl EncodeRow) -> Vec<u8> {
        let mut bytes = Vec::new();
        message.encode_row(&mut bytes);
        send(&Payload::Bytes(bytes))
    }

    fn refused(error: DecodeError) -> HttpError {
        HttpError::Refused(error.to_string())
    }

    pub fn start(request: &Request) -> Result<Started, HttpError> {
        let Request { method, url, headers, body, timeout } = request;
        let headers: Vec<_> = headers.iter().map(|(name, value)| vec![name, value]).collect();
        let micros = timeout.map(|time| i64::try_from(time.as_micros()).unwrap_or(i64::MAX));
        let mut message = Vec::new();
        write::list(&mut message, 2);
        write::int(&mut message, START);
        (method, url, headers, body, micros).encode_row(&mut message);
        let answer = send(&Payload::Bytes(message));
        match Row(&answer).get(0) {
            Ok(STARTED) => Row(&answer).get(1).map(Started).map_err(refused),
            _ => Err(Row(&answer).get(1).map_or_else(refused, HttpError::Refused)),
        }
    }

    impl Started {
        pub fn wait(self) -> Result<Response, HttpError> {
            let answer = ask((WAIT, None::<i64>, std::mem::ManuallyDrop::new(self).0));
            let head = Row(&answer).seek(2).and_then(|mut it| read_head(Row(it.skip()?)));
            let mut response = head.map_err(refused)??;
            loop {
                match receive(1 << 20).map_err(HttpError::Unanswered)? {
                    bytes if bytes.is_empty() => return Ok(response),
                    bytes => response.body.extend(bytes),
                }
            }
        }
    }

    impl Drop for Started {
        fn drop(&mut self) {
            ask((CANCEL, self.0));
        }
    }

    fn read_head(head: Row<'_>) -> Result<Result<Response, HttpError>, DecodeError> {
        Ok(match head.get(0)? {
            0 => {
                let pairs = head.get::<Vec<Vec<String>>>(3)?.into_iter();
                let headers =
                    pairs.filter_map(|pair| <[_; 2]>::try_from(pair).ok().map(Into::into));
                let (status, url) = (head.get::<u32>(1)? as u16, head.get(2)?);
                Ok(Response { status, url, headers: headers.collect(), body: Vec::new() })
            }
            1 => Err(HttpError::Refused(head.get(1)?)),
            _ => Err(HttpError::Unanswered(head.get(1)?)),
        })
    }
}
