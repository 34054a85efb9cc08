//! Checks every byte that a guest returns, before any of it counts.

use gale_operator::Output;
use gale_tuple::abi::{Action, Emit, Outcome, Step, Stream};
use gale_tuple::{Reader, check_row};

use crate::instance::Reply;

/// What the host needs to keep one action or one row, which may be far more than its encoding.
const ACTION_BYTES: usize = size_of::<Action>();
const ROW_BYTES: usize = size_of::<u32>();

/// Fills `out` from the reply. After an error `out` must be dropped.
pub fn read(
    reply: Reply,
    streams: &[Stream],
    limit: usize,
    out: &mut Output,
) -> Result<Outcome, String> {
    let (mut actions, mut budget) = (Reader::new(&reply.actions), 2 * limit);
    out.rows = reply.rows;
    let outcome = loop {
        let action = match Step::read(&mut actions).map_err(|error| error.to_string())? {
            Step::Action(action) => action,
            Step::Outcome(outcome) => break outcome,
        };
        let rows = if let Action::Emit(emit) = &action { emit.count as usize } else { 0 };
        budget = budget
            .checked_sub(ACTION_BYTES + rows * ROW_BYTES)
            .ok_or("it has too many tuples and actions for one call")?;
        if let Action::Emit(emit) = &action {
            check_emit(emit, streams, out)?;
        }
        out.actions.push(action);
    };
    if !actions.rest().is_empty() {
        return Err("bytes follow its outcome".into());
    }
    if out.rows.len() != checked_bytes(out) {
        return Err("it has rows that no action emits".into());
    }
    Ok(outcome)
}

#[inline]
fn check_emit(emit: &Emit, streams: &[Stream], out: &mut Output) -> Result<(), String> {
    let stream = streams
        .get(emit.stream as usize)
        .ok_or_else(|| format!("there is no stream {}", emit.stream))?;
    let on_stream = |cause: &dyn std::fmt::Display| format!("on stream `{}`: {cause}", stream.name);
    stream.check_target(emit.task).map_err(|cause| on_stream(&cause))?;
    let mut end = checked_bytes(out);
    for _ in 0..emit.count {
        end += check_row(&out.rows[end..], &stream.fields)
            .map_err(|error| on_stream(&error.explain(&stream.fields)))?;
        out.ends.push(end as u32);
    }
    Ok(())
}

fn checked_bytes(out: &Output) -> usize {
    out.ends.last().map_or(0, |&end| end as usize)
}

#[cfg(test)]
mod tests {
    use gale_tuple::abi::{Anchors, InputId};
    use gale_tuple::{EncodeRow, Field, Row, Type};

    use super::*;

    fn streams() -> Vec<Stream> {
        vec![Stream::new("default", vec![Field::new("word", Type::String), Field::any("more")])]
    }

    fn valid() -> Reply {
        let mut reply = Reply { actions: Vec::new(), rows: Vec::new() };
        ("whale", vec![Some(1.5), None]).encode_row(&mut reply.rows);
        ("é", 70_000).encode_row(&mut reply.rows);
        let anchors = Anchors::Many([InputId(1), InputId(300)].into());
        Emit { stream: 0, count: 2, anchors, task: None }.write(&mut reply.actions);
        Action::Fail(InputId(2), "no".into()).write(&mut reply.actions);
        Outcome::Done { taken: 3 }.write(&mut reply.actions);
        reply
    }

    #[test]
    fn a_valid_reply_is_taken_whole() {
        let mut out = Output::default();
        assert_eq!(read(valid(), &streams(), 1 << 20, &mut out), Ok(Outcome::Done { taken: 3 }));
        assert_eq!((out.ends.len(), out.actions.len()), (2, 2));
        assert_eq!(Row(out.row(1)).get::<&str>(0), Ok("é"));
    }

    #[test]
    fn a_damaged_reply_is_refused_or_still_sound() {
        let (mut rng, mut refused) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..50_000 {
            let (mut reply, mut out) = (valid(), Output::default());
            let bytes = if rng.bool() { &mut reply.rows } else { &mut reply.actions };
            let at = rng.usize(..bytes.len());
            match rng.u8(..3) {
                0 => bytes[at] = rng.u8(..),
                1 => bytes.insert(at, rng.u8(..)),
                _ => bytes.truncate(at),
            }
            if read(reply, &streams(), 1 << 20, &mut out).is_err() {
                refused += 1;
                continue;
            }
            let emits = out.actions.iter().map(|action| match action {
                Action::Emit(emit) => emit.count as usize,
                _ => 0,
            });
            assert_eq!(emits.sum::<usize>(), out.ends.len());
            for row in out.rows_from(0, out.ends.len()) {
                assert_eq!(Row(row).values().unwrap().len(), 2);
                Row(row).get::<Option<&str>>(0).unwrap();
            }
        }
        assert!(refused > 35_000, "only {refused} were refused");
    }

    #[test]
    fn a_small_reply_cannot_cost_the_host_much_memory() {
        let mut reply = Reply { actions: Vec::new(), rows: Vec::new() };
        (0..1000).for_each(|_| Action::Ack(InputId(0)).write(&mut reply.actions));
        let error = read(reply, &streams(), 4000, &mut Output::default()).unwrap_err();
        assert!(error.contains("too many"), "{error}");
    }
}
