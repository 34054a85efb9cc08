//! How one Nimbus process is set up.

use gale_operator::Catalogue;
use gale_storage::Storage;

pub struct Settings {
    /// Where others reach this Nimbus.
    pub address: String,
    pub storage: Storage,
    /// Where the blobs of checkpoints are. On a cluster it is `storage`.
    pub blobs: Storage,
    pub catalogue: Catalogue,
    /// Whether the workers are in Nimbus's own process, as under `gale run`.
    pub is_local: bool,
    /// The bytes of dead letters at which a topology pauses.
    pub max_parked: u64,
}
