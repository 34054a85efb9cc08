//! The dead-letter queue in storage: for each topology, one record for each batch, named so that
//! the batches sort by time.

use gale_proto::{DeadLetterBatch, LetterId, ReplayList, wall_micros};
use object_store::path::Path;
use prost::Message;

use crate::{Storage, StorageError, record};

/// The version of a stored [`DeadLetterBatch`] and [`ReplayList`].
const VERSION: u16 = 1;

/// A batch's size counts in whole blocks, as on a disk, so that a cap on bytes bounds the number of
/// batches too.
const BLOCK_BYTES: u64 = 4 << 10;

impl Storage {
    /// Stores a batch of letters, and returns the bytes that the batch counts for. The batch's name
    /// includes a hash of its letters. Each letter has its time in it, so different batches have
    /// different hashes.
    pub async fn put_dead_letters(&self, letters: &DeadLetterBatch) -> Result<u64, StorageError> {
        let name = format!(
            "{:020}-{:.16}",
            letters.time.unwrap_or_else(wall_micros),
            crate::hash(&letters.rows)
        );
        let record = record::encode(VERSION, letters);
        let bytes = (record.len() as u64).next_multiple_of(BLOCK_BYTES);
        self.put(&path(&letters.topology, &name), record.into()).await?;
        Ok(bytes)
    }

    pub async fn dead_letter_bytes(&self, topology: &str) -> Result<u64, StorageError> {
        let found = self.list(&Path::from_iter([FOLDER, topology])).await?;
        Ok(found.iter().map(|batch| batch.size.next_multiple_of(BLOCK_BYTES)).sum())
    }

    pub async fn delete_batch(&self, topology: &str, batch: &str) -> Result<(), StorageError> {
        self.delete([path(topology, batch)]).await
    }

    /// The names of a topology's batches, oldest first.
    pub async fn dead_letter_batches(&self, topology: &str) -> Result<Vec<String>, StorageError> {
        let found = self.list(&Path::from_iter([FOLDER, topology])).await?;
        let mut names: Vec<String> =
            found.iter().filter_map(|it| it.location.filename().map(String::from)).collect();
        names.sort_unstable();
        Ok(names)
    }

    pub async fn get_dead_letters(
        &self,
        topology: &str,
        batch: &str,
    ) -> Result<DeadLetterBatch, StorageError> {
        self.read(path(topology, batch)).await
    }

    pub async fn delete_dead_letters(&self, topology: &str) -> Result<(), StorageError> {
        for folder in [FOLDER, REPLAYS] {
            let found = self.list(&Path::from_iter([folder, topology])).await?;
            self.delete(Vec::from_iter(found.into_iter().map(|it| it.location))).await?;
        }
        Ok(())
    }

    /// Stores the list of batches that a replay takes: all that are in the queue now, or just the
    /// batch with the letter `only`.
    pub async fn begin_replay(
        &self,
        topology: &str,
        id: u64,
        only: Option<&LetterId>,
    ) -> Result<(), StorageError> {
        let mut batches = self.dead_letter_batches(topology).await?;
        batches.retain(|batch| only.is_none_or(|it| it.batch == *batch));
        let list = ReplayList { batches, only: only.map(|it| it.index) };
        self.put(&replay_path(topology, id), record::encode(VERSION, &list).into()).await
    }

    /// The batches of a replay. The list is empty once the replay has ended.
    pub async fn replay_list(&self, topology: &str, id: u64) -> Result<ReplayList, StorageError> {
        match self.read(replay_path(topology, id)).await {
            Err(StorageError::Missing(_)) => Ok(ReplayList::default()),
            list => list,
        }
    }

    /// Deletes a replay's batches, and then its list.
    pub async fn end_replay(&self, topology: &str, id: u64) -> Result<(), StorageError> {
        let batches = self.replay_list(topology, id).await?.batches;
        self.delete(Vec::from_iter(batches.iter().map(|batch| path(topology, batch)))).await?;
        self.forget_replay(topology, id).await
    }

    /// Deletes a replay's list, and leaves its batches in the queue.
    pub async fn forget_replay(&self, topology: &str, id: u64) -> Result<(), StorageError> {
        self.delete([replay_path(topology, id)]).await
    }

    async fn read<M: Message + Default>(&self, path: Path) -> Result<M, StorageError> {
        record::decode(VERSION, &self.get(&path).await?)
            .map_err(|error| StorageError::Damaged(path.into(), error.to_string()))
    }
}

const FOLDER: &str = "dead-letters";
const REPLAYS: &str = "replays";

fn path(topology: &str, batch: &str) -> Path {
    Path::from_iter([FOLDER, topology, batch])
}

fn replay_path(topology: &str, id: u64) -> Path {
    Path::from_iter([REPLAYS, topology, &format!("{id:016x}")])
}
