//! Checks every byte that a guest returns, before any of it counts.

use gale_operator::{Inputs, Output};
use gale_tuple::abi::{Action, Offspring, Outcome, Setup, Step, Stream};
use gale_tuple::{Field, Reader, RowError, check_row, convert_numbers};

use crate::instance::Reply;

/// The memory that the host needs for one action or one row, which may be far more than its
/// encoding.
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
    let mut to_convert = None;
    out.rows = reply.rows;
    let outcome = loop {
        let action = match Step::read(&mut actions).map_err(|error| error.to_string())? {
            Step::Action(action) => action,
            Step::Outcome(outcome) => break outcome,
        };
        let (rows, target) = match &action {
            Action::Emit(emit) => (emit.count as usize, Some((emit.stream, emit.task))),
            Action::Offspring(offspring) => (offspring.rows(), Some((offspring.stream, None))),
            _ => (0, None),
        };
        budget = budget
            .checked_sub(ACTION_BYTES + rows * ROW_BYTES)
            .ok_or("it has too many tuples and actions for one call")?;
        if let Some((stream, task)) = target {
            let found = streams.get(stream as usize);
            check_rows(
                rows,
                found.ok_or_else(|| format!("there is no stream {stream}"))?,
                task,
                &mut to_convert,
                out,
            )?;
        }
        out.actions.push(action);
    };
    if !actions.rest().is_empty() {
        return Err("bytes follow its outcome".into());
    }
    if out.rows.len() != checked_bytes(out) || to_convert.is_some_and(|it| it.read < it.rows.len())
    {
        return Err("it has rows that no action emits".into());
    }
    Ok(outcome)
}

/// Checks that each input that the guest forwards unchanged came with this call, and fits its
/// stream.
pub fn check_forwarded(
    out: &Output,
    inputs: Option<&Inputs<'_>>,
    setup: &Setup,
) -> Result<(), String> {
    for action in &out.actions {
        let Action::Offspring(offspring) = action else { continue };
        let fields = setup.streams.get(offspring.stream as usize).and_then(Stream::untyped_fields);
        let passed = |counts: &[u8]| counts.iter().filter(|&&it| it == Offspring::ITSELF).count();
        let index_of =
            |id: u64| id.saturating_sub(offspring.first.0).min(offspring.counts.len() as u64);
        let (mut id, mut fitting) = (inputs.map_or(0, |it| it.first.0), 0);
        for run in inputs.iter().flat_map(|inputs| inputs.runs) {
            let indexes = index_of(id) as usize..index_of(id + u64::from(run.count)) as usize;
            if setup
                .inputs
                .get(run.input as usize)
                .is_some_and(|it| Some(it.fields.len()) == fields)
            {
                fitting += passed(&offspring.counts[indexes]);
            }
            id += u64::from(run.count);
        }
        if fitting < passed(&offspring.counts) {
            return Err("it sends on an input that is not of this call, or may not fit".into());
        }
    }
    Ok(())
}

/// The reply's rows from the first one that did not fit its stream. Converting a number changes a
/// row's length, so these rows are taken out of the output and put back one at a time.
struct RowsToConvert {
    rows: Vec<u8>,
    read: usize,
}

impl RowsToConvert {
    /// Appends the next row with its numbers converted, checks the row, and returns its length.
    #[cold]
    fn convert_next(&mut self, fields: &[Field], out: &mut Vec<u8>) -> Result<usize, RowError> {
        let (start, mut rows) = (out.len(), Reader::new(&self.rows[self.read..]));
        convert_numbers(&mut rows, fields, out).map_err(RowError::NotARow)?;
        self.read = self.rows.len() - rows.rest().len();
        check_row(&out[start..], fields)
    }
}

#[inline]
fn check_rows(
    count: usize,
    stream: &Stream,
    task: Option<u32>,
    to_convert: &mut Option<RowsToConvert>,
    out: &mut Output,
) -> Result<(), String> {
    let on_stream = |cause: &dyn std::fmt::Display| format!("on stream `{}`: {cause}", stream.name);
    stream.check_target(task).map_err(|cause| on_stream(&cause))?;
    let mut end = checked_bytes(out);
    out.ends.reserve(count.min(out.rows.len() - end));
    for _ in 0..count {
        // Once rows have been moved, none is left after `end`, so this check fails at once.
        let length = check_row(&out.rows[end..], &stream.fields).or_else(|_| {
            let to_convert = to_convert
                .get_or_insert_with(|| RowsToConvert { rows: out.rows.split_off(end), read: 0 });
            to_convert.convert_next(&stream.fields, &mut out.rows)
        });
        end += length.map_err(|error| on_stream(&error.explain(&stream.fields)))?;
        out.ends.push(end.try_into().map_err(|_| "its rows take more than 4GiB")?);
    }
    Ok(())
}

fn checked_bytes(out: &Output) -> usize {
    out.ends.last().map_or(0, |&end| end as usize)
}

#[cfg(test)]
mod tests {
    use gale_tuple::abi::{Anchors, Emit, Input, InputId, Run};
    use gale_tuple::{Decimal, EncodeRow, Row, Type, Value};

    use super::*;

    fn streams() -> Vec<Stream> {
        vec![Stream::new("default", vec![Field::new("word", Type::String), Field::any("more")])]
    }

    fn valid() -> Reply {
        let mut reply = Reply { actions: Vec::new(), rows: Vec::new() };
        ("whale", vec![Some(1.5), None]).encode_row(&mut reply.rows);
        ("é", 70_000).encode_row(&mut reply.rows);
        ("sea", 1).encode_row(&mut reply.rows);
        let anchors = Anchors::Many([InputId(1), InputId(300)].into());
        Emit { stream: 0, count: 2, anchors, task: None }.write(&mut reply.actions);
        Offspring { stream: 0, first: InputId(0), counts: vec![0, 1] }.write(&mut reply.actions);
        Action::Fail(InputId(2), "no".into()).write(&mut reply.actions);
        Outcome::Done { taken: 3 }.write(&mut reply.actions);
        reply
    }

    #[test]
    fn a_valid_reply_is_taken_whole() {
        let mut out = Output::default();
        assert_eq!(read(valid(), &streams(), 1 << 20, &mut out), Ok(Outcome::Done { taken: 3 }));
        assert_eq!((out.ends.len(), out.actions.len()), (3, 3));
        assert_eq!(Row(out.row(1)).get::<&str>(0), Ok("é"));
    }

    #[test]
    fn floats_and_decimals_take_the_type_of_their_field() {
        let fields = vec![Field::new("price", Type::Decimal), Field::new("share", Type::Float)];
        let read_rows = |rows: &[[Value; 2]], count| {
            let mut reply = Reply { actions: Vec::new(), rows: Vec::new() };
            rows.iter().for_each(|row| row.encode_row(&mut reply.rows));
            Emit { stream: 0, count, anchors: Anchors::None, task: None }.write(&mut reply.actions);
            Outcome::Done { taken: 1 }.write(&mut reply.actions);
            let mut out = Output::default();
            read(reply, &[Stream::new("default", fields.clone())], 1 << 20, &mut out)?;
            let rows = out.rows_from(0, out.ends.len()).map(|row| Row(row).values().unwrap());
            Ok::<_, String>(Vec::from_iter(rows))
        };
        let decimal = |units, scale| Value::from(Decimal::new(units, scale));
        let fitting = [decimal(750, 2), 0.5.into()];
        let rows = [fitting.clone(), [0.1.into(), decimal(250, 3)], fitting.clone()];
        let expected = [fitting.clone(), [decimal(1, 1), 0.25.into()], fitting];
        assert_eq!(read_rows(&rows, 3).unwrap(), expected);
        assert!(read_rows(&rows, 2).unwrap_err().contains("rows that no action emits"));
        let error = read_rows(&[[f64::NAN.into(), 0.5.into()]], 1).unwrap_err();
        assert!(error.contains("field `price`: expected decimal, found float"), "{error}");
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
                Action::Offspring(offspring) => offspring.rows(),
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
    fn only_an_input_of_the_call_that_is_sure_to_fit_is_sent_on_as_it_is() {
        let fields = |count| vec![Field::any("a"); count];
        let inputs = [1, 2].map(|count| Input { fields: fields(count), ..Input::default() }).into();
        let streams = [vec![Stream::new("plain", fields(2))], streams()].concat();
        let setup = Setup { inputs, streams, ..Setup::default() };
        let runs = [Run { input: 0, count: 2 }, Run { input: 1, count: 2 }];
        let inputs = Inputs { first: InputId(10), ..Inputs::plain(&runs, &[]) };
        let is_taken = |stream, first, inputs| {
            let offspring = Offspring { stream, first: InputId(first), counts: vec![0, 255, 255] };
            let out =
                Output { actions: vec![Action::Offspring(offspring.into())], ..Output::default() };
            check_forwarded(&out, inputs, &setup).is_ok()
        };
        let firsts = [0, 9, 10, 11, 12, 14, i64::MAX as u64];
        assert!(firsts.into_iter().filter(|&first| is_taken(0, first, Some(&inputs))).eq([11]));
        assert!(!is_taken(1, 11, Some(&inputs)) && !is_taken(0, 11, None));
    }

    #[test]
    fn a_small_reply_cannot_cost_the_host_much_memory() {
        let mut reply = Reply { actions: Vec::new(), rows: Vec::new() };
        (0..1000).for_each(|_| Action::Ack(InputId(0)).write(&mut reply.actions));
        let error = read(reply, &streams(), 4000, &mut Output::default()).unwrap_err();
        assert!(error.contains("too many"), "{error}");
    }
}
