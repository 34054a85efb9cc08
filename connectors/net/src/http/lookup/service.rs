//! Repeats a request until it has an answer, and decides whether a failure is the server's fault
//! or the tuple's.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use gale_connector::http::{body_of, cause_of, is_untrusted};
use gale_formats::Decoder;
use gale_operator::Hosts;
use gale_operator::units::format_size;
use reqwest::header::HeaderMap;
use reqwest::{Client, Method, StatusCode, Url};
use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep, sleep_until};

use super::template::Request;
use crate::http::endpoint::{QUOTED_CHARS, TRANSIENT_STATUSES, retry_after};
use crate::http::redact::Secrets;

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);

pub struct Limits {
    pub timeout: Duration,
    pub response_bytes: usize,
    pub attempts: usize,
}

pub enum Answer {
    /// The added fields, as a row.
    Found(Vec<u8>),
    /// The server answered with this status, or was not asked because the URL lacks a value.
    Missing(Option<StatusCode>),
    /// The tuple is a dead letter.
    Refused(String),
    /// No tuple could ever get an answer.
    Fatal(String),
}

/// One request, which any number of tuples may wait for.
#[derive(Default)]
pub struct Call {
    pub answer: SetOnce<Answer>,
    /// When the request first failed, and how it last did.
    trouble: Mutex<Option<(Instant, Failure)>>,
}

#[derive(Clone)]
pub enum Failure {
    /// The server says that it is down or busy, or cannot be reached.
    Outage(String),
    /// A broken server fails in this way, and so does a sound one that cannot handle one request.
    Doubtful(String),
}

pub struct Service {
    client: Client,
    /// Messages show only the URL's host, since any other part of the URL may be a secret.
    pub host: Hosts,
    method: Method,
    headers: HeaderMap,
    secrets: Secrets,
    decoder: Mutex<Decoder>,
    limits: Limits,
    health: Mutex<Health>,
}

#[derive(Default)]
struct Health {
    /// `Retry-After` holds back every request, and not only the one that it answered.
    not_before: Option<Instant>,
    /// The latest request that was answered, and when that was sent.
    last_good: Option<(Arc<Request>, Instant)>,
    last_probe: Option<Instant>,
    /// How many requests have ever failed in a doubtful way.
    doubtful: usize,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Answer {
    pub fn bytes(&self) -> usize {
        match self {
            Self::Found(row) => row.len(),
            Self::Missing(_) => 0,
            Self::Refused(text) | Self::Fatal(text) => text.len(),
        }
    }
}

impl Call {
    /// Why the request fails, if it has been failing for this long.
    pub fn trouble(&self, least: Duration) -> Option<Failure> {
        lock(&self.trouble).as_ref().filter(|it| it.0.elapsed() >= least).map(|it| it.1.clone())
    }
}

impl Service {
    pub fn new(
        (client, url, host): (Client, Url, Hosts),
        (method, headers): (Method, HeaderMap),
        decoder: Decoder,
        limits: Limits,
    ) -> Self {
        let secrets = Secrets::of(&url, client.get(url.clone()).headers(headers.clone()));
        let (decoder, health) = (Mutex::new(decoder), Mutex::default());
        Self { client, host, method, headers, secrets, decoder, limits, health }
    }

    pub async fn ask(&self, request: &Arc<Request>, call: &Call) -> Answer {
        let (mut backoff, mut strikes, mut doubts, mut first_failed) = (FIRST_BACKOFF, 0, 0, None);
        loop {
            let failure = match self.attempt(request).await {
                Ok(answer) => return answer,
                Err(failure) => failure,
            };
            let failed_at = Instant::now();
            *lock(&call.trouble) = Some((*first_failed.get_or_insert(failed_at), failure.clone()));
            sleep(backoff.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
            backoff = LONGEST_BACKOFF.min(backoff * 2);
            let Failure::Doubtful(cause) = failure else { continue };
            doubts += 1;
            lock(&self.health).doubtful += usize::from(doubts == 1);
            // A checkpoint lets no other tuple pass a task's first, so no evidence could ever come.
            if doubts >= 2 * self.limits.attempts
                && !self.has_worked()
                && lock(&self.health).doubtful == 1
            {
                return Answer::Refused(format!(
                    "it was the task's first request, and failed {doubts} times: {cause}"
                ));
            }
            if self.has_worked_since(failed_at, request).await {
                strikes += 1;
                if strikes >= self.limits.attempts {
                    let why = format!("it failed {strikes} times while other requests worked");
                    return Answer::Refused(format!("{why}: {cause}"));
                }
            }
        }
    }

    /// Whether the server has answered a request that was sent after this moment. If nothing else
    /// has been sent, the last good request is repeated to find out.
    async fn has_worked_since(&self, moment: Instant, failing: &Request) -> bool {
        let probe = {
            let mut health = lock(&self.health);
            let Some((request, sent_at)) = health.last_good.clone() else { return false };
            if sent_at >= moment || health.last_probe >= Some(moment) || *request == *failing {
                return sent_at >= moment;
            }
            health.last_probe = Some(Instant::now());
            request
        };
        matches!(self.attempt(&probe).await, Ok(Answer::Found(_) | Answer::Missing(_)))
    }

    async fn attempt(&self, request: &Arc<Request>) -> Result<Answer, Failure> {
        loop {
            let due = lock(&self.health).not_before.filter(|due| *due > Instant::now());
            let Some(due) = due else { break };
            sleep_until(due).await;
        }
        let mut builder = self.client.request(self.method.clone(), &request.url);
        if let Some(body) = &request.body {
            builder = builder.body(body.clone());
        }
        let sent_at = Instant::now();
        let exchange = async {
            let mut response = builder.headers(self.headers.clone()).send().await?;
            let body = body_of(&mut response, self.limits.response_bytes).await?;
            Ok((response.status(), retry_after(response.headers(), SystemTime::now()), body))
        };
        let (status, wait, body) = match exchange.await {
            Ok(response) => response,
            Err(error) => return self.unanswered(&error),
        };
        let answered = || {
            let start = String::from_utf8_lossy(&body[..body.len().min(8 * QUOTED_CHARS)]);
            let said = format!(
                "{} answered {status}: {:.QUOTED_CHARS$}",
                self.host,
                self.secrets.redact(&start)
            );
            said.trim_end_matches([':', ' ']).to_owned()
        };
        let answer = match status.as_u16() {
            200..=299 => match self.decode(&body) {
                Ok(row) => row.map_or(Answer::Missing(Some(status)), Answer::Found),
                Err(why) => return Ok(Answer::Refused(format!("{why}; {}", answered()))),
            },
            404 | 410 => Answer::Missing(Some(status)),
            400 | 409 | 413 | 414 | 422 => return Ok(Answer::Refused(answered())),
            code if wait.is_some()
                || TRANSIENT_STATUSES.contains(&code)
                || (502..=504).contains(&code) =>
            {
                let mut health = lock(&self.health);
                health.not_before = health.not_before.max(wait.map(|wait| Instant::now() + wait));
                let asked =
                    wait.map(|wait| format!(", and asked for {} s of rest", wait.as_secs()));
                return Err(Failure::Outage(answered() + &asked.unwrap_or_default()));
            }
            300..=399 if !self.has_worked() => {
                let help = "only a 307 or 308 within one site is followed: change `url`";
                return Ok(Answer::Fatal(format!("{} answered {status}, and {help}", self.host)));
            }
            // A 403 is left out, because it may concern only what this tuple asks for.
            400..=402 | 405..=499 if !self.has_worked() => {
                let help = "check `url`, `method`, `headers` and the account";
                return Ok(Answer::Fatal(format!("{}; {help}", answered())));
            }
            _ => return Err(Failure::Doubtful(answered())),
        };
        let mut health = lock(&self.health);
        if health.last_good.as_ref().is_none_or(|(_, at)| *at < sent_at) {
            health.last_good = Some((request.clone(), sent_at));
        }
        Ok(answer)
    }

    fn has_worked(&self) -> bool {
        lock(&self.health).last_good.is_some()
    }

    fn decode(&self, body: &[u8]) -> Result<Option<Vec<u8>>, String> {
        if body.len() > self.limits.response_bytes {
            let most = format_size(self.limits.response_bytes as u64);
            return Err(format!("the answer has more than {most} (`max_response`)"));
        }
        if matches!(body.trim_ascii(), b"" | b"null") {
            return Ok(None);
        }
        let mut row = Vec::new();
        let decoded = lock(&self.decoder).message(Some(body), &(), &mut row);
        decoded
            .map_err(|why| format!("the answer cannot be read: {}", self.secrets.redact(&why)))?;
        Ok(Some(row))
    }

    fn unanswered(&self, error: &reqwest::Error) -> Result<Answer, Failure> {
        let (host, timeout) = (&self.host, self.limits.timeout);
        let message = format!("cannot reach {host}: {}", cause_of(error));
        if error.is_builder() {
            Ok(Answer::Refused(format!("its request cannot be made: {}", cause_of(error))))
        } else if is_untrusted(error) && !self.has_worked() {
            Ok(Answer::Fatal(message))
        } else if error.is_connect() {
            Err(Failure::Outage(message))
        } else if error.is_timeout() {
            Err(Failure::Doubtful(format!("{host} did not answer within {timeout:?}")))
        } else {
            Err(Failure::Doubtful(format!("{host} broke off its answer: {}", cause_of(error))))
        }
    }
}
