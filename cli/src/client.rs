//! The command line's client for Nimbus. It finds the leader, and retries through a change of
//! leader.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use gale_proto::control_client::ControlClient;
use gale_proto::{
    ChangeRequest, ClusterStatus, Empty, Link, Locator, Name, Preview, Status, Submission,
    transport,
};
use tokio::time::{sleep, timeout};
use tonic::{Code, Response, Streaming};

use crate::exit::Usage;
use crate::load::LoadedTopology;
use crate::log;
use crate::security::SecurityArgs;

pub const DEFAULT_NIMBUS: &str = "127.0.0.1:6627";

/// How long to wait for any Nimbus to answer.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long to wait for a leader, once some Nimbus has answered.
const LEADER_TIMEOUT: Duration = Duration::from_secs(60);

const RETRY: Duration = Duration::from_millis(100);

/// A command prints what it is waiting for only if the wait lasts this long.
const NOTICE_AFTER: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct NimbusArgs {
    /// The addresses of Nimbus. One is enough, but with all of them the command survives a failover
    #[arg(long, value_name = "ADDR,..", env = "GALE_NIMBUS", default_value = DEFAULT_NIMBUS, value_delimiter = ',', value_parser = address, global = true)]
    nimbus: Vec<(String, bool)>,
    #[command(flatten)]
    pub security: SecurityArgs,
}

impl NimbusArgs {
    pub fn locator(&self) -> Result<Locator, Usage> {
        let (addresses, with_tls): (Vec<_>, Vec<bool>) = self.nimbus.iter().cloned().unzip();
        Ok(Locator::new(addresses, self.security.access(with_tls.contains(&true))?))
    }

    /// Runs a command that talks to the cluster.
    pub fn run(
        &self,
        command: impl AsyncFnOnce(&Client) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        crate::process::runtime()?.block_on(command(&Client(self.locator()?)))
    }
}

/// Parses one `--nimbus` address into `HOST:PORT`, and whether it began with `https://`.
fn address(text: &str) -> Result<(String, bool), String> {
    let has_tls = text.trim().starts_with("https://");
    let text = text
        .trim()
        .trim_start_matches("http://")
        .trim_start_matches("https://")
        .trim_end_matches('/');
    let has_port = text.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']'));
    let address = if has_port { text.into() } else { format!("{text}:6627") };
    let parsed = address.parse::<tonic::codegen::http::uri::Authority>();
    let is_valid = parsed.is_ok_and(|it| it.port_u16().is_some() && !it.host().is_empty());
    is_valid.then_some((address, has_tls)).ok_or_else(|| "expected HOST:PORT".into())
}

pub struct Client(pub Locator);

impl Client {
    /// Calls the leader, and retries on transient errors, so `call` must be idempotent.
    pub async fn call<T>(
        &self,
        call: impl AsyncFn(ControlClient<Link>) -> tonic::Result<Response<T>>,
    ) -> anyhow::Result<T> {
        let (mut failing_since, mut notices) = (None, WaitReasons::default());
        loop {
            let control = ControlClient::new(self.leader().await?);
            let status =
                match call(control.max_decoding_message_size(transport::MAX_MESSAGE_BYTES)).await {
                    Ok(response) => return Ok(response.into_inner()),
                    Err(status) => status,
                };
            // `Aborted` means that another change must end first. That change has a deadline of its
            // own, so this wait needs none.
            if status.code() != Code::Aborted {
                let has_run_out =
                    failing_since.get_or_insert_with(Instant::now).elapsed() > LEADER_TIMEOUT;
                self.recover(&status, has_run_out)?;
            }
            notices.show(&[transport::cause(&status)]);
            sleep(RETRY).await;
        }
    }

    /// Forgets the leader so that the next call looks again, or fails if `status` is not worth a
    /// retry.
    pub fn recover(&self, status: &tonic::Status, has_run_out: bool) -> anyhow::Result<()> {
        match status.code() {
            Code::InvalidArgument => return Err(Usage(status.message().into()).into()),
            Code::OutOfRange => {
                return Err(Usage(format!("the request is too large: {}", status.message())).into());
            }
            _ if has_run_out || !transport::is_transient(status) => {
                anyhow::bail!(transport::cause(status))
            }
            _ => self.0.forget(),
        }
        Ok(())
    }

    /// Sends a change request, and prints Nimbus's warnings about it.
    pub async fn change(&self, request: &ChangeRequest) -> anyhow::Result<Preview> {
        let preview = self.call(async |mut nimbus| nimbus.change(request.clone()).await).await?;
        preview.warnings.iter().for_each(|warning| log::say(&format!("warning: {warning}")));
        Ok(preview)
    }

    pub async fn cluster(&self) -> anyhow::Result<ClusterStatus> {
        self.call(async |mut nimbus| nimbus.get_cluster(Empty {}).await).await
    }

    /// Puts the topology's modules and `resources` in storage.
    pub async fn upload(&self, loaded: &LoadedTopology) -> anyhow::Result<()> {
        let mut sent = HashSet::new();
        let modules = loaded.modules.iter().map(|found| (&found.module.hash, &found.wasm.bytes));
        let archives = loaded.resources.values().map(|archive| (&archive.hash, &archive.bytes));
        let all: Vec<_> = modules.chain(archives).filter(|(hash, _)| sent.insert(*hash)).collect();
        for (_, bytes) in all {
            self.put(bytes).await?;
        }
        Ok(())
    }

    /// Uploads one module or archive, and returns its hash.
    pub async fn put(&self, module: &bytes::Bytes) -> anyhow::Result<String> {
        let chunks = || tokio_stream::iter(transport::chunks(module));
        Ok(self.call(async |mut nimbus| nimbus.put_module(chunks()).await).await?.hash)
    }

    /// What the topology was submitted with, or `None` if there is no such topology.
    pub async fn submission(&self, name: &str) -> anyhow::Result<Option<Submission>> {
        let name = Name { name: name.into() };
        self.call(async |mut nimbus| match nimbus.get_submission(name.clone()).await {
            Err(status) if status.code() == Code::NotFound => Ok(Response::new(None)),
            found => Ok(found?.map(Some)),
        })
        .await
    }

    pub fn watch<'a>(&'a self, name: &'a str) -> StatusStream<'a> {
        StatusStream { client: self, name, updates: None }
    }

    /// Waits until a request has been carried out, and meanwhile prints what holds it back.
    pub async fn outcome(&self, request: &ChangeRequest) -> anyhow::Result<Status> {
        let (mut watch, mut notices) = (self.watch(&request.name), WaitReasons::default());
        while let Some(status) = watch.next().await? {
            match status.outcomes.iter().find(|outcome| outcome.request == request.id) {
                Some(outcome) if !outcome.is_done => notices.show(&status.waiting),
                outcome => {
                    return outcome
                        .and_then(|it| it.error.clone())
                        .map_or(Ok(status), |it| Err(anyhow!(it)));
                }
            }
        }
        Err(anyhow!("`{}` ended first", request.name))
    }

    /// Waits until the topology has ended and its workers have stopped.
    pub async fn end(&self, name: &str) -> anyhow::Result<Status> {
        let (mut watch, mut notices, mut last) =
            (self.watch(name), WaitReasons::default(), Status::default());
        while let Some(status) = watch.next().await? {
            notices.show(&status.waiting);
            last = status;
        }
        Ok(last)
    }

    async fn leader(&self) -> anyhow::Result<Link> {
        tokio::select! {
            biased;
            leader = self.search() => leader,
            refusal = self.0.refused() => Err(anyhow!("Nimbus refuses this command: {refusal}")),
        }
    }

    async fn search(&self) -> anyhow::Result<Link> {
        let mut search = std::pin::pin!(self.0.leader());
        if let Ok(leader) = timeout(CONNECT_TIMEOUT, &mut search).await {
            return Ok(leader);
        }
        if self.0.connections() == 0 && !self.0.failures().was_answered {
            let help = match self.0.failures().is_about_tls() {
                true => {
                    "give `--tls-ca` if Nimbus has TLS, and a `--nimbus` that its certificate names"
                }
                false => "start one with `gale nimbus`, or say where it is with `--nimbus`",
            };
            return Err(anyhow!("{}\n  help: {help}", self.0.failures()));
        }
        log::say(&format!("waiting: {}", self.0.failures()));
        timeout(LEADER_TIMEOUT, search).await.map_err(|_| self.0.failures().into())
    }
}

/// The status updates of one topology. The stream reconnects after a change of leader.
pub struct StatusStream<'a> {
    client: &'a Client,
    name: &'a str,
    updates: Option<Streaming<Status>>,
}

impl StatusStream<'_> {
    /// `None` once the topology has ended and its workers have stopped.
    pub async fn next(&mut self) -> anyhow::Result<Option<Status>> {
        loop {
            let updates = match &mut self.updates {
                Some(updates) => updates,
                none => {
                    let name = Name { name: self.name.into() };
                    none.insert(
                        self.client.call(async |mut it| it.watch(name.clone()).await).await?,
                    )
                }
            };
            match updates.message().await {
                Ok(update) => return Ok(update),
                Err(status) => self.client.recover(&status, false)?,
            }
            self.updates = None;
            sleep(RETRY).await;
        }
    }
}

/// Prints each reason for which a command is waiting, once, after [`NOTICE_AFTER`].
#[derive(Default)]
pub struct WaitReasons {
    since: Option<Instant>,
    /// The reasons printed so far, without their digits, so that a countdown is printed once.
    said: HashSet<String>,
}

impl WaitReasons {
    pub fn show(&mut self, reasons: &[String]) {
        self.since = self.since.or_else(|| Some(Instant::now())).filter(|_| !reasons.is_empty());
        for reason in
            reasons.iter().filter(|_| self.since.is_some_and(|at| at.elapsed() >= NOTICE_AFTER))
        {
            if self.said.len() < 1000
                && self.said.insert(reason.replace(|c: char| c.is_ascii_digit(), ""))
            {
                log::say(&format!("waiting: {reason}"));
            }
        }
    }
}
