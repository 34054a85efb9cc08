//! What simulated workers do under `exactly-once`, and the storage that they do it in.
//!
//! They check Nimbus as they go: every blob that they are told to read must be there, and state
//! must come with the positions at which it was saved.

use std::collections::{BTreeMap, BTreeSet};

use gale_proto::*;

/// How many blobs of state each worker keeps in its chain.
pub const CHAIN: usize = 3;

#[derive(Default)]
pub struct Storage {
    pub blobs: BTreeSet<BlobName>,
    pub is_down: bool,
    pub refuses_deletes: bool,
    /// Whether the user has asked for state to be dropped, so that a start may lack state.
    pub is_dropping: bool,
    /// The state blobs of all workers, by the position that was saved with them.
    saved: BTreeMap<u64, BTreeSet<String>>,
    /// The latest position whose output a worker has committed. No start may be before this
    /// position.
    pub committed: u64,
    /// The position that a rewind has been asked to go back to, and the last that one went back to.
    pub rewinding_to: Option<u64>,
    pub rewound_to: Option<u64>,
    /// The staged output whose commit was refused, so that it became dead letters.
    refused: BTreeSet<BlobName>,
    written: u64,
}

impl Storage {
    #[track_caller]
    pub fn assert_has<'a>(&self, blobs: impl IntoIterator<Item = &'a str>) {
        for blob in blobs {
            assert!(self.blobs.contains(&blob.parse().unwrap()), "{blob} is needed, and is gone");
        }
    }

    fn put(&mut self, epoch: u64, checkpoint: u64) -> String {
        self.written += 1;
        let name = BlobName { epoch, checkpoint, random: self.written };
        self.blobs.insert(name);
        name.to_string()
    }
}

/// The tasks of one worker in one epoch.
#[derive(Default)]
pub struct Tasks {
    steps_to_restore: u32,
    chain: Vec<String>,
    /// The blobs of staged output, each with the checkpoint that covers it.
    staged: Vec<(u64, String)>,
}

impl Tasks {
    pub fn new(
        worker: &mut WorkerReport,
        orders: &Orders,
        storage: &mut Storage,
        steps: u32,
    ) -> Self {
        (worker.is_starting, worker.snapshot, worker.committed) = (true, None, None);
        worker.keeps_staged_until = 0;
        let checkpoint = orders.checkpoint.clone().unwrap_or_default();
        let [state, sink] =
            ["seen", "save"].map(|id| checkpoint.bolts.get(id).cloned().unwrap_or_default());
        let position = position_of(&orders.positions);
        if storage.rewinding_to.take_if(|target| *target == position).is_some() {
            (storage.committed, storage.rewound_to) = (0, Some(position));
        }
        let blobs = BTreeSet::from_iter(state.parts.iter().map(|part| part.blob.clone()));
        let saved = storage.saved.get(&position).filter(|_| !storage.is_dropping);
        assert_eq!(blobs, saved.cloned().unwrap_or_default());
        assert!(position >= storage.committed, "it goes back to before output that is committed");
        let is_of_checkpoint =
            |it: &&BlobName| (it.epoch, it.checkpoint) == (checkpoint.epoch, checkpoint.id);
        for refused in storage.refused.iter().filter(is_of_checkpoint).map(BlobName::to_string) {
            let is_kept = sink.staged.iter().any(|it| it.blob == refused);
            assert!(is_kept, "{refused} is forgotten, and no checkpoint has its dead letters");
        }

        let plan = orders.current.as_ref().unwrap().plan.as_ref().unwrap();
        let me = plan.workers.iter().position(|it| it.process == worker.process).unwrap_or(0);
        let chain = blobs.into_iter().skip(me).step_by(plan.workers.len());
        let staged = sink.staged.into_iter().skip(me).step_by(plan.workers.len());
        Self {
            steps_to_restore: steps,
            chain: chain.collect(),
            staged: staged.map(|it| (checkpoint.id, it.blob)).collect(),
        }
    }

    /// Takes one step of the restore, and returns whether the restore has just ended.
    pub fn restore(&mut self, storage: &Storage) -> bool {
        if storage.is_down {
            return false;
        }
        storage.assert_has(self.chain.iter().map(|blob| &**blob));
        self.steps_to_restore = self.steps_to_restore.saturating_sub(1);
        self.steps_to_restore == 0
    }

    pub fn work(&mut self, worker: &mut WorkerReport, orders: &Orders, storage: &mut Storage) {
        if storage.is_down {
            return;
        }
        let Orders { wanted, complete, .. } = *orders;
        for (_, blob) in self.staged.extract_if(.., |(checkpoint, _)| *checkpoint <= complete) {
            storage.assert_has([&*blob]);
            let name: BlobName = blob.parse().unwrap();
            if name.random.is_multiple_of(5) && worker.stage() != Stage::Ended {
                storage.refused.insert(name);
                worker.keeps_staged_until = complete + 1;
            }
        }
        worker.committed = Some(complete);
        let taken = worker.snapshot.as_ref().map_or(0, |snapshot| snapshot.id);
        if taken > 0 && taken <= complete {
            storage.committed = storage.committed.max(position_at(worker.epoch, taken));
        }
        if wanted > complete.max(taken) {
            worker.snapshot = Some(self.snapshot(worker, wanted, storage));
        }
    }

    fn snapshot(&mut self, worker: &WorkerReport, id: u64, storage: &mut Storage) -> Snapshot {
        let (epoch, position) = (worker.epoch, position_at(worker.epoch, id));
        self.chain.push(storage.put(epoch, id));
        self.chain.drain(..self.chain.len().saturating_sub(CHAIN));
        self.staged.push((id, storage.put(epoch, id)));
        storage.saved.entry(position).or_default().extend(self.chain.iter().cloned());

        let parts = self.chain.iter().map(|blob| Part {
            blob: blob.clone(),
            groups: vec![0],
            is_list: false,
        });
        let staged =
            self.staged.iter().map(|(_, blob)| Staged { blob: blob.clone(), ..Staged::default() });
        let state = BoltCheckpoint { parts: parts.collect(), ..BoltCheckpoint::default() };
        let sink = BoltCheckpoint { staged: staged.collect(), ..BoltCheckpoint::default() };
        Snapshot {
            epoch,
            id,
            is_final: worker.stage() == Stage::Ended,
            bolts: [("seen".into(), state), ("save".into(), sink)].into(),
            positions: source_at(position),
            is_behind: false,
        }
    }
}

/// Each try at a checkpoint is at a later position than any before it.
fn position_at(epoch: u64, checkpoint: u64) -> u64 {
    epoch << 32 | checkpoint
}

pub fn position_of(positions: &BTreeMap<String, Positions>) -> u64 {
    let split = positions.get("source").map(|it| &it.splits["0"][..]);
    split.map_or(0, |bytes| u64::from_be_bytes(bytes.try_into().unwrap()))
}

pub fn source_at(position: u64) -> BTreeMap<String, Positions> {
    let splits = [("0".into(), position.to_be_bytes().to_vec().into())].into();
    [("source".into(), Positions { splits })].into()
}
