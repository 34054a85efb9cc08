//! Sends the `http` bolt's records in batches, and decides what each response means.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use gale_connector::http::{cause_of, is_untrusted};
use gale_connector::sink::Progress;
use gale_operator::{Fault, Hosts, async_trait};
use reqwest::header::HeaderMap;
use reqwest::{Client, Method, Response, Url};
use tokio::time::{Instant, sleep_until};

use super::endpoint::{QUOTED_CHARS, TRANSIENT_STATUSES, retry_after};
use super::redact::Secrets;
use crate::records::Records;
use crate::sink::Transport;

/// The largest body of a request, unless a single record is larger.
const BATCH_BYTES: usize = 1 << 20;
/// How much of a response is read.
const ANSWER_BYTES: usize = 64 << 10;

/// How the records of a batch are joined into a request's body.
pub enum BodyLayout {
    Lines { header: Vec<u8> },
    Array,
}

pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub layout: BodyLayout,
    pub batch_size: usize,
    pub timeout: Duration,
}

pub struct HttpTransport {
    client: Client,
    /// Messages show only the URL's host, since any other part of the URL may be a secret.
    host: Hosts,
    request: Request,
    not_before: Option<Instant>,
    /// A stack of the sizes of the next batches, while a refused batch is being halved. The stack
    /// survives an outage, because otherwise a server that often has outages would get the same
    /// refused batch for ever.
    split_sizes: Vec<usize>,
    /// Whether the URL and the credentials have been seen to work.
    has_worked: bool,
}

enum Reply {
    Taken,
    Refused(String),
}

#[async_trait]
impl Transport for HttpTransport {
    const MAY_REFUSE: bool = true;

    fn destination(&self) -> String {
        self.host.to_string()
    }

    /// A batch that is refused is sent again in halves, down to the records at fault.
    async fn send(&mut self, records: &Records, progress: &mut Progress) -> Result<(), Fault> {
        while progress.done < records.count() {
            let (start, most) = (progress.done, self.batch_end(records, progress.done));
            let end = self.split_sizes.last().map_or(most, |half| most.min(start + half));
            let reply = self.post(self.body(records, start..end)).await?;
            self.split_sizes.pop();
            match reply {
                Reply::Taken => progress.done = end,
                Reply::Refused(_) if end - start > 1 => {
                    let middle = start.midpoint(end);
                    self.split_sizes.extend([end - middle, middle - start]);
                }
                Reply::Refused(cause) => {
                    progress.refused.push((start, cause));
                    progress.done = end;
                }
            }
        }
        Ok(())
    }
}

impl HttpTransport {
    pub fn new(client: Client, host: Hosts, request: Request) -> Self {
        Self { client, host, request, not_before: None, split_sizes: Vec::new(), has_worked: false }
    }

    fn batch_end(&self, records: &Records, start: usize) -> usize {
        let ends = start + 2..=records.count().min(start + self.request.batch_size);
        let fitting = ends.take_while(|&end| records.text(start..end).len() <= BATCH_BYTES);
        fitting.last().unwrap_or(start + 1)
    }

    fn body(&self, records: &Records, batch: Range<usize>) -> Vec<u8> {
        match &self.request.layout {
            BodyLayout::Lines { header } => [header, records.text(batch)].concat(),
            BodyLayout::Array => {
                let items = batch.map(|index| records.text(index..index + 1).trim_ascii_end());
                [b"[", &items.collect::<Vec<_>>().join(&b',')[..], b"]"].concat()
            }
        }
    }

    async fn post(&mut self, body: Vec<u8>) -> Result<Reply, Fault> {
        if let Some(due) = self.not_before.take() {
            sleep_until(due).await;
        }
        let Request { method, url, headers, .. } = &self.request;
        let request = self.client.request(method.clone(), url.clone()).headers(headers.clone());
        let response = request.body(body).send().await.map_err(|error| self.unanswered(&error))?;
        let (status, wait) =
            (response.status(), retry_after(response.headers(), SystemTime::now()));
        let (answered, text) =
            (format!("{} answered {status}", self.host), text_of(response).await);
        match status.as_u16() {
            200..=299 => {
                self.has_worked = true;
                Ok(Reply::Taken)
            }
            300..=399 => Err(Fault::Fatal(format!(
                "{answered}, and only a 307 or 308 within one site is followed: change `url`"
            ))),
            // Only these statuses blame the body: it is malformed, conflicts, is too large or is
            // invalid.
            400 | 409 | 413 | 422 if text.trim().is_empty() => Ok(Reply::Refused(answered)),
            400 | 409 | 413 | 422 => {
                Ok(Reply::Refused(format!("{answered}: {:.QUOTED_CHARS$}", self.redact(&text))))
            }
            code @ 400..500 if !self.has_worked && !TRANSIENT_STATUSES.contains(&code) => {
                Err(Fault::Fatal(format!(
                    "{answered}: check `url`, `method`, `headers`, `format` and the account"
                )))
            }
            _ => {
                self.not_before = wait.map(|wait| Instant::now() + wait);
                let asked =
                    wait.map(|wait| format!(", and asked for {} s of rest", wait.as_secs()));
                Err(Fault::Retry(answered + &asked.unwrap_or_default()))
            }
        }
    }

    fn unanswered(&self, error: &reqwest::Error) -> Fault {
        let (host, timeout) = (&self.host, self.request.timeout);
        let message = format!("cannot reach {host}: {}", cause_of(error));
        if error.is_timeout() {
            Fault::Retry(format!("{host} did not answer within {timeout:?}"))
        } else if error.is_builder() || (!self.has_worked && is_untrusted(error)) {
            Fault::Fatal(message)
        } else {
            Fault::Retry(message)
        }
    }

    /// Removes whatever could be a secret from a response, because a server may quote the request.
    fn redact(&self, text: &str) -> String {
        let Request { url, headers, method, .. } = &self.request;
        let sent = self.client.request(method.clone(), url.clone()).headers(headers.clone());
        Secrets::of(url, sent).redact(text)
    }
}

/// Reads the start of a response's body. Reading the body also frees the connection for the next
/// request.
async fn text_of(mut response: Response) -> String {
    let mut body = Vec::new();
    while body.len() < ANSWER_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    String::from_utf8_lossy(&body).into()
}
