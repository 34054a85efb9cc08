use gale_tuple::abi::{Setup, Stream};
use gale_tuple::{Encode, Reader};

use crate::{Decode, Error, Result, State, Value};

/// Where a task stands in its topology.
#[derive(Clone, Debug)]
pub struct Context(pub(crate) Setup);

impl Context {
    pub fn topology(&self) -> &str {
        &self.0.topology
    }

    pub fn component(&self) -> &str {
        &self.0.component
    }

    /// This task's index within its component, from 0.
    pub fn task(&self) -> u32 {
        self.0.task
    }

    /// How many tasks the component has.
    pub fn tasks(&self) -> u32 {
        self.0.tasks
    }

    /// How many tasks a direct emit on the default stream can choose from.
    pub fn direct_tasks(&self) -> Option<u32> {
        self.direct_tasks_of(Stream::DEFAULT)
    }

    /// The same for a named stream; `None` if no bolt reads it with `direct`.
    pub fn direct_tasks_of(&self, stream: &str) -> Option<u32> {
        self.0.streams.iter().find(|candidate| candidate.name == stream)?.direct_tasks
    }

    /// The state of the key being processed, for a `stateful` bolt.
    pub fn state(&self) -> State {
        State { is_shared: false }
    }

    /// The state that all its tasks share, which only the input with `all` grouping can change.
    pub fn shared(&self) -> State {
        State { is_shared: true }
    }

    /// The component's `with`, as a map.
    pub fn options(&self) -> &Value {
        &self.0.options
    }

    /// One entry of `with`. Ask for an `Option` if it may be absent.
    pub fn option<T: for<'a> Decode<'a>>(&self, name: &str) -> Result<T> {
        let value = self.0.options.get(name);
        let mut encoded = Vec::new();
        value.encode(&mut encoded);
        Reader::new(&encoded).read().map_err(|cause| match value {
            Some(_) => Error::fail(format_args!("option `{name}`: {cause}")),
            None => Error::fail(format_args!("option `{name}` is missing from `with`")),
        })
    }
}
