//! The store on etcd.
//!
//! Under the prefix, `leader` holds the leader's address for as long as its lease lasts, `writes`
//! names the latest write, and the entries are under `data/`.

mod compaction;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use etcd_client::{
    Client, Compare, CompareOp, ConnectOptions, Error, GetOptions, PutOptions, Txn, TxnOp,
    TxnOpResponse, WatchOptions,
};
use gale_proto::transport;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tonic::transport::ClientTlsConfig;

pub use self::compaction::Compaction;
use super::{Leadership, Store, StoreError, Write};

/// How long a leader that has died or frozen keeps other Nimbuses from leading.
const LEASE: Duration = Duration::from_secs(5);
const RENEWAL: Duration = Duration::from_secs(1);

/// The timeout of one request to one etcd member. It is short enough to try another member within
/// the lease.
const REQUEST_TIMEOUT: Duration = Duration::from_millis(1500);

const PAGE_ENTRIES: i64 = 16;

#[derive(Clone, Default)]
pub struct EtcdSettings {
    pub endpoints: Vec<String>,
    pub prefix: String,
    /// etcd keeps all its history, until it is full, unless someone compacts it.
    pub compaction: Compaction,
    pub tls: Option<ClientTlsConfig>,
    /// A name and a password.
    pub user: Option<(String, String)>,
}

#[derive(Clone)]
pub struct EtcdStore(Arc<Etcd>);

struct Etcd {
    settings: EtcdSettings,
    /// A client for each endpoint, because one client with all endpoints would keep sending to a
    /// member that is down. A client is made again after a failure, since etcd forgets a sign-in
    /// that is old or from before a restart.
    clients: Vec<Mutex<Option<Client>>>,
    endpoint_index: AtomicUsize,
    /// The last lease that this process was granted, to revoke if the process campaigns again.
    lease: Mutex<Option<i64>>,
}

impl EtcdSettings {
    fn options(&self) -> ConnectOptions {
        // etcd hangs up on pings that come more often than every 5 s.
        let options = ConnectOptions::new()
            .with_connect_timeout(REQUEST_TIMEOUT)
            .with_keep_alive(2 * LEASE, LEASE)
            .with_keep_alive_while_idle(false)
            .with_require_leader(true);
        self.tls.iter().cloned().fold(options, ConnectOptions::with_tls)
    }
}

impl EtcdStore {
    /// etcd need not be up yet.
    pub async fn connect(settings: EtcdSettings) -> Result<Self, StoreError> {
        let mut clients = Vec::new();
        for endpoint in &settings.endpoints {
            let unusable =
                |error| StoreError::Broken(format!("cannot use etcd at {endpoint}: {error}"));
            // With no user this asks nothing of etcd, and only checks the settings.
            Client::connect([endpoint], Some(settings.options())).await.map_err(unusable)?;
            clients.push(Mutex::default());
        }
        if clients.is_empty() {
            return Err(StoreError::Broken("no address was given for etcd".into()));
        }
        Ok(Self(Arc::new(Etcd {
            settings,
            clients,
            endpoint_index: 0.into(),
            lease: Mutex::default(),
        })))
    }

    /// Returns when the leader may have changed since `revision`, which may have been compacted
    /// away. A watch that says nothing proves nothing, so it returns after a while in any case.
    pub async fn wait_for_leader_change(&self, revision: i64) {
        let watch = async {
            let options = WatchOptions::new().with_start_revision(revision + 1);
            let mut client = self.0.client(self.0.endpoint_index.load(Ordering::Relaxed)).await?;
            let mut events = client.watch(self.0.key("leader"), Some(options)).await?;
            while events.message().await?.is_some_and(|it| it.events().is_empty() && !it.canceled())
            {
            }
            Ok::<_, Error>(())
        };
        if let Ok(Err(_)) = timeout(LEASE / 2, watch).await {
            sleep(RENEWAL / 5).await;
        }
    }

    /// Tries to take the leader's key. Returns `None` if another Nimbus was quicker.
    async fn claim(&self, address: &str) -> Result<Option<EtcdLeadership>, StoreError> {
        let (etcd, asked) = (&self.0, Instant::now());
        let seconds = LEASE.as_secs() as i64;
        let lease = etcd.request(async |mut it| it.lease_grant(seconds, None).await).await?.id();
        *lock(&etcd.lease) = Some(lease);
        let claim = Txn::new()
            .when([Compare::create_revision(etcd.key("leader"), CompareOp::Equal, 0)])
            .and_then([
                TxnOp::put(etcd.key("leader"), address, Some(PutOptions::new().with_lease(lease))),
                TxnOp::put(etcd.key("writes"), write_name(lease, 0), None),
            ]);
        let claimed = etcd.request(async |mut it| it.txn(claim).await).await?;
        let revision = claimed.header().filter(|_| claimed.succeeded()).map(|it| it.revision());
        Ok(revision.map(|revision| EtcdLeadership {
            etcd: etcd.clone(),
            lease,
            revision,
            safe_until: Mutex::new(asked + LEASE),
            writes: 0.into(),
        }))
    }
}

impl Etcd {
    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.settings.prefix)
    }

    async fn client(&self, endpoint_index: usize) -> Result<Client, Error> {
        if let Some(client) = &*lock(&self.clients[endpoint_index]) {
            return Ok(client.clone());
        }
        let sign_in = |options: ConnectOptions, (name, password)| options.with_user(name, password);
        let options = self.settings.user.iter().cloned().fold(self.settings.options(), sign_in);
        let client =
            Client::connect([&self.settings.endpoints[endpoint_index]], Some(options)).await?;
        Ok(lock(&self.clients[endpoint_index]).insert(client).clone())
    }

    /// Makes one request. If the request fails, the next one goes to another member.
    async fn request<T, F: Future<Output = Result<T, Error>>>(
        &self,
        request: impl FnOnce(Client) -> F,
    ) -> Result<T, StoreError> {
        let endpoint_index = self.endpoint_index.load(Ordering::Relaxed);
        let cause = match timeout(REQUEST_TIMEOUT, async {
            request(self.client(endpoint_index).await?).await
        })
        .await
        {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(Error::GRpcStatus(status))) => transport::cause(&status),
            Ok(Err(error)) => transport::cause(&error),
            Err(_) => "it does not answer".into(),
        };
        lock(&self.clients[endpoint_index]).take();
        self.endpoint_index.store((endpoint_index + 1) % self.clients.len(), Ordering::Relaxed);
        Err(StoreError::Unavailable(format!(
            "etcd at {}: {cause}",
            self.settings.endpoints[endpoint_index]
        )))
    }

    async fn revoke_lease(&self) {
        let Some(lease) = *lock(&self.lease) else { return };
        let revoke = async |mut client: Client| match client.lease_revoke(lease).await {
            Err(Error::GRpcStatus(status)) if status.code() == tonic::Code::NotFound => Ok(()),
            revoked => revoked.map(drop),
        };
        if self.request(revoke).await.is_ok() {
            lock(&self.lease).take_if(|latest| *latest == lease);
        }
    }
}

#[async_trait]
impl Store for EtcdStore {
    async fn lead(
        &self,
        address: &str,
        leader: &watch::Sender<Option<String>>,
    ) -> Result<Box<dyn Leadership>, StoreError> {
        loop {
            self.0.revoke_lease().await;
            let key = self.0.key("leader");
            let found = self.0.request(async |mut it| it.get(key, None).await).await?;
            let present = found.kvs().first().map(|it| String::from_utf8_lossy(it.value()).into());
            leader.send_if_modified(|known| std::mem::replace(known, present.clone()) != present);
            if present.is_some() {
                self.wait_for_leader_change(found.header().map_or(0, |header| header.revision()))
                    .await;
            } else if let Some(leadership) = self.claim(address).await? {
                return Ok(Box::new(leadership));
            }
        }
    }
}

struct EtcdLeadership {
    etcd: Arc<Etcd>,
    lease: i64,
    /// The revision of the write that made this Nimbus the leader.
    revision: i64,
    safe_until: Mutex<Instant>,
    /// How many writes this leader has made. The lock keeps the writes in order.
    writes: tokio::sync::Mutex<u64>,
}

impl EtcdLeadership {
    /// Renews the lease, and returns whether it was still held.
    async fn renew(&self) -> Result<bool, StoreError> {
        let (asked, lease) = (Instant::now(), self.lease);
        let renew = async |mut client: Client| match client.lease_keep_alive(lease).await {
            Err(Error::LeaseKeepAliveError(_)) => Ok(false),
            renewed => renewed.map(|_| true),
        };
        let is_held = self.etcd.request(renew).await? && self.is_current();
        *lock(&self.safe_until) = if is_held { asked + LEASE } else { asked };
        Ok(is_held)
    }

    async fn keep_renewing(&self) -> StoreError {
        let mut error = StoreError::Deposed;
        while self.is_current() {
            match self.renew().await {
                Ok(true) => sleep(RENEWAL).await,
                Ok(false) => return StoreError::Deposed,
                Err(failure) => {
                    error = failure;
                    sleep(RENEWAL / 5).await;
                }
            }
        }
        error
    }

    /// Retries a request that is safe to repeat, while this Nimbus leads and for at most one lease.
    async fn request_with_retries<T, F: Future<Output = Result<T, Error>>>(
        &self,
        request: impl Fn(Client) -> F,
    ) -> Result<T, StoreError> {
        let deadline = Instant::now() + LEASE;
        loop {
            match self.etcd.request(&request).await {
                Err(_) if self.is_current() && Instant::now() < deadline => {
                    sleep(RENEWAL / 10).await
                }
                answer => return answer,
            }
        }
    }
}

#[async_trait]
impl Leadership for EtcdLeadership {
    async fn load(&self) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        let (start, mut entries) = (self.etcd.key("data/"), Vec::new());
        let mut from = start.clone().into_bytes();
        loop {
            let page = self.request_with_retries(|client| {
                // `0` is the character after `/`.
                let range =
                    GetOptions::new().with_range(self.etcd.key("data0")).with_limit(PAGE_ENTRIES);
                let mut keys =
                    client.kv_client().max_decoding_message_size(transport::MAX_MESSAGE_BYTES);
                let from = from.clone();
                async move { keys.get(from, Some(range)).await }
            });
            let page = page.await?;
            for entry in page.kvs() {
                let key = String::from_utf8_lossy(&entry.key()[start.len()..]).into();
                entries.push((key, entry.value().to_vec()));
                from = [entry.key(), &[0]].concat();
            }
            if !page.more() {
                return Ok(entries);
            }
        }
    }

    /// A request that timed out may have been applied, or may yet be. So each write also swaps the
    /// key `writes` from the name of the previous write to its own name. A write can therefore land
    /// only once, and never out of order.
    async fn write(&self, writes: Vec<Write>) -> Result<(), StoreError> {
        let (etcd, mut count) = (&self.etcd, self.writes.lock().await);
        let (last, this) = (write_name(self.lease, *count), write_name(self.lease, *count + 1));
        *count += 1;
        let changes = writes.into_iter().map(|(key, value)| match value {
            Some(value) => TxnOp::put(etcd.key(&format!("data/{key}")), value, None),
            None => TxnOp::delete(etcd.key(&format!("data/{key}")), None),
        });
        let write = Txn::new()
            .when([
                Compare::create_revision(etcd.key("leader"), CompareOp::Equal, self.revision),
                Compare::value(etcd.key("writes"), CompareOp::Equal, last),
            ])
            .and_then(Vec::from_iter(changes.chain([TxnOp::put(etcd.key("writes"), &*this, None)])))
            .or_else([TxnOp::get(etcd.key("writes"), None)]);
        let answer = self.request_with_retries(|mut client| {
            let write = write.clone();
            async move { client.txn(write).await }
        });
        let answer = answer.await?;
        let had_landed = |found: &TxnOpResponse| matches!(found, TxnOpResponse::Get(it) if it.kvs().iter().any(|it| it.value() == this.as_bytes()));
        let has_landed = answer.succeeded() || answer.op_responses().iter().any(had_landed);
        has_landed.then_some(()).ok_or(StoreError::Deposed)
    }

    fn is_current(&self) -> bool {
        Instant::now() < *lock(&self.safe_until)
    }

    async fn keep_alive(&self) -> StoreError {
        tokio::select! {
            error = self.keep_renewing() => error,
            error = self.etcd.keep_compacting(self.revision) => error,
        }
    }

    async fn resign(&self) {
        *lock(&self.safe_until) = Instant::now();
        self.etcd.revoke_lease().await;
    }
}

fn write_name(lease: i64, count: u64) -> String {
    format!("{lease:x}:{count}")
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
