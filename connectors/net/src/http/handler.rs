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

pub const EXTRAS: [(&str, Type); 2] = [("path", Type::String), ("peer", Type::String)];

/// Each request counts this many bytes beyond its tuples, so that the number of small requests is
/// bounded too.
const REQUEST_BYTES: usize = 256;

/// A larger body is parsed off the task's thread.
const INLINE_BYTES: usize = 16 << 10;

pub struct ErrorResponse(pub StatusCode, pub String);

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

struct RequestInfo([String; 2]);

impl Extras for RequestInfo {
    fn write(&self, index: usize, wanted: Type, out: &mut Vec<u8>) -> Result<(), String> {
        match wanted {
            Type::Bytes => write::bytes(out, self.0[index].as_bytes()),
            _ => write::str(out, &self.0[index]),
        }
        Ok(())
    }
}

impl RequestHandler {
    /// Handles one request, and returns the number of its records once all have been acked.
    pub async fn take(
        &self,
        head: &Parts,
        body: &mut Incoming,
        peer: SocketAddr,
    ) -> Result<usize, ErrorResponse> {
        let (is_gzip, limits) = (self.check_head(head)?, self.limits);
        let late = |_| {
            let why = format!("the body did not come within {:?}", limits.timeout);
            ErrorResponse(StatusCode::REQUEST_TIMEOUT, why)
        };
        let (body, memory) = timeout(limits.timeout, self.read(body)).await.map_err(late)??;
        let info = RequestInfo([head.uri.path().into(), peer.to_string()]);
        let is_small = body.len() <= INLINE_BYTES && !is_gzip;
        let decoder = self.decoder.clone().lock_owned().await;
        let parse = move || {
            let (mut decoder, body) = (decoder, if is_gzip { unzip(&body, limits)? } else { body });
            decode(&mut decoder, &body, &info, limits)
        };
        let rows = match is_small {
            true => parse()?,
            false => tokio::task::spawn_blocking(parse).await.map_err(|_| closed())??,
        };
        let count = rows.ends.len();
        if count == 0 {
            return Ok(0);
        }
        drop(memory);
        let memory = self.reserve(memory_needed(&rows).min(limits.buffer))?;
        let in_doubt = |why: &str| {
            let why = format!("{why}, so its records may or may not be processed; send them again");
            Err(ErrorResponse(StatusCode::SERVICE_UNAVAILABLE, why))
        };
        match self.requests.deliver(rows, memory, limits.timeout).await {
            Outcome::Acked => Ok(count),
            Outcome::Full => Err(full()),
            Outcome::Closed => Err(closed()),
            Outcome::Slow => in_doubt(&format!("it was not safe within {:?}", limits.timeout)),
            Outcome::InDoubt => in_doubt("the topology stopped or went back to a checkpoint"),
        }
    }

    fn reserve(&self, bytes: usize) -> Result<OwnedSemaphorePermit, ErrorResponse> {
        self.requests
            .reserve(bytes)
            .ok_or_else(|| if self.requests.is_closed() { closed() } else { full() })
    }

    /// Checks the origin, the token, the method and the encoding. Returns whether the body is gzip.
    fn check_head(&self, head: &Parts) -> Result<bool, ErrorResponse> {
        let given = head.headers.get(AUTHORIZATION).and_then(|value| {
            let (scheme, token) = value.to_str().ok()?.split_once(' ')?;
            scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
        });
        // Any web site can make a browser post to this port, but none can make the browser send a
        // token.
        if self.token.is_none() && head.headers.contains_key(ORIGIN) {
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
        if head.method != Method::POST {
            return Err(ErrorResponse(
                StatusCode::METHOD_NOT_ALLOWED,
                "send records by POST".into(),
            ));
        }
        let encoding =
            head.headers.get(CONTENT_ENCODING).map(|it| it.as_bytes().to_ascii_lowercase());
        match encoding.as_deref() {
            None | Some(b"identity") => Ok(false),
            Some(b"gzip" | b"x-gzip") => Ok(true),
            Some(_) => {
                let why = "the only `Content-Encoding` that is read is `gzip`";
                Err(ErrorResponse(StatusCode::UNSUPPORTED_MEDIA_TYPE, why.into()))
            }
        }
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

fn bad(cause: String) -> ErrorResponse {
    ErrorResponse(StatusCode::BAD_REQUEST, cause)
}

fn too_large(limits: Limits) -> ErrorResponse {
    let why = format!("the body is larger than {} (`max_body`)", format_size(limits.body as u64));
    ErrorResponse(StatusCode::PAYLOAD_TOO_LARGE, why)
}
