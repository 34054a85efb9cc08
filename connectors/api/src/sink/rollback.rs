//! Splits a committable into the records that were refused and the rest.

use std::collections::BTreeMap;

use gale_operator::Refused;

use super::RefusedAt;

/// What is left to do after a transactional sink has rolled back because of refused records.
///
/// The sink must not commit the rest at once. If it did, its commit marker would hide the refusals
/// from a task that restores the same checkpoint after a crash, and their dead letters would be lost.
pub struct Rollback {
    pub(super) dead_letters: Vec<Refused>,
    /// The committable without the refused records. It exists even if no record is left, because
    /// it replaces the original in the next checkpoint.
    pub(super) rest: Vec<u8>,
}

impl Rollback {
    /// `records` are all those of the committable, in order. `encode_rest` must keep the
    /// committable's marker name and sequence number.
    pub fn new<R>(
        records: impl IntoIterator<Item = R>,
        refused: impl IntoIterator<Item = RefusedAt>,
        mut dead_letter: impl FnMut(R, String) -> Refused,
        encode_rest: impl FnOnce(Vec<R>) -> Vec<u8>,
    ) -> Self {
        let mut refused = BTreeMap::from_iter(refused);
        let (mut dead_letters, mut rest) = (Vec::new(), Vec::new());
        for (index, record) in records.into_iter().enumerate() {
            match refused.remove(&index) {
                Some(error) => dead_letters.push(dead_letter(record, error)),
                None => rest.push(record),
            }
        }
        Self { dead_letters, rest: encode_rest(rest) }
    }
}
