//! Between MessagePack and the JSON that interpreters ask for. docs/abi.md gives the escapes.

mod read;
mod write;

use crate::bindings::exports::gale::guest::operator::{Encoding, Payload};

impl Encoding {
    /// Encodes one message for the guest.
    pub fn message(self, packed: Vec<u8>) -> Result<Payload, String> {
        Ok(match self {
            Self::MessagePack => Payload::Bytes(packed),
            Self::Json => Payload::Text(write::one(&packed)?),
        })
    }

    /// Encodes a sequence of values for the guest.
    pub fn series(self, packed: &[u8]) -> Result<Payload, String> {
        Ok(match self {
            Self::MessagePack => Payload::Bytes(packed.to_vec()),
            Self::Json => Payload::Text(write::all(packed)?),
        })
    }

    pub fn unpack_message(self, bytes: Vec<u8>) -> Result<Vec<u8>, String> {
        match self {
            Self::MessagePack => Ok(bytes),
            Self::Json => read::one(&bytes),
        }
    }

    pub fn unpack_series(self, payload: Payload) -> Result<Vec<u8>, String> {
        match self {
            Self::MessagePack => Ok(payload.into_bytes()),
            Self::Json => read::all(&payload.into_bytes()),
        }
    }
}

impl Payload {
    pub fn into_bytes(self) -> Vec<u8> {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Text(text) => text.into_bytes(),
        }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use gale_tuple::{Decimal, Encode, MAX_DEPTH, Time, Value};

    use super::*;

    fn packed(value: &Value) -> Vec<u8> {
        let mut out = Vec::new();
        value.encode(&mut out);
        out
    }

    fn any_value(rng: &mut Rng, depth: u32) -> Value {
        let text = |rng: &mut Rng| {
            let pieces = ["$", "$int", "a", "\"", "\\", "\0", "🐳", "{\"$", "\u{2028}"];
            (0..rng.u8(..3)).map(|_| rng.choice(pieces).unwrap()).collect::<String>()
        };
        let len = rng.choice([0, 1, 2, 15, 16, 17]).unwrap();
        match rng.u8(..if depth == 0 { 9 } else { 11 }) {
            0 => Value::Null,
            1 => Value::Bool(rng.bool()),
            2 => Value::Int(rng.i64(..) >> rng.u8(..64)),
            3 => Value::Float(
                Some(f64::from_bits(rng.u64(..))).filter(|it| !it.is_nan()).unwrap_or(0.5),
            ),
            4 => Value::Float(rng.choice([1.0, -0.0, f64::NAN, f64::INFINITY, 1e21]).unwrap()),
            5 => Value::String(text(rng)),
            6 => Value::Bytes((0..len).map(|_| rng.u8(..)).collect()),
            7 => Value::Time(Time(rng.i64(..))),
            8 => Decimal::new(rng.i128(..) >> rng.u8(..128), rng.u8(..)).into(),
            9 => Value::List((0..len).map(|_| any_value(rng, depth - 1)).collect()),
            _ => Value::Map((0..len).map(|_| (text(rng), any_value(rng, depth - 1))).collect()),
        }
    }

    #[test]
    fn any_values_come_back_bit_for_bit() {
        let mut rng = Rng::with_seed(1);
        for _ in 0..3000 {
            let values: Vec<u8> =
                (0..rng.u8(..4)).flat_map(|_| packed(&any_value(&mut rng, 2))).collect();
            let json = write::all(&values).unwrap();
            assert_eq!(read::all(json.as_bytes()).unwrap(), values, "{json}");
        }
    }

    #[test]
    fn only_what_json_lacks_is_escaped() {
        let safe = (1 << 53) - 1;
        let values =
            [Value::Int(-safe), Value::Int(safe + 1), Value::Float(1.0), Value::Bytes(vec![0, 1])];
        let json = write::one(&packed(&Value::List(values.into()))).unwrap();
        assert_eq!(
            json,
            r#"[-9007199254740991,{"$int":"9007199254740992"},1.0,{"$bytes":"AAE="}]"#
        );
    }

    #[test]
    fn a_row_may_nest_as_deeply_as_in_message_pack_and_no_deeper() {
        let nested = |depth| {
            let wrap = |inner, _| Value::map([("$", inner)]);
            packed(&Value::List(vec![(0..depth).fold(Value::Time(Time(1)), wrap)]))
        };
        let deepest = nested(MAX_DEPTH);
        assert_eq!(read::all(write::all(&deepest).unwrap().as_bytes()).unwrap(), deepest);
        assert!(read::all(&b"[".repeat(100_000)).unwrap_err().contains("nest"));
    }

    #[test]
    fn what_is_no_value_is_refused() {
        let wrong = [
            r#"["\ud800"]"#,
            "[9223372036854775808]",
            r#"[{"$int":"1.5"}]"#,
            r#"[{"$decimal":"NaN"}]"#,
            r#"[{"$what":1}]"#,
            r#"[{"$time":"1","more":2}]"#,
            r#"[{"$map":[["a"]]}]"#,
            "[1] 2",
            "1",
        ];
        for json in wrong {
            assert!(read::all(json.as_bytes()).is_err(), "{json}");
        }
    }
}
