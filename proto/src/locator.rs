//! Finds the Nimbus that leads.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tonic::transport::Channel;

use crate::control_client::ControlClient;
use crate::{Empty, Leader, transport};

const RETRY: Duration = Duration::from_millis(200);

/// Its clones share one connection.
#[derive(Clone, Debug)]
pub struct Locator(Arc<Mutex<Known>>);

#[derive(Debug, Default)]
struct Known {
    /// None for a Nimbus in this process, whose channel never changes.
    addresses: Vec<String>,
    /// The last leader that was found at none of them.
    learnt: Option<String>,
    channel: Option<Channel>,
    connections: u64,
    failures: NoLeader,
}

/// Why the leader has not been found yet.
#[derive(Clone, Debug, Default)]
pub struct NoLeader {
    causes: BTreeMap<String, String>,
    /// Whether some Nimbus is there, so that a leader may soon be.
    pub was_answered: bool,
}

impl fmt::Display for NoLeader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.was_answered { "no Nimbus leads" } else { "cannot reach Nimbus" })?;
        self.causes.iter().try_for_each(|(address, cause)| write!(f, "\n  {address}: {cause}"))
    }
}

impl std::error::Error for NoLeader {}

enum Answer {
    Leads(Channel),
    Follows(Leader),
}

impl Locator {
    pub fn new(addresses: Vec<String>) -> Self {
        Self(Arc::new(Mutex::new(Known { addresses, ..Known::default() })))
    }

    pub fn fixed(channel: Channel) -> Self {
        Self(Arc::new(Mutex::new(Known { channel: Some(channel), ..Known::default() })))
    }

    /// Waits for as long as it takes. All addresses are tried at once, so a frozen Nimbus costs
    /// no time.
    pub async fn leader(&self) -> Channel {
        let mut searches = JoinSet::new();
        {
            let mut known = self.lock();
            if let Some(channel) = &known.channel {
                return channel.clone();
            }
            known.failures = NoLeader::default();
            for address in known.addresses.iter().chain(&known.learnt) {
                searches.spawn(self.clone().search(address.clone()));
            }
        }
        match searches.join_next().await {
            Some(Ok(channel)) => {
                let mut known = self.lock();
                known.connections += u64::from(known.channel.is_none());
                known.channel.get_or_insert(channel).clone()
            }
            _ => std::future::pending().await,
        }
    }

    /// Call it when the leader has failed a call, so that the next one looks again.
    pub fn forget(&self) {
        let mut known = self.lock();
        if !known.addresses.is_empty() {
            known.channel = None;
        }
    }

    /// How many times it has found the leader.
    pub fn connections(&self) -> u64 {
        self.lock().connections
    }

    pub fn failures(&self) -> NoLeader {
        self.lock().failures.clone()
    }

    /// The given addresses, and the leader's if it is another.
    pub fn addresses(&self) -> Vec<String> {
        let known = self.lock();
        known.addresses.iter().chain(&known.learnt).cloned().collect()
    }

    async fn search(self, address: String) -> Channel {
        loop {
            let cause = match ask(&address).await {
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

    async fn follow(&self, answer: Leader) -> Result<Channel, String> {
        let leader =
            answer.address.ok_or(answer.trouble.unwrap_or("it knows of no leader".into()))?;
        let is_given = self.lock().addresses.contains(&leader);
        if !is_given && let Ok(Answer::Leads(channel)) = ask(&leader).await {
            self.lock().learnt = Some(leader);
            return Ok(channel);
        }
        Err(format!("it follows {leader}, which does not answer as the leader"))
    }

    fn lock(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn ask(address: &str) -> Result<Answer, String> {
    let ask = async {
        let channel = transport::connect(address, transport::NIMBUS_PATIENCE).await;
        let channel = channel.map_err(|error| transport::cause(&error))?;
        let leader = ControlClient::new(channel.clone()).find_leader(Empty {}).await;
        let leader = leader.map_err(|status| transport::cause(&status))?.into_inner();
        Ok(if leader.is_me { Answer::Leads(channel) } else { Answer::Follows(leader) })
    };
    timeout(Duration::from_secs(2), ask).await.map_err(|_| "it does not answer".to_owned())?
}
