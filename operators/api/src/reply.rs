//! How the reply to a request finds the spout task whose caller waits for it.

use std::fmt;
use std::str::FromStr;

/// The text in a tuple's field `request`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReturnAddress {
    pub spout: String,
    /// The index of the spout's task, which unlike the task's id lasts through a change of plan.
    pub task: u32,
    /// A random id. Its low 32 bits are the tag with which the spout emitted the request.
    pub id: u64,
}

/// What a spout hears of a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// The answer to the request with this id, as a MessagePack map.
    Answer(u64, Vec<u8>),
    /// A tuple that descends from the request with this tag has failed.
    Error(u32, String),
}

impl fmt::Display for ReturnAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{:016x}", self.spout, self.task, self.id)
    }
}

impl FromStr for ReturnAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (spout, rest) = text.split_once(':')?;
            let (task, id) = rest.split_once(':')?;
            let (task, id) = (task.parse().ok()?, u64::from_str_radix(id, 16).ok()?);
            Some(Self { spout: spout.into(), task, id })
        };
        parse().ok_or_else(|| format!("`{text:.100}` did not come from a `request` spout"))
    }
}
