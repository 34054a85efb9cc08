//! The options of `window`.

use std::ops::Range;

use gale_operator::{Options, Problem, StateSchema};
use gale_tuple::Field;

use super::assigner::{MIN_TIME, WindowAssigner};
use super::length::{ALL, Length};
use super::months::{MONTH, Months};
use super::slot::Slot;
use super::zone::Zone;
use crate::aggregate::{Aggregate, read_aggregates};
use crate::inputs::common_fields;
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
    /// The stream for the [log](super::versions) of its rows, if the task has one.
    pub log_stream: Option<u32>,
    pub slot: Slot,
    /// The local times at which this [rule's](super::rules) windows start, and the instants that those
    /// windows cover.
    pub starts: Range<i64>,
    pub instants: Range<i64>,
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
        let (named, assigner) = (
            read_aggregates(options, "window", fields, |parser, text| parser.parse(text)),
            assigner(options, size, slide, gap),
        );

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
            log_stream: None,
            slot: Slot::default(),
            starts: i64::MIN..i64::MAX,
            instants: i64::MIN..i64::MAX,
        })
    }

    pub fn of_schema(schema: &StateSchema) -> Option<Self> {
        let (options, fields) =
            (&mut Options::new("window", &schema.options), common_fields(&schema.inputs));
        let mut settings = Self::read(options, &fields, schema.is_timed)?;
        // Weeks began on Thursday in an earlier release. A topology stored by that release has a
        // different shape, and must finish its windows with the old alignment.
        if settings.state_shape() != schema.shape {
            settings.zone.shift = 0;
        }
        Some(settings)
    }

    /// Keeps only the windows that start between these instants.
    pub fn limit_to(&mut self, span: &Range<i64>) {
        let WindowAssigner::Sliding { size, slide } = self.assigner else { return };
        let is_open_ended = |instant: i64| instant <= MIN_TIME || instant == i64::MAX;
        let [from, until] = [span.start, span.end].map(|instant| match is_open_ended(instant) {
            true => instant,
            false => self.zone.local_time(instant),
        });
        let end = match size == slide || is_open_ended(until) || span.is_empty() {
            true => span.end,
            false => self.zone.instant_of(until - 1 - (until - 1).rem_euclid(slide) + size),
        };
        let lowest = |time: i64| if time <= MIN_TIME { i64::MIN } else { time };
        (self.starts, self.instants) = (lowest(from)..until, lowest(span.start)..end);
    }

    /// The first instant from `instant` on at which a window starts.
    pub fn first_start_from(&mut self, instant: i64) -> i64 {
        let WindowAssigner::Sliding { slide, .. } = self.assigner else { return instant };
        let before = self.zone.local_time(instant - 1);
        self.zone.instant_of(before - before.rem_euclid(slide) + slide)
    }

    /// The end of a window. The last tumbling window of a rule ends where the next rule begins.
    #[inline]
    pub fn cut_short(&self, window: Range<i64>) -> i64 {
        let is_cut = window.start < self.starts.end
            && self.starts.end < window.end
            && matches!(self.assigner, WindowAssigner::Sliding { size, slide } if size == slide);
        if is_cut { self.starts.end } else { window.end }
    }

    /// See [`WindowAssigner::first_end`].
    #[inline]
    pub fn first_end(&self, time: i64) -> i64 {
        self.cut_short(time..self.assigner.first_end(time))
    }

    pub fn is_all(&self) -> bool {
        matches!(self.assigner, WindowAssigner::Sliding { size: ALL, .. })
    }

    pub fn reports_on_ticks(&self) -> bool {
        self.output_mode != OutputMode::Append
    }

    /// Whether tuples wait for the watermark, to be counted in order. `size: all` does not wait,
    /// because order cannot change which tuples its one window has.
    pub fn reorders(&self) -> bool {
        self.measure == Measure::Count && self.uses_event_time && !self.is_all()
    }

    /// Checkpoints hold this text, so it must not change.
    pub fn state_shape(&self) -> String {
        let aggregates = self.aggregates.iter().map(Aggregate::to_string);
        Vec::from_iter([self.rule_shape()].into_iter().chain(aggregates)).join(", ")
    }

    /// The part of the shape that says where windows start and end.
    pub fn rule_shape(&self) -> String {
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
