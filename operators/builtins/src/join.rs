//! The `join` bolt. Ledgers 1 and 2 have the left and the right tuples that a partner may yet come for.

use gale_expr::{Condition, Frame, Projection, Record, Rows, Scope};
use gale_operator::{Bolt, Fault, Opening, Options, Output, Problem, Stamp};
use gale_state::State;
use gale_tuple::{DecodeError, Field, Reader, Row, Value, write};

use crate::emit::{dead_letter_at, emit_at, just_before};
use crate::inputs::{copy_field, names, spelt};
use crate::plan::{Given, Keeps, Plan};
use crate::time::TimeDomain;
use crate::time::duration::{micros_from_zero, seconds};
use crate::timed::{Arrival, Event, Kept, Ledger, Logic, Name, Timing};

const SIDES: [&str; 2] = ["left", "right"];

/// For each side, whether its tuples are emitted even with no partner.
const TYPES: [(&str, [bool; 2]); 5] = [
    ("inner", [false, false]),
    ("left", [true, false]),
    ("right", [false, true]),
    ("full", [true, true]),
    ("outer", [true, true]),
];

pub struct Join {
    /// For each side, how much later than its tuple a partner may be.
    reach: [i64; 2],
    is_outer: [bool; 2],
    pairing: Pairing,
    timing: Timing,
    shape: String,
    waiting: [Ledger<Waiting>; 2],
}

/// Makes a row of a left and a right tuple.
struct Pairing {
    fields: Vec<Field>,
    /// Where each side has each of those.
    places: Vec<[Option<usize>; 2]>,
    condition: Option<Condition>,
    projection: Projection,
}

struct Waiting {
    event: Event,
    has_partner: bool,
}

impl Kept for Waiting {
    fn save(&self, out: &mut Vec<u8>) {
        self.event.save(out);
        write::bool(out, self.has_partner);
    }

    fn load(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self { event: Event::load(reader)?, has_partner: reader.read()? })
    }

    fn bytes(&self) -> usize {
        self.event.bytes()
    }
}

impl Plan for Join {
    const NAME: &'static str = "join";
    const TELLS_INPUTS_APART: bool = true;

    fn read(options: &mut Options<'_>, given: &Given<'_>) -> Option<Self> {
        let [within, before, after] = ["within", "before", "after"]
            .map(|name| options.typed(name, "a time such as `10m` or `0s`", micros_from_zero));
        if !["within", "before", "after"].iter().any(|name| options.has(name)) {
            let help =
                "add `within: 10m` under `with`, or `after: 10m` if the right tuple comes later";
            options.add(Problem::at(&["with"], "`join` needs an interval of time", help));
        }
        let reach = [after, before].map(|reach| reach.or(within).unwrap_or(0));
        let is_outer = options.choice("type", &TYPES).unwrap_or_default();
        let timing = Timing::read(options, TimeDomain::Event, given);
        if given.inputs.len() != 2 || given.keys.iter().any(Vec::is_empty) {
            let help = "list the left and the right, each with `grouping: fields` and `by`";
            options.add(Problem::at(&["inputs"], "`join` needs two inputs with keys", help));
            ["where", "fields", "add"].iter().for_each(|name| _ = options.typed(name, "", Some));
            return None;
        }
        let [left, right] = [0, 1].map(|side| spelt(&given.inputs[side].fields));
        let shape = format!(
            "join before {}, after {}, {left} with {right}",
            seconds(reach[1]),
            seconds(reach[0])
        );
        let (pairing, waiting) = (Pairing::read(options, given)?, [1, 2].map(Ledger::new));
        Some(Self { reach, is_outer, pairing, timing, shape, waiting })
    }

    fn emits(&self) -> &[Field] {
        &self.pairing.projection.fields
    }

    fn keeps(&self) -> Option<Keeps> {
        Some(self.timing.keeps(self.shape.clone(), ""))
    }

    fn open(self, opening: &Opening) -> Result<Box<dyn Bolt>, Fault> {
        self.timing.clone().open(self, opening)
    }
}

impl Pairing {
    fn read(options: &mut Options<'_>, given: &Given<'_>) -> Option<Self> {
        let Given { inputs, keys, .. } = given;
        let mut fields = given.key_fields();
        let mut places: Vec<_> =
            (0..fields.len()).map(|at| [0, 1].map(|side| keys[side].get(at).copied())).collect();
        let rest = |side: usize| {
            inputs[side].fields.iter().enumerate().filter(move |(at, _)| !keys[side].contains(at))
        };
        for (side, (at, field)) in (0..2).flat_map(|side| rest(side).map(move |it| (side, it))) {
            let mut field = field.clone();
            let mut is_taken = rest(1 - side).any(|(_, other)| other.name == field.name);
            while std::mem::take(&mut is_taken) || names(&fields).any(|name| name == field.name) {
                field.name = format!("{}_{}", SIDES[side], field.name);
            }
            fields.push(field);
            places.push([0, 1].map(|other| (other == side).then_some(at)));
        }
        let records = [0, 1].map(|side| Record {
            name: SIDES[side].into(),
            fields: inputs[side].fields[..].into(),
            is_list: false,
        });
        let scope = Scope { fields: &fields, records: &records };
        let condition = Condition::read(options, scope);
        let projection = Projection::read(options, scope, &[], given.emits)?;
        Some(Self { fields, places, condition, projection })
    }

    /// Emits the pair unless `where` rules it out, and says so. A pair that fails is a dead letter.
    fn emit(
        &self,
        pair: [Option<&[u8]>; 2],
        stamp: Stamp,
        row: &mut Vec<u8>,
        out: &mut Output,
    ) -> bool {
        row.clear();
        write::list(row, self.places.len());
        for places in &self.places {
            let side = usize::from(pair[0].is_none() || places[0].is_none());
            copy_field(pair[side].unwrap_or_default(), places[side], row);
        }
        let records = |side: usize| Rows::from_iter(pair[side]);
        let mut frame = Frame::with(row, &records);
        let condition = self.condition.as_ref().filter(|_| pair.iter().all(Option::is_some));
        let written = match condition.map_or(Ok(true), |it| it.holds(&mut frame)) {
            Ok(false) => return false,
            fits => fits.and_then(|_| self.projection.write(&mut frame, &mut out.rows)),
        };
        match written {
            Ok(()) => emit_at(stamp, 0, out),
            Err(error) => dead_letter_at(row, &self.fields, stamp.time, error, out),
        }
        true
    }
}

fn paired<'a>(side: usize, own: &'a [u8], other: Option<&'a [u8]>) -> [Option<&'a [u8]>; 2] {
    if side == 0 { [Some(own), other] } else { [other, Some(own)] }
}

impl Logic for Join {
    fn take(&mut self, Arrival { input, row, key, stamp, .. }: Arrival<'_>, out: &mut Output) {
        let (side, other) = if input == 0 { (0, 1) } else { (1, 0) };
        // As in SQL, null is equal to nothing.
        let is_null =
            key.contains(&0xc0) && Row(&key).values().is_ok_and(|it| it.contains(&Value::Null));
        let times = stamp.time - self.reach[other]..=stamp.time + self.reach[side];
        let (mut has_partner, mut met, mut scratch) = (false, Vec::<Name>::new(), Vec::new());
        for (name, found) in self.waiting[other].between(&key, times).take_while(|_| !is_null) {
            let pair = paired(side, row, Some(&found.event.row));
            if self.pairing.emit(pair, stamp.max(found.event.stamp), &mut scratch, out) {
                has_partner = true;
                met.extend((!found.has_partner).then(|| name.clone()));
            }
        }
        for name in met {
            if let Some((due, found)) = self.waiting[other].take(&name) {
                self.waiting[other].put(name, due, Waiting { has_partner: true, ..found });
            }
        }
        let waiting = Waiting { event: Event { stamp, row: row.into() }, has_partner };
        self.waiting[side].push(&key, stamp.time, stamp.time + self.reach[side] + 1, waiting);
    }

    fn horizon(&self) -> i64 {
        self.reach[0].max(self.reach[1]) + 1
    }

    fn next_due(&self) -> Option<i64> {
        self.waiting.iter().filter_map(Ledger::next_due).min()
    }

    fn close_next(&mut self, out: &mut Output) {
        let side = usize::from(self.waiting[0].next_due() != self.next_due());
        if let Some((_, due, Waiting { event, has_partner: false })) =
            self.waiting[side].take_next()
            && self.is_outer[side]
        {
            let stamp = just_before(due, event.stamp.sequence);
            self.pairing.emit(paired(side, &event.row, None), stamp, &mut Vec::new(), out);
        }
    }

    fn closes_at_the_end(&self) -> bool {
        self.is_outer.contains(&true)
    }

    fn bytes(&self) -> usize {
        self.waiting.iter().map(Ledger::bytes).sum()
    }

    fn save(&mut self, state: &mut State) {
        self.waiting.iter_mut().for_each(|ledger| ledger.save(state));
    }

    fn load(&mut self, state: &State) -> Result<(), DecodeError> {
        self.waiting.iter_mut().try_for_each(|ledger| ledger.load(state))
    }
}
