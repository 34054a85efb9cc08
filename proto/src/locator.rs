//! Finds the Nimbus that leads.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tonic::transport::Channel;

use crate::control_client::ControlClient;
use crate::{Access, Empty, Leader, Link, transport};

const RETRY: Duration = Duration::from_millis(200);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// Finds the leader and keeps a connection to it. The clones of a locator share that connection.
#[derive(Clone, Debug)]
pub struct Locator(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    /// The Nimbus addresses that were given. This is empty for a Nimbus in this process, whose
    /// channel never changes.
    addresses: Vec<String>,
    /// The last leader that was found at an address outside `addresses`.
    learnt: Option<String>,
    access: Access,
    channel: Option<Link>,
    connections: u64,
    failures: NoLeader,
}

/// Why the leader has not been found yet.
#[derive(Clone, Debug, Default)]
pub struct NoLeader {
    causes: BTreeMap<String, String>,
    /// Whether some Nimbus has answered, so that there may soon be a leader.
    pub was_answered: bool,
    /// Why a Nimbus has turned this caller away, which waiting will not fix.
    pub refusal: Option<String>,
}

impl fmt::Display for NoLeader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(refusal) = &self.refusal {
            return f.write_str(refusal);
        }
        f.write_str(if self.was_answered { "no Nimbus leads" } else { "cannot reach Nimbus" })?;
        self.causes.iter().try_for_each(|(address, cause)| write!(f, "\n  {address}: {cause}"))
    }
}

impl NoLeader {
    /// Whether something listens, and the two ends disagree about TLS.
    pub fn is_about_tls(&self) -> bool {
        self.causes.values().any(|cause| cause.contains("TLS") || cause.contains("certificate"))
    }
}

impl std::error::Error for NoLeader {}

enum Answer {
    Leads(Link),
    Follows(Leader),
}

impl Locator {
    pub fn new(addresses: Vec<String>, access: Access) -> Self {
        Self(Arc::new(Mutex::new(State { addresses, access, ..State::default() })))
    }

    pub fn fixed(channel: Channel) -> Self {
        Self(Arc::new(Mutex::new(State {
            channel: Some(Access::default().over(channel)),
            ..State::default()
        })))
    }

    /// A locator for the same cluster with a connection of its own, unless Nimbus is in this process.
    pub fn separate(&self) -> Self {
        let state = self.lock();
        match state.addresses.is_empty() {
            true => self.clone(),
            false => Self::new(state.addresses.clone(), state.access.clone()),
        }
    }

    /// Makes the next call look for the leader again, also at the address where `other` has found a
    /// leader.
    pub fn learn_from(&self, other: &Self) {
        let learnt = other.lock().learnt.clone();
        self.lock().learnt = learnt;
        self.forget();
    }

    /// Returns a connection to the leader, however long that takes. All addresses are tried at
    /// once, so a frozen Nimbus costs no time.
    pub async fn leader(&self) -> Link {
        let mut searches = JoinSet::new();
        {
            let mut state = self.lock();
            if let Some(channel) = &state.channel {
                return channel.clone();
            }
            state.failures = NoLeader::default();
            for address in state.addresses.iter().chain(&state.learnt) {
                searches.spawn(self.clone().search(address.clone()));
            }
        }
        match searches.join_next().await {
            Some(Ok(channel)) => {
                let mut state = self.lock();
                state.connections += u64::from(state.channel.is_none());
                state.channel.get_or_insert(channel).clone()
            }
            _ => std::future::pending().await,
        }
    }

    /// Like [`Self::leader`], but logs the reason if the search takes long.
    pub async fn leader_or_warn(&self) -> Link {
        let mut search = std::pin::pin!(self.leader());
        let mut wait = transport::NIMBUS_PING_TIMEOUT;
        loop {
            match timeout(wait, &mut search).await {
                Ok(leader) => return leader,
                Err(_) => tracing::warn!("{}", self.failures()),
            }
            wait = WARNING_INTERVAL;
        }
    }

    /// Returns the reason once a Nimbus has turned this caller away, and the other Nimbuses have
    /// had time to let the caller in.
    pub async fn refused(&self) -> String {
        let mut earlier = None;
        loop {
            sleep(RETRY).await;
            let failures = self.failures();
            if let Some(refusal) =
                std::mem::replace(&mut earlier, failures.refusal.filter(|_| !failures.was_answered))
                && self.lock().channel.is_none()
            {
                return refusal;
            }
        }
    }

    pub fn access(&self) -> Access {
        self.lock().access.clone()
    }

    /// Drops the connection, so that the next call looks for the leader again. Call this when the
    /// leader has failed a call.
    pub fn forget(&self) {
        let mut state = self.lock();
        if !state.addresses.is_empty() {
            state.channel = None;
        }
    }

    /// How many times the locator has found the leader.
    pub fn connections(&self) -> u64 {
        self.lock().connections
    }

    pub fn failures(&self) -> NoLeader {
        self.lock().failures.clone()
    }

    /// The given addresses, and the leader's address if it is not among them.
    pub fn addresses(&self) -> Vec<String> {
        let state = self.lock();
        state.addresses.iter().chain(&state.learnt).cloned().collect()
    }

    async fn search(self, address: String) -> Link {
        loop {
            let cause = match self.ask(&address).await {
                Ok(Answer::Leads(channel)) => return channel,
                Ok(Answer::Follows(leader)) => {
                    self.lock().failures.was_answered = true;
                    match self.follow(leader).await {
                        Ok(channel) => return channel,
                        Err(cause) => cause,
                    }
                }
                Err(cause) => cause,
            };
            self.lock().failures.causes.insert(address.clone(), cause);
            sleep(RETRY).await;
        }
    }

    async fn follow(&self, answer: Leader) -> Result<Link, String> {
        let leader =
            answer.address.ok_or(answer.trouble.unwrap_or("it knows of no leader".into()))?;
        let is_given = self.lock().addresses.contains(&leader);
        if !is_given && let Ok(Answer::Leads(channel)) = self.ask(&leader).await {
            self.lock().learnt = Some(leader);
            return Ok(channel);
        }
        Err(format!("it follows {leader}, which does not answer as the leader"))
    }

    async fn ask(&self, address: &str) -> Result<Answer, String> {
        let access = self.access();
        let ask = async {
            let link = access.connect(address, transport::NIMBUS_PING_TIMEOUT).await;
            let link = link.map_err(|error| explain(&error, &access))?;
            let leader =
                ControlClient::new(link.clone()).find_leader(Empty {}).await.map_err(|status| {
                    if transport::is_refusal(&status) {
                        self.lock().failures.refusal =
                            Some(format!("{address}: {}", status.message()));
                    }
                    explain(&status, &access)
                });
            let leader = leader?.into_inner();
            Ok(if leader.is_me { Answer::Leads(link) } else { Answer::Follows(leader) })
        };
        timeout(Duration::from_secs(2), ask).await.map_err(|_| "it does not answer".to_owned())?
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Puts a failure to connect into words. When only one end uses TLS, each end sees nothing but
/// garbage.
fn explain(error: &(dyn std::error::Error + 'static), access: &Access) -> String {
    let cause = transport::cause(error);
    match access.tls {
        Some(_) if cause.contains("corrupt message") => "it does not speak TLS".into(),
        None if cause.contains("frame with invalid size") => {
            "it does not speak plain gRPC; if it has TLS, give `--tls-ca`".into()
        }
        // A TLS server's close may arrive before the bytes that would look like garbage.
        None if ["connection closed", "reset by peer", "roken pipe"]
            .iter()
            .any(|it| cause.contains(it)) =>
        {
            "it closes the connection; if it has TLS, give `--tls-ca`".into()
        }
        _ => cause,
    }
}
