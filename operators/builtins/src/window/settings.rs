//! The options of `window`.

use gale_operator::{Options, Problem};
use gale_tuple::{Field, Value};

use super::assigner::WindowAssigner;
use super::length::{ALL, Length};
use super::months::{MONTH, Months};
use super::zone::Zone;
use crate::aggregate::Aggregate;
use crate::time::duration::{micros, seconds};
use crate::time::{LatePolicy, TimeDomain};

/// The most windows that a tuple may be in, since even a lone tuple makes a row in each of them.
const MAX_OVERLAP: i64 = 100_000;

/// The Unix epoch was a Thursday, and the first Monday came four days later.
const FIRST_MONDAY: i64 = 4 * 86_400_000_000;

/// What a window is measured in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Event,
    Arrival,
    Count,
}

/// The option `output`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputMode {
    Append,
    Update,
    Complete,
}

#[derive(Debug)]
pub struct Settings {
    pub assigner: WindowAssigner,
    pub measure: Measure,
    /// Whether tuples are ordered by event time, and not as they arrive.
    pub uses_event_time: bool,
    pub zone: Zone,
    pub late: LatePolicy,
    pub output_mode: OutputMode,
    pub names: Vec<String>,
    pub aggregates: Vec<Aggregate>,
    /// The fields of the output rows, which start with the key's. They are set when a task opens.
    pub emits: Vec<Field>,
}

impl Settings {
    /// Returns `None` if a mistake in the options leaves the bolt's output fields unknown.
    /// `is_timed` says whether every input has event time.
    pub fn read(options: &mut Options<'_>, fields: &[Field], is_timed: bool) -> Option<Self> {
        let expected =
            "a time such as `10m`, `1 week` or `1 month`, or a number of tuples up to 4294967295";
        let size =
            options.typed("size", &format!("`all`, {expected}"), |value| match value.as_str() {
                Some("all") => Some(Length::Tuples(ALL)),
                _ => Length::read(value),
            });
        let slide = options.typed("slide", expected, Length::read);
        let offset = options.typed("offset", "a time such as `6h` or `-1d`", Length::read_offset);
        let gap = options.typed("gap", "a time such as `30m`", micros);
        let time = TimeDomain::read(options);
        let timezone = options.timezone("timezone");
        let late = LatePolicy::read(options);
        let output_modes = [
            ("append", OutputMode::Append),
            ("update", OutputMode::Update),
            ("complete", OutputMode::Complete),
        ];
        let output_mode = options.choice("output", &output_modes).unwrap_or(OutputMode::Append);
        let (named, assigner) = (aggregates(options, fields), assigner(options, size, slide, gap));

        let measure = match size {
            Some(Length::Tuples(_)) => Measure::Count,
            _ if time == Some(TimeDomain::Arrival) => Measure::Arrival,
            _ if time.is_none() && options.has("time") => return None,
            _ => Measure::Event,
        };
        let uses_event_time =
            time.map_or(is_timed || measure != Measure::Count, |it| it == TimeDomain::Event);
        for name in ["timezone", "offset"] {
            if options.has(name) && (measure == Measure::Count || gap.is_some()) {
                let message = "only windows of a fixed time are aligned";
                options.refuse(name, message, format!("remove `{name}`"));
            }
        }
        let (assigner, (names, aggregates)) = (assigner?, named?.into_iter().unzip());
        let (shift, months) = alignment(options, slide.or(size), offset);
        let mut zone = Zone::new(timezone, assigner, months);
        zone.shift = shift;
        let emits = Vec::new();
        Some(Self {
            assigner,
            measure,
            uses_event_time,
            zone,
            late,
            output_mode,
            names,
            aggregates,
            emits,
        })
    }

    /// Whether tuples wait for the watermark, to be counted in order. `size: all` does not wait,
    /// because order cannot change which tuples its one window has.
    pub fn reorders(&self) -> bool {
        let is_all = matches!(self.assigner, WindowAssigner::Sliding { size: ALL, .. });
        self.measure == Measure::Count && self.uses_event_time && !is_all
    }

    /// Checkpoints hold this text, so it must not change.
    pub fn state_shape(&self) -> String {
        let length = |length: i64| match self.measure {
            Measure::Count => length.to_string(),
            _ if self.zone.months.is_some() => format!("{} months", length / MONTH),
            _ => seconds(length),
        };
        let mut parts = vec![match self.assigner {
            WindowAssigner::Sliding { size, slide } => {
                format!("size {}, slide {}", length(size), length(slide))
            }
            WindowAssigner::Session { gap } => format!("gap {}", length(gap)),
        }];
        parts.extend((self.measure == Measure::Arrival).then(|| "arrival".into()));
        parts.extend(self.zone.shape_parts());
        parts.extend(self.aggregates.iter().map(Aggregate::to_string));
        parts.join(", ")
    }
}

/// How long after the usual local times windows start, and the scale for windows of months.
fn alignment(
    options: &mut Options<'_>,
    slide: Option<Length>,
    offset: Option<Length>,
) -> (i64, Option<Months>) {
    let shift = offset.map_or(0, Length::on_scale);
    match (slide, offset) {
        (Some(Length::Months(slide)), Some(Length::Months(first))) => {
            (0, Some(Months::starting_at(first.rem_euclid(slide))))
        }
        (Some(Length::Months(_)), _) => (shift, Some(Months::starting_at(0))),
        (Some(Length::Micros(_) | Length::Weeks(_)), Some(Length::Months(_))) => {
            let message = "only windows of months can start some months later";
            options.refuse("offset", message, "write it in days or hours");
            (0, None)
        }
        (Some(Length::Weeks(slide)), _) => ((FIRST_MONDAY + shift).rem_euclid(slide), None),
        (Some(Length::Micros(slide)), _) => (shift.rem_euclid(slide), None),
        (Some(Length::Tuples(_)) | None, _) => (0, None),
    }
}

fn assigner(
    options: &mut Options<'_>,
    size: Option<Length>,
    slide: Option<Length>,
    gap: Option<i64>,
) -> Option<WindowAssigner> {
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
        return gap.map(|gap| WindowAssigner::Session { gap });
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
        (size, slide) if size.has_scale_of(slide) => {
            let (size, slide) = (size.on_scale(), slide.on_scale());
            if slide > size {
                (
                    "`slide` is more than `size`, so some tuples would be in no window".into(),
                    "swap them",
                )
            } else if size / slide > MAX_OVERLAP {
                (format!("each tuple would be in more than {MAX_OVERLAP} windows"), "raise `slide`")
            } else {
                return Some(WindowAssigner::Sliding { size, slide });
            }
        }
        (Length::Tuples(_), _) | (_, Length::Tuples(_)) => (
            "`size` and `slide` must both be times, or both numbers of tuples".into(),
            "give each a unit, or neither",
        ),
        _ => (
            "months differ in length, so `size` and `slide` must both be in months, or neither"
                .into(),
            "write days, such as `30d`, in place of the months",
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
