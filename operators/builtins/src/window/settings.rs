//! The options of `window`.

use gale_operator::{Options, Problem};
use gale_tuple::{Field, Value};

use super::shape::Shape;
use super::zone::Zone;
use crate::aggregate::Aggregate;
use crate::timed::clock::{micros, seconds};

/// A lone tuple makes a row in each of its windows.
const MAX_OVERLAP: i64 = 100_000;

/// More tuples than a key will ever have.
const ALL: i64 = 1 << 60;

/// What a window is measured in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Event,
    Arrival,
    Count,
}

/// The option `output`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Report {
    Append,
    Update,
    Complete,
}

#[derive(Debug)]
pub struct Settings {
    pub shape: Shape,
    pub measure: Measure,
    pub zone: Zone,
    pub drops_late: bool,
    pub report: Report,
    pub names: Vec<String>,
    pub aggregates: Vec<Aggregate>,
}

#[derive(Clone, Copy, Debug)]
enum Length {
    Micros(i64),
    Tuples(i64),
}

impl Settings {
    /// `None` if a mistake leaves it unsure what the bolt emits.
    pub fn read(options: &mut Options<'_>, fields: &[Field]) -> Option<Self> {
        let expected = "a time such as `10m`, or a number of tuples up to 4294967295";
        // A variable whose default is a time gives a number as text.
        let length = |value: &Value| match value.as_int().or_else(|| value.as_str()?.parse().ok()) {
            Some(count @ 1..=0xffff_ffff) => Some(Length::Tuples(count)),
            _ => micros(value).map(Length::Micros),
        };
        let size =
            options.typed("size", &format!("`all`, {expected}"), |value| match value.as_str() {
                Some("all") => Some(Length::Tuples(ALL)),
                _ => length(value),
            });
        let slide = options.typed("slide", expected, length);
        let gap = options.typed("gap", "a time such as `30m`", micros);
        let time =
            options.choice("time", &[("event", Measure::Event), ("arrival", Measure::Arrival)]);
        let timezone = options.timezone("timezone");
        let drops_late =
            options.choice("late", &[("dead-letter", false), ("drop", true)]).unwrap_or(false);
        let reports = [
            ("append", Report::Append),
            ("update", Report::Update),
            ("complete", Report::Complete),
        ];
        let report = options.choice("output", &reports).unwrap_or(Report::Append);
        let (named, shape) = (aggregates(options, fields), shape(options, size, slide, gap));

        let measure = match size {
            Some(Length::Tuples(_)) => Measure::Count,
            _ => time.or((!options.has("time")).then_some(Measure::Event))?,
        };
        if measure == Measure::Count && options.has("time") {
            options.refuse(
                "time",
                "a window of so many tuples has no `time`",
                "remove it, or give `size` a unit",
            );
        }
        if timezone.is_some() && (measure == Measure::Count || gap.is_some()) {
            options.refuse(
                "timezone",
                "only windows of a fixed time are aligned",
                "remove `timezone`",
            );
        }
        let (shape, (names, aggregates)) = (shape?, named?.into_iter().unzip());
        Some(Self {
            shape,
            measure,
            zone: Zone::new(timezone, shape),
            drops_late,
            report,
            names,
            aggregates,
        })
    }

    /// Checkpoints have this, so it must not change.
    pub fn state_shape(&self) -> String {
        let length = |length: i64| match self.measure {
            Measure::Count => length.to_string(),
            _ => seconds(length),
        };
        let mut parts = vec![match self.shape {
            Shape::Grid { size, slide } => {
                format!("size {}, slide {}", length(size), length(slide))
            }
            Shape::Session { gap } => format!("gap {}", length(gap)),
        }];
        parts.extend((self.measure == Measure::Arrival).then(|| "arrival".into()));
        parts.extend(self.zone.name());
        parts.extend(self.aggregates.iter().map(Aggregate::to_string));
        parts.join(", ")
    }
}

fn shape(
    options: &mut Options<'_>,
    size: Option<Length>,
    slide: Option<Length>,
    gap: Option<i64>,
) -> Option<Shape> {
    if options.has("gap") {
        for name in ["size", "slide"] {
            if options.has(name) {
                options.refuse(
                    name,
                    format!("a session has no `{name}`"),
                    "remove it, or remove `gap`",
                );
            }
        }
        return gap.map(|gap| Shape::Session { gap });
    }
    if !options.has("size") {
        let help = "add `size: 10m` or `size: 100` under `with`, or `gap: 30m` for sessions";
        options.add(Problem::at(&["with"], "`window` needs the option `size` or `gap`", help));
    }
    let (message, help) = match (size?, slide.or(size)?) {
        (Length::Tuples(ALL), _) if slide.is_some() => (
            "a window of all tuples does not slide".into(),
            "for rows as it grows, write `output: update`",
        ),
        (Length::Micros(size), Length::Micros(slide))
        | (Length::Tuples(size), Length::Tuples(slide)) => {
            if slide > size {
                (
                    "`slide` is more than `size`, so some tuples would be in no window".into(),
                    "swap them",
                )
            } else if size / slide > MAX_OVERLAP {
                (format!("each tuple would be in more than {MAX_OVERLAP} windows"), "raise `slide`")
            } else {
                return Some(Shape::Grid { size, slide });
            }
        }
        _ => (
            "`size` and `slide` must both be times, or both numbers of tuples".into(),
            "give each a unit, or neither",
        ),
    };
    options.refuse("slide", message, help);
    None
}

fn aggregates(options: &mut Options<'_>, fields: &[Field]) -> Option<Vec<(String, Aggregate)>> {
    if !options.has("aggregates") {
        let help = "add `aggregates: { n: count() }` under `with`";
        options.add(Problem::at(&["with"], "`window` needs the option `aggregates`", help));
    }
    let entries = options.typed(
        "aggregates",
        "a map such as `{ n: count(), mean: avg(value) }`",
        |value| match value {
            Value::Map(entries) if !entries.is_empty() => Some(entries),
            _ => None,
        },
    )?;
    let parsed = entries.iter().map(|(name, call)| {
        let parsed =
            Aggregate::parse(call.as_str().unwrap_or(name), fields).map_err(|(message, help)| {
                options.add(Problem::at(&["with", "aggregates", name], message, help));
            });
        Some((name.clone(), parsed.ok()?))
    });
    // Every mistake is reported, and not only the first.
    parsed.collect::<Vec<_>>().into_iter().collect()
}
