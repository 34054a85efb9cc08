//! Sends the `http` bolt's records in batches, and decides what each response means.

use std::ops::Range;
use std::time::{Duration, SystemTime};

use gale_connector::http::{cause_of, is_untrusted};
use gale_connector::sink::Progress;
use gale_operator::{Fault, Hosts, async_trait};
use reqwest::header::{CONTENT_TYPE, HeaderMap, RETRY_AFTER};
use reqwest::{Client, Method, Response, Url};
use tokio::time::{Instant, sleep_until};

use super::redact::redact;
use crate::records::Records;
use crate::sink::Transport;

/// The largest body of a request, unless a single record is larger.
const BATCH_BYTES: usize = 1 << 20;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);

/// The 4xx statuses that clear by themselves: a timeout, a wrong server, a lock, too early, too
/// many.
const TRANSIENT_STATUSES: [u16; 5] = [408, 421, 423, 425, 429];

/// How much of a response is read, and how much of that a dead letter quotes.
const ANSWER_BYTES: usize = 64 << 10;
const QUOTED_CHARS: usize = 300;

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
        // The request is built as for sending, to get the header that a password in the URL
        // becomes.
        let sent =
            self.client.request(method.clone(), url.clone()).headers(headers.clone()).build();
        let values = sent.iter().flat_map(|sent| sent.headers()).filter(|it| it.0 != CONTENT_TYPE);
        let mut parts: Vec<String> =
            values.map(|(_, value)| String::from_utf8_lossy(value.as_bytes()).into()).collect();
        parts.extend(url.query_pairs().map(|(_, value)| value.into_owned()));
        parts.extend([url.password(), url.query()].into_iter().flatten().map(String::from));
        parts.extend(url.path().split('/').filter(|part| part.len() >= 8).map(String::from));
        parts.push(url.username().into());
        redact(text.trim(), url.path(), &parts)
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

fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let wait = match text.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(now).ok()?,
    };
    Some(wait.min(LONGEST_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_is_capped() {
        let now = httpdate::parse_http_date("Sun, 06 Nov 1994 08:49:37 GMT").unwrap();
        let seconds = |text: &str| {
            let headers = [(RETRY_AFTER, text.parse().unwrap())].into_iter().collect();
            retry_after(&headers, now).map(|wait| wait.as_secs())
        };
        assert_eq!([seconds("7"), seconds("Sun, 06 Nov 1994 08:50:00 GMT")], [Some(7), Some(23)]);
        assert_eq!(seconds("18446744073709551615"), Some(300));
        assert_eq!([seconds("soon"), seconds("Sun, 06 Nov 1994 08:00:00 GMT")], [None, None]);
    }
}
