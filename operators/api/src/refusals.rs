//! Records that a destination refuses at a commit, when their tuples are long gone.

use gale_tuple::Value;

/// What one [commit](crate::Committer::commit) has left over. The engine makes a dead letter of
/// each record, and keeps the staged piece in its checkpoint until a later checkpoint holds those
/// letters.
#[derive(Debug, Default)]
pub struct Refusals {
    pub records: Vec<Refused>,
    /// The staged piece without the refused records, which replaces the piece from the next
    /// checkpoint on.
    ///
    /// A sink that commits once must roll back when it meets a refusal, and must set this even if
    /// no record is left. If the sink committed the rest at once, its commit marker would hide the
    /// refusals from a task that starts from the same checkpoint after a crash.
    pub rest: Option<Vec<u8>>,
}

#[derive(Clone, Debug)]
pub struct Refused {
    /// The topic, table or host that refused the record.
    pub destination: String,
    pub error: String,
    /// The record's parts by name, such as its key and its headers. The list may be empty.
    pub parts: Vec<(String, Value)>,
    /// The record as it was sent.
    pub raw: Vec<u8>,
}
