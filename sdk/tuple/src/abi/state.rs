//! What a stateful bolt asks of its host.

/// Errors that every SDK and the host give in the same words.
pub const NOT_STATEFUL: &str = "this bolt has no state: add `stateful: true` to it in the topology";
pub const NOT_OPEN: &str = "state cannot be read or changed in `open`";
pub const NO_KEY: &str = "keyed state needs a key: use it in `process` or `timer`, for an input \
                          with `fields` or `global` grouping";
pub const NOT_SHARING: &str =
    "shared state can change only in `process`, for the input with `all` grouping";
pub const NO_BATCHES: &str =
    "a batch bolt cannot be `stateful`: gather its inputs in list state, with a timer";
pub const NO_HOLDING: &str = "a stateful bolt cannot hold or settle inputs itself: keep them in \
                              state, or end with an error";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateOp {
    Key,
    SetTimer,
    CancelTimer,
    Get,
    Set,
    ListLength,
    ListRead,
    ListAppend,
    ListDropFirst,
    ListClear,
    MapLength,
    MapRead,
    MapGet,
    MapPut,
    MapClear,
}

impl StateOp {
    /// Its code is its place above.
    pub fn from_code(code: usize) -> Option<Self> {
        use StateOp::*;
        let all = [
            Key,
            SetTimer,
            CancelTimer,
            Get,
            Set,
            ListLength,
            ListRead,
            ListAppend,
            ListDropFirst,
            ListClear,
            MapLength,
            MapRead,
            MapGet,
            MapPut,
            MapClear,
        ];
        all.get(code).copied()
    }

    pub fn is_change(self) -> bool {
        use StateOp::*;
        !matches!(self, Key | Get | ListLength | ListRead | MapLength | MapRead | MapGet)
    }
}
