//! Checks one HTTP request and decodes its body into tuples, or gives the error response.

use std::future::poll_fn;
use std::io::Read;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use gale_formats::{Decoder, Extras, json_records};
use gale_operator::units::format_size;
use gale_tuple::{Type, write};
use hyper::body::{Body, Incoming};
use hyper::header::{AUTHORIZATION, CONTENT_ENCODING, ORIGIN};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use tokio::sync::{Mutex, OwnedSemaphorePermit};
use tokio::time::timeout;

use super::queue::{Outcome, RequestQueue, Rows};

/// What `pick` can take of a request. Only the `request` spout has the last.
pub static EXTRAS: [(&str, Type); 3] =
    [("path", Type::String), ("peer", Type::String), ("function", Type::String)];

/// Each request counts this many bytes beyond its tuples, so that the number of small requests is
/// bounded too.
const REQUEST_BYTES: usize = 256;

/// A larger body is parsed off the task's thread.
const INLINE_BYTES: usize = 16 << 10;

pub struct ErrorResponse(pub StatusCode, pub String);

/// The body of a response with the status 200.
pub enum Answer {
    Json(String),
    Text(String),
}

/// What a server does with each request.
pub trait Service: Send + Sync + 'static {
    /// The longest wait for a body, and for the topology.
    fn timeout(&self) -> Duration;

    fn respond(
        &self,
        head: &Parts,
        body: &mut Incoming,
        peer: SocketAddr,
    ) -> impl Future<Output = Result<Answer, ErrorResponse>> + Send;
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub body: usize,
    pub buffer: usize,
    pub timeout: Duration,
}

/// What every connection of one spout task needs to handle a request.
pub struct RequestHandler {
    pub requests: RequestQueue,
    /// One body is parsed at a time, which bounds the memory that parsing takes.
    pub decoder: Arc<Mutex<Decoder>>,
    pub token: Option<String>,
    pub limits: Limits,
}

/// The values of [`EXTRAS`].
pub struct RequestInfo(pub [String; 3]);

impl Extras for RequestInfo {
    fn write(&self, index: usize, wanted: Type, out: &mut Vec<u8>) -> Result<(), String> {
        match wanted {
            Type::Bytes => write::bytes(out, self.0[index].as_bytes()),
            _ => write::str(out, &self.0[index]),
        }
        Ok(())
    }
}

impl Service for RequestHandler {
    fn timeout(&self) -> Duration {
        self.limits.timeout
    }

    /// Answers with the number of the request's records, once all have been acked.
    async fn respond(
        &self,
        head: &Parts,
        body: &mut Incoming,
        peer: SocketAddr,
    ) -> Result<Answer, ErrorResponse> {
        self.authorize(head)?;
        require_post(head)?;
        let (body, memory) = self.read_body(head, body).await?;
        let rows = self
            .parse(body, RequestInfo([head.uri.path().into(), peer.to_string(), String::new()]))
            .await?;
        drop(memory);
        let accepted = Answer::Json(serde_json::json!({ "accepted": rows.ends.len() }).to_string());
        if rows.ends.is_empty() {
            return Ok(accepted);
        }
        let in_doubt = |why: &str| {
            let why = format!("{why}, so its records may or may not be processed; send them again");
            Err(ErrorResponse(StatusCode::SERVICE_UNAVAILABLE, why))
        };
        match self.deliver(rows).await? {
            Outcome::Acked => Ok(accepted),
            Outcome::Slow => in_doubt(&format!("it was not safe within {:?}", self.limits.timeout)),
            _ => in_doubt("the topology stopped or went back to a checkpoint"),
        }
    }
}

impl RequestHandler {
    /// Reads a whole body, and unzips it if need be.
    pub async fn read_body(
        &self,
        head: &Parts,
        body: &mut Incoming,
    ) -> Result<(Vec<u8>, OwnedSemaphorePermit), ErrorResponse> {
        let (is_gzip, limits) = (is_gzip(head)?, self.limits);
        let late = |_| {
            let why = format!("the body did not come within {:?}", limits.timeout);
            ErrorResponse(StatusCode::REQUEST_TIMEOUT, why)
        };
        let (body, mut memory) = timeout(limits.timeout, self.read(body)).await.map_err(late)??;
        if !is_gzip {
            return Ok((body, memory));
        }
        let (_turn, zipped) = (self.decoder.lock().await, body.len());
        let plain = tokio::task::spawn_blocking(move || unzip(&body, limits))
            .await
            .map_err(|_| closed())??;
        memory.merge(self.reserve(plain.len().saturating_sub(zipped))?);
        Ok((plain, memory))
    }

    pub async fn parse(&self, body: Vec<u8>, info: RequestInfo) -> Result<Rows, ErrorResponse> {
        let (is_small, limits) = (body.len() <= INLINE_BYTES, self.limits);
        let mut decoder = self.decoder.clone().lock_owned().await;
        let mut parse = move || decode(&mut decoder, &body, &info, limits);
        match is_small {
            true => parse(),
            false => tokio::task::spawn_blocking(parse).await.map_err(|_| closed())?,
        }
    }

    /// Hands the rows to the spout, and returns what became of them if the spout has emitted them.
    pub async fn deliver(&self, rows: Rows) -> Result<Outcome, ErrorResponse> {
        let memory = self.reserve(memory_needed(&rows).min(self.limits.buffer))?;
        match self.requests.deliver(rows, memory, self.limits.timeout).await {
            Outcome::Full => Err(full()),
            Outcome::Closed => Err(closed()),
            outcome => Ok(outcome),
        }
    }

    fn reserve(&self, bytes: usize) -> Result<OwnedSemaphorePermit, ErrorResponse> {
        self.requests
            .reserve(bytes)
            .ok_or_else(|| if self.requests.is_closed() { closed() } else { full() })
    }

    /// Checks the origin and the token.
    pub fn authorize(&self, head: &Parts) -> Result<(), ErrorResponse> {
        let given = head.headers.get(AUTHORIZATION).and_then(|value| {
            let (scheme, token) = value.to_str().ok()?.split_once(' ')?;
            scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
        });
        // Any web site can make a browser post to this port, but none can make the browser send a
        // token.
        let is_embedded = head.headers.get("sec-fetch-site").is_some_and(|it| it != "none");
        if self.token.is_none() && (head.headers.contains_key(ORIGIN) || is_embedded) {
            let why = "a web page may post only to a spout that has a `token`";
            return Err(ErrorResponse(StatusCode::FORBIDDEN, why.into()));
        }
        if self
            .token
            .as_ref()
            .is_some_and(|token| !constant_time_eq(token, given.unwrap_or_default()))
        {
            let why = "send the token as `Authorization: Bearer TOKEN`";
            return Err(ErrorResponse(StatusCode::UNAUTHORIZED, why.into()));
        }
        Ok(())
    }

    /// Reads the body. Memory is reserved as bytes arrive, so a client cannot hold more than it has
    /// sent.
    async fn read(
        &self,
        body: &mut Incoming,
    ) -> Result<(Vec<u8>, OwnedSemaphorePermit), ErrorResponse> {
        if body.size_hint().lower() > self.limits.body as u64 {
            return Err(too_large(self.limits));
        }
        let (mut all, mut memory) = (Vec::new(), self.reserve(0)?);
        while let Some(chunk) = next_chunk(body).await {
            let chunk = chunk.map_err(|cause| bad(format!("the body broke off: {cause}")))?;
            if all.len() + chunk.len() > self.limits.body {
                return Err(too_large(self.limits));
            }
            memory.merge(self.reserve(chunk.len())?);
            all.extend_from_slice(&chunk);
        }
        Ok((all, memory))
    }
}

pub fn require_post(head: &Parts) -> Result<(), ErrorResponse> {
    let refusal = || ErrorResponse(StatusCode::METHOD_NOT_ALLOWED, "send records by POST".into());
    (head.method == Method::POST).then_some(()).ok_or_else(refusal)
}

fn is_gzip(head: &Parts) -> Result<bool, ErrorResponse> {
    let encoding = head.headers.get(CONTENT_ENCODING).map(|it| it.as_bytes().to_ascii_lowercase());
    match encoding.as_deref() {
        None | Some(b"identity") => Ok(false),
        Some(b"gzip" | b"x-gzip") => Ok(true),
        Some(_) => {
            let why = "the only `Content-Encoding` that is read is `gzip`";
            Err(ErrorResponse(StatusCode::UNSUPPORTED_MEDIA_TYPE, why.into()))
        }
    }
}

pub async fn next_chunk(body: &mut Incoming) -> Option<hyper::Result<Bytes>> {
    let frame = poll_fn(|context| Pin::new(&mut *body).poll_frame(context)).await?;
    Some(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

fn unzip(body: &[u8], limits: Limits) -> Result<Vec<u8>, ErrorResponse> {
    let (mut reader, mut plain) =
        (MultiGzDecoder::new(body).take(limits.body as u64 + 1), Vec::new());
    reader
        .read_to_end(&mut plain)
        .map_err(|cause| bad(format!("the body is not gzip: {cause}")))?;
    if plain.len() > limits.body { Err(too_large(limits)) } else { Ok(plain) }
}

fn decode(
    decoder: &mut Decoder,
    body: &[u8],
    info: &RequestInfo,
    limits: Limits,
) -> Result<Rows, ErrorResponse> {
    let mut rows = Rows::default();
    for (number, record) in (1..).zip(json_records(body).map_err(bad)?) {
        let decoded = decoder.message(Some(record), info, &mut rows.bytes);
        decoded.map_err(|cause| bad(format!("record {number}: {cause}")))?;
        rows.ends.push(rows.bytes.len() as u32);
        if rows.bytes.len() > limits.buffer {
            let most = format_size(limits.buffer as u64);
            let why = format!("its tuples take more than {most} (`buffer`); send fewer at a time");
            return Err(ErrorResponse(StatusCode::PAYLOAD_TOO_LARGE, why));
        }
    }
    Ok(rows)
}

fn memory_needed(rows: &Rows) -> usize {
    REQUEST_BYTES + rows.bytes.len() + size_of_val(&rows.ends[..])
}

/// Compares in a time that does not depend on where the tokens differ, so that timing reveals
/// nothing.
fn constant_time_eq(token: &str, given: &str) -> bool {
    let differences = token.bytes().zip(given.bytes()).fold(0, |all, (a, b)| all | (a ^ b));
    std::hint::black_box(differences) == 0 && token.len() == given.len()
}

pub fn full() -> ErrorResponse {
    let why = "the topology is full, and took none of these records; send them again later";
    ErrorResponse(StatusCode::TOO_MANY_REQUESTS, why.into())
}

fn closed() -> ErrorResponse {
    let why = "the topology is paused or stopping, and took none of these records";
    ErrorResponse(StatusCode::SERVICE_UNAVAILABLE, why.into())
}

pub fn bad(cause: String) -> ErrorResponse {
    ErrorResponse(StatusCode::BAD_REQUEST, cause)
}

fn too_large(limits: Limits) -> ErrorResponse {
    let why = format!("the body is larger than {} (`max_body`)", format_size(limits.body as u64));
    ErrorResponse(StatusCode::PAYLOAD_TOO_LARGE, why)
}
