//! The component's exports. Not part of the SDK's interface.

use std::cell::RefCell;

use gale_tuple::abi::{DECIMAL_FEATURE, Event, Outcome};

use crate::bindings::exports::gale::guest::operator as wit;
use crate::runtime::{Module, Reply, Task};
use crate::{Error, Result};

thread_local! {
    static TASK: RefCell<Option<Box<dyn Task>>> = const { RefCell::new(None) };
}

impl<M: Module> wit::Guest for M {
    fn describe() -> wit::Manifest {
        let operators = M::entries().into_iter().map(|entry| wit::Entry {
            name: entry.name.to_owned(),
            role: if entry.is_spout { wit::Role::Spout } else { wit::Role::Bolt },
        });
        let (encoding, features) = (wit::Encoding::MessagePack, vec![DECIMAL_FEATURE.into()]);
        wit::Manifest { encoding, operators: operators.collect(), features }
    }

    fn call(event: wit::Payload, rows: wit::Payload) -> wit::Reply {
        let reply = dispatch::<M>(bytes(&event), bytes(&rows))
            .unwrap_or_else(|error| outcome_only(&Outcome::Failed(error.to_string())));
        wit::Reply {
            actions: wit::Payload::Bytes(reply.actions),
            rows: wit::Payload::Bytes(reply.rows),
        }
    }
}

fn dispatch<M: Module>(event: &[u8], rows: &[u8]) -> Result<Reply> {
    TASK.with_borrow_mut(|task| match (Event::read(event)?, &mut *task) {
        (Event::Open(setup), _) => {
            let entry = M::entries().into_iter().find(|entry| entry.name == setup.operator);
            let entry = entry.ok_or_else(|| Error::fail("the module has no such operator"))?;
            *task = Some((entry.open)(*setup)?);
            Ok(outcome_only(&Outcome::Done { taken: 0 }))
        }
        (event, Some(task)) => Ok(task.call(event, rows)),
        (_, None) => Err(Error::fail("the task is not open")),
    })
}

fn outcome_only(outcome: &Outcome) -> Reply {
    let mut reply = Reply::default();
    outcome.write(&mut reply.actions);
    reply
}

fn bytes(payload: &wit::Payload) -> &[u8] {
    match payload {
        wit::Payload::Bytes(bytes) => bytes,
        wit::Payload::Text(text) => text.as_bytes(),
    }
}
