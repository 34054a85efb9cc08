use fastrand::Rng;
use gale_tuple::abi::{
    Action, Anchors, Emit, Event, InputId, Offspring, Outcome, Run, Setup, Step, Stream,
};
use gale_tuple::{
    DecodeError, Encode, EncodeRow, Field, MAX_DEPTH, Reader, Row, RowError, Time, Type, Value,
    check_row, write,
};

fn encoded(value: impl Encode) -> Vec<u8> {
    let mut bytes = Vec::new();
    value.encode(&mut bytes);
    bytes
}

/// Lengths gather at the edges between one form and the next.
fn length(rng: &mut Rng) -> usize {
    let edge =
        if rng.u8(..100) == 0 { 65_535 } else { rng.choice([0, 3, 7, 15, 31, 255]).unwrap() };
    edge + rng.usize(..3)
}

fn text(rng: &mut Rng) -> String {
    let is_ascii = rng.bool();
    (0..length(rng)).map(|_| if is_ascii { rng.alphabetic() } else { rng.char(..) }).collect()
}

fn value(rng: &mut Rng, depth: u32) -> Value {
    match rng.u8(..if depth == 0 { 8 } else { 10 }) {
        0 => Value::Null,
        1 => Value::Bool(rng.bool()),
        2 => Value::Int(rng.i64(..) >> rng.u8(..64)),
        3 => Value::Float(rng.f64() * 1e9),
        4 => Value::String(text(rng)),
        5 => Value::Bytes((0..length(rng)).map(|_| rng.u8(..)).collect()),
        6 => Value::Time(Time(rng.i64(..))),
        7 => Value::Decimal(format!("1.0{}", "7".repeat(length(rng).min(300))).parse().unwrap()),
        8 => Value::List((0..rng.u8(..18)).map(|_| value(rng, depth - 1)).collect()),
        _ => Value::map((0..rng.u8(..18)).map(|key| (key.to_string(), value(rng, depth - 1)))),
    }
}

fn row(rng: &mut Rng) -> (Vec<Value>, Vec<Field>, Vec<u8>) {
    let values: Vec<Value> = (0..rng.u8(1..20)).map(|_| value(rng, 1)).collect();
    let typed = |value: &Value| Field::new("f", value.type_of().unwrap_or_default());
    let (fields, bytes) = (values.iter().map(typed).collect(), encoded(&values));
    (values, fields, bytes)
}

#[test]
fn any_row_reads_back_as_written() {
    for seed in 0..400 {
        let (values, fields, bytes) = row(&mut Rng::with_seed(seed));
        let followed = [&bytes[..], &[0xff; 20]].concat();
        assert_eq!(check_row(&followed, &fields), Ok(bytes.len()), "seed {seed}");
        assert_eq!(Reader::new(&followed).skip(), Ok(&bytes[..]), "seed {seed}");
        for (index, value) in values.iter().enumerate() {
            assert_eq!(Row(&bytes).get(index).as_ref(), Ok(value), "seed {seed}");
        }
    }
}

#[test]
fn a_damaged_row_that_passes_the_check_can_still_be_read_in_full() {
    let mut passed = 0;
    for seed in 0..20_000 {
        let mut rng = Rng::with_seed(seed);
        let values = (
            "whale",
            "a much longer café",
            vec![-1, 70_000],
            Time(5),
            Value::map([("k", 1.5.into())]),
        );
        let mut bytes = Vec::new();
        values.encode_row(&mut bytes);
        for _ in 0..rng.u8(1..3) {
            let at = rng.usize(..bytes.len());
            bytes[at] = rng.u8(..);
        }
        let checked = check_row(&bytes, &vec![Field::any("f"); 5]);
        let read = Row(&bytes).values().map(|values| values.len());
        assert_eq!(checked.is_ok(), read == Ok(5), "seed {seed}");
        passed += usize::from(checked.is_ok());
    }
    assert!((1000..19_000).contains(&passed), "{passed}");
}

#[test]
fn the_bytes_are_message_pack() {
    let cases: [(Value, &[u8]); 8] = [
        ((-32).into(), &[0xe0]),
        ((-33).into(), &[0xd0, 0xdf]),
        (256.into(), &[0xcd, 1, 0]),
        (i64::MIN.into(), &[0xd3, 0x80, 0, 0, 0, 0, 0, 0, 0]),
        (1.5.into(), &[0xcb, 0x3f, 0xf8, 0, 0, 0, 0, 0, 0]),
        (Value::Bytes(vec![9]), &[0xc4, 1, 9]),
        (Time(2).into(), &[0xd7, 1, 0, 0, 0, 0, 0, 0, 0, 2]),
        (Value::map([("a", vec![Value::Null].into())]), &[0x81, 0xa1, b'a', 0x91, 0xc0]),
    ];
    for (value, bytes) in cases {
        assert_eq!(encoded(&value), bytes, "{value:?}");
    }
}

#[test]
fn raw_appends_exactly_its_bytes() {
    let source: Vec<u8> = (1..=40).collect();
    for (before, len) in (0..20).flat_map(|before| (0..=40).map(move |len| (before, len))) {
        let mut out = vec![0; before];
        write::raw(&mut out, &source[..len]);
        assert_eq!(out, [&vec![0; before], &source[..len]].concat());
    }
}

#[test]
fn a_row_that_does_not_fit_its_fields_says_which_and_why() {
    let fields = [Field::new("value", Type::Float)];
    let check = |values: Vec<Value>| check_row(&encoded(values), &fields);
    assert!(check(vec![1.into()]).is_ok() && check(vec![Value::Null]).is_ok());
    let explained = |values| check(values).unwrap_err().explain(&fields).to_string();
    assert_eq!(explained(vec!["1".into()]), "field `value`: expected float, found string");
    assert_eq!(explained(vec![]), "0 values, but the stream's fields are [value]");

    let nested = |depth| [vec![0x91; depth + 1], vec![0xc0]].concat();
    assert!(check_row(&nested(MAX_DEPTH), &[Field::any("f")]).is_ok());
    let too_deep = Err(RowError::Field(0, DecodeError::TooDeep));
    assert_eq!(check_row(&nested(MAX_DEPTH + 1), &[Field::any("f")]), too_deep);
    assert_eq!(check_row(&nested(1_000_000), &[Field::any("f")]), too_deep);
}

#[test]
fn every_message_reads_back_and_may_grow_at_its_end() {
    let streams = vec![Stream::new("default", vec![Field::new("at", Type::Time)])];
    let events = [
        Event::Open(Box::new(Setup { task: 1, tasks: 2, streams, ..Setup::default() })),
        Event::Process { first: InputId(1 << 40), runs: vec![Run { input: 1, count: 300 }] },
        Event::Tick,
        Event::Flush,
        Event::Finish,
        Event::Next { max: 7 },
        Event::Settled { acked: vec![-1], failed: vec![i64::MAX] },
    ];
    let grown = |mut bytes: Vec<u8>| {
        bytes[0] += 1;
        [bytes, encoded("from a later release")].concat()
    };
    for event in events {
        let mut bytes = Vec::new();
        event.write(&mut bytes);
        assert_eq!(Event::read(&grown(bytes)), Ok(event));
    }
    let emit = |anchors| Action::Emit(Emit { stream: 1, count: 2, anchors, task: Some(3) });
    let anchors = [Anchors::None, Anchors::One(InputId(9)), Anchors::Tagged(-5)];
    let steps = anchors.map(emit).into_iter().chain([
        emit(Anchors::Many([InputId(1), InputId(2)].into())),
        Action::Offspring(
            Offspring { stream: 1, first: InputId(7), counts: vec![2, 0, 255] }.into(),
        ),
        Action::Hold(InputId(1)),
        Action::Reject(InputId(1), "no".into()),
    ]);
    let outcomes = [Outcome::Retry { taken: 2, error: "down".into() }, Outcome::Idle(None)];
    for step in steps.map(Step::Action).chain(outcomes.map(Step::Outcome)) {
        let mut bytes = Vec::new();
        match &step {
            Step::Action(action) => action.write(&mut bytes),
            Step::Outcome(outcome) => outcome.write(&mut bytes),
        }
        let bytes = grown(bytes);
        let mut reader = Reader::new(&bytes);
        assert_eq!((Step::read(&mut reader), reader.rest()), (Ok(step), &[][..]));
    }
}
