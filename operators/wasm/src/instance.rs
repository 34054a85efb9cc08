//! Makes calls into one sandboxed instance of a guest, and explains its traps.

use std::sync::Arc;

use gale_operator::units::format_size;
use gale_operator::{Gate, Sandbox};
use gale_tuple::abi::DECIMAL_FEATURE;
use wasmtime::{Store, Trap, UpdateDeadline};

use crate::bindings::exports::gale::guest::operator::Manifest;
use crate::bindings::{Guest, GuestPre};
use crate::guest_log::GuestLog;
use crate::stack;
use crate::state::KeyedState;
use crate::store::{OverLimit, StoreData};
use crate::ticker::Ticker;
use crate::timer::CallTimer;

/// One instance of a guest. The instance must be dropped after any error.
pub struct Instance {
    store: Store<StoreData>,
    guest: Guest,
    timer: CallTimer,
    /// The most bytes that one call may return. The host holds the reply, outside the guest's own
    /// memory limit.
    pub reply_limit: usize,
}

pub struct Reply {
    pub actions: Vec<u8>,
    pub rows: Vec<u8>,
}

impl Instance {
    pub async fn new(
        pre: &GuestPre<StoreData>,
        ticker: Arc<Ticker>,
        sandbox: &Sandbox,
        gate: &Gate,
        log: GuestLog,
    ) -> Result<Self, String> {
        let mut store = Store::new(pre.engine(), StoreData::new(sandbox, gate, log)?);
        let timer = CallTimer { ticker, limit: sandbox.time, pauses: store.data().pauses.clone() };
        let reply_limit = (sandbox.memory as usize / 4).max(64 << 20);
        store.limiter(|state| state);
        store.set_hostcall_fuel(reply_limit);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|store| {
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(store.data().pauses.clone().yield_now())))
        });
        let guest = timer.run(pre.instantiate_async(&mut store)).await;
        let guest = end_call(guest, &store, &timer, reply_limit)?;
        Ok(Self { store, guest, timer, reply_limit })
    }

    pub fn keyed_state(&mut self) -> &mut Option<KeyedState> {
        &mut self.store.data_mut().keyed_state
    }

    pub fn knows_decimals(&self) -> bool {
        self.store.data().knows_decimals
    }

    /// Asks for the guest's manifest. This must come before any `call`, since the manifest sets the
    /// encoding.
    pub async fn describe(&mut self) -> Result<Manifest, String> {
        self.store.set_epoch_deadline(1);
        let manifest =
            self.timer.run(self.guest.gale_guest_operator().call_describe(&mut self.store)).await;
        let manifest = end_call(manifest, &self.store, &self.timer, self.reply_limit)?;
        let guest = self.store.data_mut();
        guest.encoding = manifest.encoding;
        guest.knows_decimals = manifest.features.iter().any(|feature| feature == DECIMAL_FEATURE);
        Ok(manifest)
    }

    /// The event, the rows and the reply are MessagePack here, whatever encoding the guest uses.
    pub async fn call(&mut self, event: Vec<u8>, rows: &[u8]) -> Result<Reply, String> {
        let guest = self.store.data();
        let (encoding, event, rows) = (guest.encoding, guest.message(event)?, guest.series(rows)?);
        self.store.set_epoch_deadline(1);
        let reply = self
            .timer
            .run(self.guest.gale_guest_operator().call_call(&mut self.store, &event, &rows))
            .await;
        let reply = end_call(reply, &self.store, &self.timer, self.reply_limit)?;
        let unpack = |payload| encoding.unpack_series(payload).map_err(malformed);
        Ok(Reply { actions: unpack(reply.actions)?, rows: unpack(reply.rows)? })
    }
}

pub fn malformed(cause: String) -> String {
    format!("it returned a malformed reply: {cause}")
}

/// Flushes a call's log, and puts its failure into words. A `result` of `None` is a call that ran
/// out of time.
fn end_call<T>(
    result: Option<wasmtime::Result<T>>,
    store: &Store<StoreData>,
    timer: &CallTimer,
    reply_limit: usize,
) -> Result<T, String> {
    let log = &store.data().log;
    let result = match result {
        Some(Ok(value)) => Ok(value),
        None => Err(format!("it went past its time limit of {:?} (`limits.tuple`)", timer.limit)),
        Some(Err(error)) => Err(explain(&error, log, reply_limit)),
    };
    log.end_call();
    result
}

fn explain(error: &wasmtime::Error, log: &GuestLog, reply_limit: usize) -> String {
    let cause = error.root_cause().to_string();
    if let Some(limit) = error.downcast_ref::<OverLimit>() {
        limit.to_string()
    } else if error.downcast_ref::<Trap>().is_some() {
        log.take_panic().unwrap_or(cause) + &stack::of(error)
    } else if cause.contains("fuel") {
        let limit = format_size(reply_limit as u64);
        format!("it returned more than {limit} from one call (a quarter of `limits.memory`)")
    } else {
        cause
    }
}
