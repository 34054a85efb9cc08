//! The table of operators and functions, with their types. Each of them returns null for a null
//! argument.

use std::cmp::Ordering;

use gale_operator::time;
use gale_operator::units::{format_time, parse_duration, parse_timezone};
use gale_tuple::Rounding::{Ceiling, Floor, HalfUp};
use gale_tuple::decimal::Fixed;
use gale_tuple::{DecimalError, MAX_ROW_BYTES, Type};
use jiff::SignedDuration;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::numbers::{self, combine, fixed};
use super::times;
use super::value::Val::{Bool, Bytes, Decimal, Duration, Float, Int, List, Map, Null, Str, Time};
use super::value::{ExprType, Val};

#[derive(Debug)]
pub struct Function {
    pub name: &'static str,
    /// The overloads, such as `string,int>string`, with spaces between them. The target of a method
    /// comes first.
    signatures: &'static str,
    pub call: for<'a> fn(&[Val<'a>]) -> Result<Val<'a>, CallError>,
}

/// Why a function has no result.
pub enum CallError {
    Types,
    Value(String),
    Decimal(DecimalError),
}

impl Function {
    /// The type of the result, or `None` if no overload takes these arguments.
    pub fn result_type(&self, arguments: &[ExprType]) -> Option<ExprType> {
        let mut results = self.forms().filter_map(|(takes, result_type)| {
            let takes: Vec<&str> = takes.split(',').collect();
            let fits = |(found, wanted): (&ExprType, &&str)| match *wanted {
                "number" => found.is_unknown() || found.is_number(),
                // An untyped field changes no result's type by possibly being a decimal.
                "decimal" => *found == ExprType::DECIMAL,
                _ => found.is_unknown() || *wanted == "any" || *wanted == found.name(),
            };
            let is_it = takes.len() == arguments.len() && arguments.iter().zip(&takes).all(fits);
            is_it.then(|| Type::from_name(result_type).map_or(ExprType::Duration, ExprType::Of))
        });
        let first = results.next()?;
        // With all types known, the first overload that fits is the one that runs.
        let is_sure = !arguments.iter().any(|it| it.is_unknown())
            || (first == ExprType::DECIMAL && arguments.contains(&first))
            || results.all(|it| it == first);
        Some(if is_sure { first } else { ExprType::ANY })
    }

    /// Lists the argument types of every overload, for an error message.
    pub fn takes(&self) -> String {
        let all = self.forms().map(|(takes, _)| format!("({})", takes.replace(',', ", ")));
        all.collect::<Vec<_>>().join(" or ")
    }

    fn forms(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.signatures.split_whitespace().filter_map(|form| form.split_once('>'))
    }
}

macro_rules! functions {
    ($($name:literal $signatures:literal { $($arguments:pat => $result:expr),+ $(,)? })+) => {
        &[$(Function {
            name: $name,
            signatures: $signatures,
            call: |arguments| match arguments {
                $($arguments => Ok($result),)+
                _ => Err(CallError::Types),
            },
        }),+]
    };
}

pub const FUNCTIONS: &[Function] = functions! {
    "_+_" "int,int>int decimal,number>decimal number,decimal>decimal number,number>float \
           string,string>string bytes,bytes>bytes list,list>list \
           time,duration>time duration,time>time duration,duration>duration" {
        [Int(a), Int(b)] => Int(no_overflow(a.checked_add(*b))?),
        [Str(a), Str(b)] => Val::text([&**a, b].concat()),
        [Bytes(a), Bytes(b)] => Bytes([&**a, b].concat().into()),
        [List(a), List(b)] => List(a.iter().chain(b.iter()).cloned().collect()),
        [Time(a), Duration(b)] | [Duration(a), Time(b)] => Time(no_overflow(a.checked_add(*b))?),
        [Duration(a), Duration(b)] => Duration(no_overflow(a.checked_add(*b))?),
        [a, b] => combine(a, b, |a, b| a + b, Fixed::checked_add)?,
    }
    "_-_" "int,int>int decimal,number>decimal number,decimal>decimal number,number>float \
           time,time>duration time,duration>time duration,duration>duration" {
        [Int(a), Int(b)] => Int(no_overflow(a.checked_sub(*b))?),
        [Time(a), Time(b)] | [Duration(a), Duration(b)] => Duration(no_overflow(a.checked_sub(*b))?),
        [Time(a), Duration(b)] => Time(no_overflow(a.checked_sub(*b))?),
        [a, b] => combine(a, b, |a, b| a - b, Fixed::checked_sub)?,
    }
    "_*_" "int,int>int decimal,number>decimal number,decimal>decimal number,number>float" {
        [Int(a), Int(b)] => Int(no_overflow(a.checked_mul(*b))?),
        [a, b] => combine(a, b, |a, b| a * b, Fixed::checked_mul)?,
    }
    "_/_" "int,int>int decimal,number>decimal number,decimal>decimal number,number>float" {
        [Int(a), Int(b)] => Int(no_overflow(a.checked_div(divisor(*b)?))?),
        [a, b] => combine(a, b, |a, b| a / b, Fixed::checked_div)?,
    }
    "_%_" "int,int>int decimal,number>decimal number,decimal>decimal" {
        [Int(a), Int(b)] => Int(no_overflow(a.checked_rem(divisor(*b)?))?),
        [a @ Decimal(_), b] | [a, b @ Decimal(_)] => numbers::remainder(a, b)?,
    }
    "-_" "int>int float>float decimal>decimal duration>duration" {
        [Int(a)] => Int(no_overflow(a.checked_neg())?),
        [Float(a)] => Float(-a),
        [Decimal(a)] => numbers::negate(a)?,
        [Duration(a)] => Duration(no_overflow(a.checked_neg())?),
    }
    "_[_]" "list,int>any map,string>any" {
        [List(items), Int(at)] => {
            let item = usize::try_from(*at).ok().and_then(|at| items.get(at));
            item.ok_or_else(|| value_error(format!("a list of {} has no item {at}", items.len())))?.clone()
        },
        [map @ Map(_), Str(key)] => {
            map.entry(key).ok_or_else(|| value_error(format!("the map has no key {key:.80?}")))?.clone()
        },
    }
    "size" "string>int bytes>int list>int map>int" {
        [Str(text)] => Int(text.chars().count() as i64),
        [Bytes(bytes)] => Int(bytes.len() as i64),
        [List(items)] => Int(items.len() as i64),
        [Map(entries)] => Int(entries.len() as i64),
    }
    "dyn" "any>any" { [value] => value.clone() }
    "int" "number>int string>int time>int" {
        [Int(int)] => Int(*int),
        [Float(float)] => Int(no_overflow((float.abs() < i64::MAX as f64).then_some(*float as i64))?),
        [Decimal(text)] => Int(no_overflow(numbers::truncate(text))?),
        [Str(text)] => Int(parsed(text, "an int", |text| text.parse().ok())?),
        [Time(micros)] => Int(micros.div_euclid(1_000_000)),
    }
    "double" "number>float string>float" {
        [Str(text)] => Float(parsed(text, "a number", |text| text.parse().ok())?),
        [number] => Float(float(number)?),
    }
    "decimal" "number>decimal string>decimal" {
        [Str(text)] => numbers::parse(text)?,
        [number] => Val::decimal(fixed(number)?),
    }
    "bool" "bool>bool string>bool" {
        [Bool(value)] => Bool(*value),
        [Str(text)] => Bool(parsed(text, "a bool", |text| match text {
            "1" | "t" | "true" | "TRUE" | "True" => Some(true),
            "0" | "f" | "false" | "FALSE" | "False" => Some(false),
            _ => None,
        })?),
    }
    "string" "string>string number>string bool>string bytes>string time>string duration>string" {
        [text @ Str(_)] => text.clone(),
        [Int(int)] => Val::text(int.to_string()),
        [Float(float)] => Val::text(float.to_string()),
        [Decimal(text)] => Str(text.clone()),
        [Bool(value)] => Val::text(value.to_string()),
        [Bytes(bytes)] => Val::text(str::from_utf8(bytes).map_err(|_| value_error("it is not UTF-8"))?),
        [Time(micros)] => Val::text(format_time(*micros)),
        [Duration(micros)] => {
            Val::text(format!("{}s", SignedDuration::from_micros(*micros).as_secs_f64()))
        },
    }
    "bytes" "string>bytes bytes>bytes" {
        [Str(text)] => Bytes(text.as_bytes().to_vec().into()),
        [bytes @ Bytes(_)] => bytes.clone(),
    }
    "timestamp" "string>time int>time time>time" {
        [Str(text)] => Time(parsed(text, "a time such as 2024-05-01T12:00:00Z", time::parse)?),
        [Int(seconds)] => Time(no_overflow(seconds.checked_mul(1_000_000))?),
        [Time(micros)] => Time(*micros),
    }
    "duration" "string>duration duration>duration" {
        [Str(text)] => Duration(parsed(text, "a duration such as 90s or 1h30m", signed_micros)?),
        [Duration(micros)] => Duration(*micros),
    }
    "contains" "string,string>bool" { [Str(text), Str(part)] => Bool(text.contains(&**part)) }
    "startsWith" "string,string>bool" { [Str(text), Str(part)] => Bool(text.starts_with(&**part)) }
    "endsWith" "string,string>bool" { [Str(text), Str(part)] => Bool(text.ends_with(&**part)) }
    "lowerAscii" "string>string" { [Str(text)] => Val::text(text.to_ascii_lowercase()) }
    "upperAscii" "string>string" { [Str(text)] => Val::text(text.to_ascii_uppercase()) }
    "lower" "string>string" { [Str(text)] => Val::text(text.to_lowercase()) }
    "upper" "string>string" { [Str(text)] => Val::text(text.to_uppercase()) }
    "trim" "string>string" { [Str(text)] => Val::text(text.trim()) }
    "indexOf" "string,string>int" {
        [Str(text), Str(part)] => {
            Int(text.find(&**part).map_or(-1, |at| text[..at].chars().count() as i64))
        },
    }
    "substring" "string,int>string string,int,int>string" {
        [Str(text), Int(from)] => substring(text, *from, None)?,
        [Str(text), Int(from), Int(to)] => substring(text, *from, Some(*to))?,
    }
    "replace" "string,string,string>string" {
        [Str(text), Str(old), Str(new)] => {
            check_row_size(text.matches(&**old).count().saturating_mul(new.len()))?;
            Val::text(text.replace(&**old, new))
        },
    }
    "split" "string,string>list" {
        [Str(text), Str(between)] => List(match between.is_empty() {
            true => text.chars().map(Val::text).collect(),
            false => text.split(&**between).map(Val::text).collect(),
        }),
    }
    "join" "list>string list,string>string" {
        [List(items)] => join(items, "")?,
        [List(items), Str(between)] => join(items, between)?,
    }
    "sum" "list>any" { [List(items)] => non_null(items).try_fold(Int(0), add)? }
    "min" "list>any" { [List(items)] => extreme(items, Ordering::Less)? }
    "max" "list>any" { [List(items)] => extreme(items, Ordering::Greater)? }
    "math.least" "int,int>int decimal,number>decimal number,decimal>decimal number,number>float" {
        both @ [_, _] => extreme(both, Ordering::Less)?,
    }
    "math.greatest" "int,int>int decimal,number>decimal number,decimal>decimal number,number>float" {
        both @ [_, _] => extreme(both, Ordering::Greater)?,
    }
    "math.abs" "int>int float>float decimal>decimal" {
        [Int(int)] => Int(no_overflow(int.checked_abs())?),
        [Float(float)] => Float(float.abs()),
        [Decimal(text)] => Decimal(text.trim_start_matches('-').to_owned().into()),
    }
    "math.ceil" "decimal>decimal number>float" {
        [number @ Decimal(_)] => numbers::round(number, 0, Ceiling)?,
        [number] => Float(float(number)?.ceil()),
    }
    "math.floor" "decimal>decimal number>float" {
        [number @ Decimal(_)] => numbers::round(number, 0, Floor)?,
        [number] => Float(float(number)?.floor()),
    }
    "math.round" "decimal>decimal number>float decimal,int>decimal decimal,int,string>decimal \
                  int,int>int int,int,string>int float,int>float float,int,string>float" {
        [number @ (Int(_) | Float(_))] => Float(float(number)?.round()),
        arguments @ [_, ..] => round(arguments)?,
    }
    "round" "decimal>decimal decimal,int>decimal decimal,int,string>decimal \
             int>int int,int>int int,int,string>int float>float float,int>float float,int,string>float" {
        arguments @ [_, ..] => round(arguments)?,
    }
    "ceil" "decimal>decimal decimal,int>decimal int>int int,int>int float>float float,int>float" {
        [number] => numbers::round(number, 0, Ceiling)?,
        [number, Int(places)] => numbers::round(number, *places, Ceiling)?,
    }
    "floor" "decimal>decimal decimal,int>decimal int>int int,int>int float>float float,int>float" {
        [number] => numbers::round(number, 0, Floor)?,
        [number, Int(places)] => numbers::round(number, *places, Floor)?,
    }
    "math.sqrt" "number>float" { [number] => Float(float(number)?.sqrt()) }
    "math.isNaN" "number>bool" { [number] => Bool(float(number)?.is_nan()) }
    "format" "time,string>string time,string,string>string" {
        [Time(at), Str(pattern), zone @ ..] => Val::text(times::format(*at, pattern, time_zone(zone)?)?),
    }
    "truncate" "time,string>time time,string,string>time" {
        [Time(at), Str(unit), zone @ ..] => Time(times::truncate(*at, unit, time_zone(zone)?)?),
    }
    "getFullYear" "time>int time,string>int" { [Time(at), zone @ ..] => Int(civil(*at, zone)?.0.into()) }
    "getMonth" "time>int time,string>int" { [Time(at), zone @ ..] => part(*at, zone, |it| it.month() - 1)? }
    "getDate" "time>int time,string>int" { [Time(at), zone @ ..] => part(*at, zone, |it| it.day())? }
    "getDayOfMonth" "time>int time,string>int" {
        [Time(at), zone @ ..] => part(*at, zone, |it| it.day() - 1)?,
    }
    "getDayOfYear" "time>int time,string>int" {
        [Time(at), zone @ ..] => part(*at, zone, |it| it.day_of_year() - 1)?,
    }
    "getDayOfWeek" "time>int time,string>int" {
        [Time(at), zone @ ..] => part(*at, zone, |it| it.weekday().to_sunday_zero_offset())?,
    }
    "getHours" "time>int time,string>int duration>int" {
        [Time(at), zone @ ..] => part(*at, zone, |it| it.hour())?,
        [Duration(micros)] => Int(micros / 3_600_000_000),
    }
    "getMinutes" "time>int time,string>int duration>int" {
        [Time(at), zone @ ..] => part(*at, zone, |it| it.minute())?,
        [Duration(micros)] => Int(micros / 60_000_000),
    }
    "getSeconds" "time>int time,string>int duration>int" {
        [Time(at), zone @ ..] => part(*at, zone, |it| it.second())?,
        [Duration(micros)] => Int(micros / 1_000_000),
    }
    "getMilliseconds" "time>int time,string>int duration>int" {
        [Time(at), zone @ ..] => part(*at, zone, |it| it.millisecond())?,
        [Duration(micros)] => Int(micros / 1_000),
    }
};

pub fn named(name: &str) -> Option<&'static Function> {
    FUNCTIONS.iter().find(|function| function.name == name)
}

pub fn value_error(message: impl Into<String>) -> CallError {
    CallError::Value(message.into())
}

fn no_overflow(result: Option<i64>) -> Result<i64, CallError> {
    result.ok_or_else(|| value_error("the result does not fit in 64 bits"))
}

fn divisor(int: i64) -> Result<i64, CallError> {
    Some(int).filter(|int| *int != 0).ok_or_else(|| value_error("an int is divided by 0"))
}

fn float(value: &Val<'_>) -> Result<f64, CallError> {
    value.as_float().ok_or(CallError::Types)
}

fn round(arguments: &[Val<'_>]) -> Result<Val<'static>, CallError> {
    match arguments {
        [number] => numbers::round(number, 0, HalfUp),
        [number, Int(places)] => numbers::round(number, *places, HalfUp),
        [number, Int(places), Str(way)] => {
            numbers::round(number, *places, numbers::rounding(way).map_err(value_error)?)
        }
        _ => Err(CallError::Types),
    }
}

fn parsed<T>(
    text: &str,
    what: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<T, CallError> {
    parse(text).ok_or_else(|| value_error(format!("`{text:.80}` is not {what}")))
}

fn check_row_size(bytes: usize) -> Result<(), CallError> {
    if bytes > MAX_ROW_BYTES {
        Err(value_error("the text would be too long for a tuple"))
    } else {
        Ok(())
    }
}

fn signed_micros(text: &str) -> Option<i64> {
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let micros = if text == "0" { 0 } else { parse_duration(text)?.as_micros().try_into().ok()? };
    Some(sign * micros)
}

fn substring(text: &str, from: i64, to: Option<i64>) -> Result<Val<'static>, CallError> {
    let length = text.chars().count() as i64;
    let to = to.unwrap_or(length);
    if from < 0 || from > to || to > length {
        return Err(value_error(format!(
            "text of {length} characters has no part from {from} to {to}"
        )));
    }
    Ok(Val::text(String::from_iter(text.chars().take(to as usize).skip(from as usize))))
}

fn join(items: &[Val<'_>], between: &str) -> Result<Val<'static>, CallError> {
    let parts = items.iter().map(|item| match item {
        Str(text) => Ok(&**text),
        other => Err(value_error(format!(
            "`join` takes strings, and found a {}",
            other.expr_type().name()
        ))),
    });
    let parts = parts.collect::<Result<Vec<_>, _>>()?;
    check_row_size(parts.iter().map(|part| part.len() + between.len()).sum())?;
    Ok(Val::text(parts.join(between)))
}

fn non_null<'v, 'a>(items: &'v [Val<'a>]) -> impl Iterator<Item = &'v Val<'a>> {
    items.iter().filter(|item| !matches!(item, Null))
}

fn add<'a>(sum: Val<'a>, item: &Val<'a>) -> Result<Val<'a>, CallError> {
    Ok(match (&sum, item) {
        (Int(a), Int(b)) => Int(no_overflow(a.checked_add(*b))?),
        _ if !item.expr_type().is_number() => return Err(value_error("`sum` takes numbers")),
        _ => combine(&sum, item, |a, b| a + b, Fixed::checked_add)?,
    })
}

fn extreme<'a>(items: &[Val<'a>], wins: Ordering) -> Result<Val<'a>, CallError> {
    let mut best = non_null(items).next().unwrap_or(&Null);
    for item in non_null(items) {
        let order = item.order(best).ok_or_else(|| value_error("the values have no order"))?;
        best = if order == Some(wins) { item } else { best };
    }
    Ok(best.clone())
}

fn part<T: Into<i64>>(
    micros: i64,
    zone: &[Val<'_>],
    pick: fn(DateTime) -> T,
) -> Result<Val<'static>, CallError> {
    Ok(Int(pick(civil(micros, zone)?.1).into()))
}

/// The year, and the rest of the date and the time of day.
fn civil(micros: i64, zone: &[Val<'_>]) -> Result<(i32, DateTime), CallError> {
    Ok(time::to_civil(micros, &time_zone(zone)?))
}

/// Reads an optional last argument.
fn time_zone(zone: &[Val<'_>]) -> Result<TimeZone, CallError> {
    match zone {
        [] => Ok(TimeZone::UTC),
        [Str(name)] => parsed(name, "a time zone", parse_timezone),
        _ => Err(CallError::Types),
    }
}
