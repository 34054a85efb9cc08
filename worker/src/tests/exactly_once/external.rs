//! The systems outside a simulated worker: a log, storage and a sink, any of which can be down.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use fastrand::Rng;
use gale_operator::async_trait;
use gale_proto::Blob;
use tokio::time::{Instant, sleep};

use crate::checkpoint::blob_store::{BlobBackend, BlobError};

pub const PARTITIONS: usize = 4;

#[derive(Clone, Debug)]
pub struct Record {
    /// When the record is written, counted from the start.
    pub written: Duration,
    pub time: i64,
    pub key: i64,
    pub groups: Vec<Vec<i64>>,
}

#[derive(Clone, Copy, Debug)]
pub enum Part {
    Log,
    Storage,
    Sink,
}

pub struct ExternalState {
    pub rng: Rng,
    pub start: Instant,
    down_until: [Instant; 3],
    pub log: Arc<[Vec<Record>; PARTITIONS]>,
    pub blobs: BTreeMap<String, Blob>,
    /// The most that the state in `blobs` has taken.
    pub peak_state_bytes: usize,
    /// How much state has been read from `blobs`.
    pub read_state_bytes: usize,
    /// The rows of each piece that the sink has committed, by the piece's id.
    pub committed: BTreeMap<u64, Vec<u8>>,
    /// How long each commit takes.
    pub commit_time: Duration,
}

#[derive(Clone)]
pub struct ExternalSystems(Arc<Mutex<ExternalState>>);

impl ExternalSystems {
    pub fn new(log: [Vec<Record>; PARTITIONS], rng: Rng) -> Self {
        let (start, log, (blobs, committed)) = (Instant::now(), log.into(), Default::default());
        let systems = ExternalState {
            rng,
            start,
            down_until: [start; 3],
            log,
            blobs,
            peak_state_bytes: 0,
            read_state_bytes: 0,
            committed,
            commit_time: Duration::ZERO,
        };
        Self(Arc::new(Mutex::new(systems)))
    }

    pub fn lock(&self) -> MutexGuard<'_, ExternalState> {
        self.0.lock().unwrap()
    }

    pub fn take_down(&self, part: Part, time: Duration) {
        self.lock().down_until[part as usize] = Instant::now() + time;
    }

    pub fn is_down(&self, part: Part) -> bool {
        Instant::now() < self.lock().down_until[part as usize]
    }

    /// Usually returns at once, and now and then waits up to `longest`.
    pub async fn stall(&self, longest: Duration) {
        let share = {
            let rng = &mut self.lock().rng;
            (rng.u8(..20) == 0).then(|| rng.f64())
        };
        if let Some(share) = share {
            sleep(longest.mul_f64(share)).await;
        }
    }
}

#[async_trait]
impl BlobBackend for ExternalSystems {
    /// A write that fails may have been made all the same.
    async fn put(&self, blob: &Blob) -> Result<(), BlobError> {
        self.stall(Duration::from_millis(50)).await;
        let is_down = self.is_down(Part::Storage);
        let systems = &mut *self.lock();
        if !is_down || systems.rng.bool() {
            systems.blobs.insert(blob.name.clone(), blob.clone());
            let segments = systems.blobs.values().flat_map(|blob| &blob.segments);
            let bytes = segments.map(|segment| segment.records.len()).sum();
            systems.peak_state_bytes = systems.peak_state_bytes.max(bytes);
        }
        if is_down { Err(BlobError::Outage("storage is down".into())) } else { Ok(()) }
    }

    async fn get(&self, name: &str) -> Result<Blob, BlobError> {
        self.stall(Duration::from_millis(50)).await;
        if self.is_down(Part::Storage) {
            return Err(BlobError::Outage("storage is down".into()));
        }
        let systems = &mut *self.lock();
        let blob =
            systems.blobs.get(name).ok_or_else(|| BlobError::Lost("it was deleted".into()))?;
        let segments = blob.segments.iter().map(|segment| segment.records.len());
        systems.read_state_bytes += blob.file_chunk.len() + segments.sum::<usize>();
        Ok(blob.clone())
    }
}
