//! The types that Debezium writes as numbers or bytes, and that only a message's schema explains.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use num_bigint::BigInt;
use serde::Deserialize;

/// PostgreSQL's `numeric` has no more digits than this on either side of its point.
const MOST_DIGITS: usize = 1000;

#[derive(Deserialize)]
pub struct Schema {
    name: Option<String>,
    field: Option<String>,
    #[serde(default)]
    fields: Vec<Schema>,
    parameters: Option<Parameters>,
}

#[derive(Deserialize)]
struct Parameters {
    scale: Option<String>,
}

#[derive(Deserialize)]
struct VariableScale {
    scale: i32,
    value: String,
}

impl Schema {
    pub fn field(&self, name: &str) -> Option<&Self> {
        self.fields.iter().find(|it| it.field.as_deref() == Some(name))
    }

    /// Rewrites a decimal as a number, and a time or a date as ISO 8601.
    pub fn to_plain<'a>(&self, json: &'a str) -> Result<Cow<'a, str>, String> {
        let name = self.name.as_deref().unwrap_or_default();
        let name = ["io.debezium.", "org.apache.kafka.connect."]
            .iter()
            .find_map(|it| name.strip_prefix(it));
        let time = |times: i64, divisor: i64| {
            let micros = json.parse::<i64>().ok()?.checked_mul(times)?.div_euclid(divisor);
            Some(format!("\"{}\"", gale_operator::time::format(micros)))
        };
        let plain = match name.filter(|_| json != "null").unwrap_or_default() {
            "time.Date" | "data.Date" => {
                time(86_400_000_000, 1).map(|it| it.replace("T00:00:00Z", ""))
            }
            "time.Timestamp" | "data.Timestamp" => time(1000, 1),
            "time.MicroTimestamp" => time(1, 1),
            "time.NanoTimestamp" => time(1, 1000),
            // Kafka Connect writes a number under `decimal.format=numeric`.
            "data.Decimal" if json.starts_with('"') => {
                let scale = self.parameters.as_ref().and_then(|it| it.scale.as_ref()?.parse().ok());
                serde_json::from_str::<String>(json)
                    .ok()
                    .zip(scale)
                    .and_then(|(units, scale)| decimal(&units, scale))
            }
            "data.VariableScaleDecimal" => serde_json::from_str(json)
                .ok()
                .and_then(|VariableScale { scale, value }| decimal(&value, scale)),
            _ => return Ok(json.into()),
        };
        plain.map(Cow::from).ok_or_else(|| {
            format!("{json:.80} does not fit its schema, {}", name.unwrap_or_default())
        })
    }
}

fn decimal(base64: &str, scale: i32) -> Option<String> {
    let units = BigInt::from_signed_bytes_be(
        &STANDARD.decode(base64).ok().filter(|it| it.len() <= MOST_DIGITS)?,
    );
    let Some(scale) = usize::try_from(scale).ok().filter(|it| (1..=MOST_DIGITS).contains(it))
    else {
        return Some(if scale == 0 {
            units.to_string()
        } else {
            format!("{units}e{}", -i64::from(scale))
        });
    };
    let digits = format!("{:01$}", units.magnitude(), scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    Some(format!("{}{whole}.{fraction}", if units < BigInt::ZERO { "-" } else { "" }))
}
