/// One task of a topology. Ids count up from 0 through its components.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId(pub u32);

impl TaskId {
    /// A root's id carries its task's in 16 bits.
    pub const MAX_TASKS: u32 = 1 << 16;

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// One plan of one topology. A later plan has a greater epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Epoch(pub u64);
