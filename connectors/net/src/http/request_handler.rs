//! Turns a call of the `request` spout into one tuple, and the topology's reply into a response.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use gale_formats::json_write;
use gale_tuple::{Field, Reader, Token, Type};
use hyper::body::Incoming;
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use percent_encoding::percent_decode_str;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::sync::Semaphore;

use super::handler::{
    Answer, ErrorResponse, RequestHandler, RequestInfo, Service, bad, require_post,
};
use super::queue::Outcome;

pub struct ReplyHandler {
    pub intake: RequestHandler,
    /// The names that `/drpc/FUNCTION` answers to.
    pub functions: Vec<String>,
    /// The field that gets a DRPC call's arguments. Without one they must be a record in JSON.
    pub args_field: Option<Field>,
    /// One permit for each request that may wait.
    pub places: Semaphore,
    pub is_paused: AtomicBool,
}

impl Service for ReplyHandler {
    fn timeout(&self) -> Duration {
        self.intake.limits.timeout
    }

    async fn respond(
        &self,
        head: &Parts,
        body: &mut Incoming,
        peer: SocketAddr,
    ) -> Result<Answer, ErrorResponse> {
        self.intake.authorize(head)?;
        let _place = self.places.try_acquire().map_err(|_| {
            let why = "`max_waiting` requests are waiting already; ask again later";
            ErrorResponse(StatusCode::TOO_MANY_REQUESTS, why.into())
        })?;
        let drpc =
            head.uri.path().strip_prefix("/drpc/").map(|it| it.split_once('/').unwrap_or((it, "")));
        if drpc.is_none() || head.method != Method::GET {
            require_post(head)?;
        }
        let (body, memory) = self.intake.read_body(head, body).await?;
        let (function, record) = match drpc {
            None => (self.functions[0].clone(), body),
            Some((function, in_path)) if head.method == Method::POST && !in_path.is_empty() => {
                return Err(bad(format!(
                    "POST takes its arguments in the body, at /drpc/{function}"
                )));
            }
            Some((function, in_path)) => {
                let args = if head.method == Method::GET {
                    percent_decode_str(in_path).collect()
                } else {
                    body
                };
                (self.function(function)?, self.record_of(args)?)
            }
        };
        let rows = self
            .intake
            .parse(record, RequestInfo([head.uri.path().into(), peer.to_string(), function]))
            .await?;
        if rows.ends.len() != 1 {
            return Err(bad(format!("a request is one record, and this has {}", rows.ends.len())));
        }
        drop(memory);
        let (status, why) = match self.intake.deliver(rows).await.map_err(|it| self.explain(it))? {
            Outcome::Replied(Ok(answer)) => match render(&answer, drpc.is_some()) {
                Ok(answer) => return Ok(answer),
                Err(why) => (StatusCode::INTERNAL_SERVER_ERROR, why),
            },
            Outcome::Replied(Err(why)) => (StatusCode::INTERNAL_SERVER_ERROR, why),
            Outcome::Slow => (
                StatusCode::GATEWAY_TIMEOUT,
                format!("no reply has come within {:?} (`timeout`)", self.timeout()),
            ),
            _ => (StatusCode::SERVICE_UNAVAILABLE, "the topology stopped before it replied".into()),
        };
        Err(ErrorResponse(status, why))
    }
}

impl ReplyHandler {
    fn explain(&self, refusal: ErrorResponse) -> ErrorResponse {
        match self.is_paused.load(Ordering::Relaxed) {
            true => ErrorResponse(StatusCode::SERVICE_UNAVAILABLE, "the topology is paused".into()),
            false => refusal,
        }
    }

    fn function(&self, written: &str) -> Result<String, ErrorResponse> {
        let name = percent_decode_str(written).decode_utf8_lossy();
        let unknown =
            || ErrorResponse(StatusCode::NOT_FOUND, format!("there is no function `{name:.100}`"));
        self.functions.iter().find(|it| **it == name).cloned().ok_or_else(unknown)
    }

    fn record_of(&self, args: Vec<u8>) -> Result<Vec<u8>, ErrorResponse> {
        let Some(Field { name, holds }) = &self.args_field else { return Ok(args) };
        let text =
            String::from_utf8(args).map_err(|_| bad("the arguments are not UTF-8".into()))?;
        let is_json = !matches!(holds, Type::String | Type::Any | Type::Bytes)
            && serde_json::from_str::<&RawValue>(&text).is_ok();
        let value = if is_json { text } else { json!(text).to_string() };
        Ok(format!("{{{}:{value}}}", json!(name)).into())
    }
}

/// An answer is a JSON object. Storm's callers expect bare text, so they get a lone field's value.
fn render(answer: &[u8], is_drpc: bool) -> Result<Answer, String> {
    let (mut reader, mut text) = (Reader::new(answer), Vec::new());
    let is_bare = is_drpc && Reader::new(answer).token() == Ok(Token::Map(1));
    if is_bare {
        reader.token().and_then(|_| reader.skip()).map_err(|error| error.to_string())?;
        if let Ok(own) = { reader }.read::<&str>() {
            return Ok(Answer::Text(own.into()));
        }
    }
    json_write::value(&mut reader, &mut text)?;
    let text = String::from_utf8(text).map_err(|error| error.to_string())?;
    Ok(if is_bare { Answer::Text(text) } else { Answer::Json(text) })
}
