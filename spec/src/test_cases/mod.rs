//! Reads a topology's `tests`: tuples to feed, moves of the watermark and the clock, and tuples to expect.

mod subgraph;
mod tuples;
mod written;

use std::collections::BTreeSet;
use std::time::Duration;

use gale_operator::{dead_letter, suggest, units};
use gale_proto::{Component, Topology};
use gale_tuple::abi::Input;
use gale_tuple::{Field, Type};

pub use self::subgraph::{COLLECTOR, MOCK_SPOUT, MockSpout, WATERMARK_STREAM};
use self::tuples::name_of;
pub use self::tuples::{TupleFile, Tuples, from_text};
use crate::diagnostic::{Diagnostics, Files, Problems, Span};
use crate::keys::{ConfigKey, Nested, Section, Text, expect, feed, test, test_step};
use crate::mapping::{self, Name};
use crate::yaml::{Key, Node};
use crate::{Source, document};

pub struct TestCase {
    pub name: String,
    /// The part of the topology that runs, as a topology file. Its spouts have the `code`
    /// [`MOCK_SPOUT`], and what is expected goes to the built-in [`COLLECTOR`].
    pub topology: String,
    pub mock_spouts: Vec<MockSpout>,
    pub feeds: Vec<Tuples>,
    pub steps: Vec<Step>,
    /// What must have come out once the input has ended. This always includes the dead letters, of which
    /// none are expected unless the file says so.
    pub expected: Vec<Tuples>,
    pub timeout: Duration,
}

pub struct Step {
    pub clock: Option<Move>,
    pub feeds: Vec<Tuples>,
    pub watermark: Option<Move>,
    pub expected: Vec<Tuples>,
}

/// In microseconds.
#[derive(Clone, Copy, Debug)]
pub enum Move {
    To(i64),
    By(i64),
}

/// Reads the tests of `source`. `topology` is the result of checking the same source.
pub fn test_cases(source: &Source, topology: &Topology) -> Result<Vec<TestCase>, Diagnostics> {
    let (problems, mut files) = (Problems::default(), Files::default());
    let topology = &written::as_written(topology);
    let cases = document::read(source, &mut files, &problems).and_then(|root| {
        let written = mapping::entries(&root.entry("tests")?.1, "`tests`", &problems);
        let read = |(key, node): &(Key, Node)| {
            let (fed, expected, tolerance, watermarks) = Default::default();
            let reader = Reader {
                file: &source.name,
                topology,
                problems: &problems,
                fed,
                expected,
                tolerance,
                watermarks,
            };
            reader.case(&root, key, node)
        };
        Some(written.iter().filter_map(read).collect())
    });
    match problems.is_empty() {
        true => Ok(cases.unwrap_or_default()),
        false => Err(problems.into_diagnostics(&source.name, files)),
    }
}

/// Reads one test.
struct Reader<'a> {
    file: &'a str,
    topology: &'a Topology,
    problems: &'a Problems,
    /// The indexes of the components that are fed.
    fed: BTreeSet<usize>,
    /// Every expectation, with where it is written.
    expected: Vec<(Tuples, Span)>,
    tolerance: f64,
    /// Where the steps move the watermark.
    watermarks: Vec<Span>,
}

impl Reader<'_> {
    fn case(mut self, root: &Node, key: &Key, node: &Node) -> Option<TestCase> {
        let mut keys = Section::new(node, "a test", self.problems)?;
        let has_steps = !keys.lacks(test::STEPS);
        for part in
            [test::FEED, test::EXPECT].into_iter().filter(|part| !has_steps && keys.lacks(*part))
        {
            let message = format!("the test `{}` has no `{}`", key.name, part.name);
            self.problems.add(
                &key.span,
                message,
                "a test has both `feed` and `expect`, or `steps`",
            );
        }
        let [feeds, expected, steps] =
            [test::FEED, test::EXPECT, test::STEPS].map(|part| items(&mut keys, part));
        let timeout = Duration::from_micros(keys.read_or_default(test::TIMEOUT));
        self.tolerance = keys.read(test::TOLERANCE).unwrap_or(0.0);
        keys.finish();

        let feeds = every(feeds, |node| self.feed(node));
        let steps = every(steps, |node| self.step(node));
        let (feeds, steps, mut expected) =
            (feeds, steps, every(expected, |node| self.expectation(node))?);
        let (feeds, steps) = feeds.zip(steps)?;
        if has_steps && self.expected.is_empty() {
            self.problems.add(
                &key.span,
                format!("the test `{}` expects nothing", key.name),
                "add `expect` to a step",
            );
        }
        self.check_reach(key, feeds.iter().chain(steps.iter().flat_map(|step| &step.feeds)));
        let mut collected = Vec::from_iter(self.expected.iter().map(|(tuples, _)| tuples.clone()));
        if expected.iter().all(|tuples| tuples.name != dead_letter::SOURCE) {
            expected.push(Tuples::of_stream(dead_letter::input()));
            collected.extend(expected.last().cloned());
        }
        let (topology, mock_spouts) =
            subgraph::write(root, self.topology, (&self.fed, &collected), has_steps);
        if mock_spouts.iter().all(|spout| spout.event_time.is_none()) {
            let help = "give the spout `event_time`, with a `lag` that is not `all`";
            self.watermarks.iter().for_each(|span| {
                self.problems.add(span, "this test has no watermark to move", help)
            });
        }
        Some(TestCase {
            name: key.name.clone(),
            topology,
            mock_spouts,
            feeds,
            steps,
            expected,
            timeout,
        })
    }

    fn check_reach<'t>(&self, test: &Key, feeds: impl Iterator<Item = &'t Tuples>) {
        let reached = subgraph::downstream(self.topology, &self.fed);
        let reaches =
            |stream: &Input| self.index_of(&stream.source).filter(|it| reached.contains(it));
        for (tuples, span) in self.expected.iter().filter(|(it, _)| it.name != dead_letter::SOURCE)
        {
            if !tuples
                .streams
                .iter()
                .any(|it| reaches(it).is_some() || it.source == dead_letter::SOURCE)
            {
                let message = format!("nothing that this test feeds reaches `{}`", tuples.name);
                self.problems.add(
                    span,
                    message,
                    "expect from a bolt that it feeds, or one downstream",
                );
            }
        }
        let sources = feeds.flat_map(|tuples| &tuples.streams).filter_map(reaches);
        for source in sources.map(|it| &self.topology.components[it]).filter(|it| !it.is_spout) {
            let message = format!("this test both runs `{}` and stands in for it", source.id);
            self.problems.add(&test.span, message, "feed only the bolts that come first");
        }
    }

    fn step(&mut self, node: &Node) -> Option<Step> {
        let mut keys = Section::new(node, "a step", self.problems)?;
        let [clock, watermark] = [test_step::CLOCK, test_step::WATERMARK].map(|key| keys.name(key));
        let [feeds, expected] =
            [test_step::FEED, test_step::EXPECT].map(|part| items(&mut keys, part));
        keys.finish();
        self.watermarks.extend(watermark.as_ref().map(|it| it.span.clone()));
        let [clock, watermark] = [clock, watermark].map(|written| self.movement(&written?));
        let (feeds, expected) =
            (every(feeds, |it| self.feed(it)), every(expected, |it| self.expectation(it)));
        Some(Step { clock, feeds: feeds?, watermark, expected: expected? })
    }

    fn movement(&self, Name { text, span }: &Name<'_>) -> Option<Move> {
        let length = units::parse_duration(text.trim_start_matches('+'));
        let by = length.and_then(|it| it.as_micros().try_into().ok()).map(Move::By);
        let found = gale_operator::time::parse(text).map(Move::To).or(by);
        if found.is_none() {
            let help = "expected a time such as `2024-05-01T12:00:00Z`, or a length such as `+5m`";
            self.problems.add(span, format!("`{text}` is not a time"), help);
        }
        found
    }

    /// Returns the tuples as their source would have emitted them.
    fn feed(&mut self, node: &Node) -> Option<Tuples> {
        let mut keys = Section::new(node, "`feed`", self.problems)?;
        if keys.lacks(feed::INTO) {
            self.problems.add(&node.span, "this has no `into`", "add `into: bolt`");
        }
        let (into, from, written) =
            (keys.name(feed::INTO), keys.name(feed::FROM), items(&mut keys, feed::TUPLES));
        let file = self.tuple_file(&mut keys, feed::FILE, feed::WITH);
        keys.finish();
        let (into, components) = (into?, &self.topology.components);
        let spouts = components.iter().filter(|it| it.is_spout).flat_map(streams_of);
        let (id, stream) = match spouts.clone().find(|stream| name_of(stream) == into.text) {
            Some(stream) => (stream.source.clone(), stream),
            None => (into.text.into(), self.input_to_feed(&into, from)?),
        };
        self.fed.insert(self.index_of(&id)?);
        Some(self.fill(Tuples { file, ..Tuples::of_stream(stream) }, written))
    }

    fn input_to_feed(&self, into: &Name<'_>, from: Option<Name<'_>>) -> Option<Input> {
        let bolt = self.bolt(into)?;
        let mut inputs = self.inputs_of(bolt);
        inputs.retain(|input| input.source != dead_letter::SOURCE);
        let names: Vec<String> = inputs.iter().map(name_of).collect();
        inputs.retain(|input| from.as_ref().is_none_or(|from| from.text == name_of(input)));
        let Ok([input]) = <[Input; 1]>::try_from(inputs) else {
            let Name { text, span } = from.as_ref().unwrap_or(into);
            let message = format!("`from` must say which input of `{}` to feed", bolt.id);
            self.problems.add(span, message, suggest(text, &names));
            return None;
        };
        Some(input)
    }

    fn expectation(&mut self, node: &Node) -> Option<Tuples> {
        let mut keys = Section::new(node, "`expect`", self.problems)?;
        if keys.lacks(expect::FROM) && keys.lacks(expect::INTO) {
            self.problems.add(
                &node.span,
                "this has no `from`",
                "add `from: bolt`, or `into: sink`",
            );
        }
        let (from, written) = (keys.name(expect::FROM), items(&mut keys, expect::TUPLES));
        let (is_ordered, into) = (keys.read_or_default(expect::ORDERED), keys.name(expect::INTO));
        let file = self.tuple_file(&mut keys, expect::FILE, expect::WITH);
        let tolerance = keys.read(expect::TOLERANCE).unwrap_or(self.tolerance);
        keys.finish();
        let found = match (from, into) {
            (Some(_), Some(into)) => {
                self.problems.add(&into.span, "this has both `from` and `into`", "keep one");
                return None;
            }
            (None, into) => {
                let sink = self.bolt(&into?)?;
                Tuples::of_all(format!("into {}", sink.id), self.inputs_of(sink))
            }
            (Some(from), None) => Tuples::of_stream(self.stream(&from)?),
        };
        let tuples = self.fill(Tuples { is_ordered, tolerance, file, ..found }, written);
        self.expected.push((tuples.clone(), node.span.clone()));
        Some(tuples)
    }

    fn stream(&self, Name { text, span }: &Name<'_>) -> Option<Input> {
        let all =
            self.topology.components.iter().flat_map(streams_of).chain([dead_letter::input()]);
        let found = all.clone().find(|stream| name_of(stream) == *text);
        if found.is_none() {
            let help = match self.topology.component(text).filter(|it| !it.is_spout) {
                Some(_) => format!("for what reaches it, write `into: {text}`"),
                None => suggest(text, &Vec::from_iter(all.map(|it| name_of(&it)))),
            };
            self.problems.add(span, format!("nothing is emitted as `{text}`"), help);
        }
        found
    }

    fn bolt(&self, Name { text, span }: &Name<'_>) -> Option<&Component> {
        let bolts = self.topology.components.iter().filter(|it| !it.is_spout);
        let found = bolts.clone().find(|bolt| bolt.id == *text);
        if found.is_none() {
            let ids = Vec::from_iter(self.topology.components.iter().map(|it| &it.id));
            self.problems.add(span, format!("there is no bolt `{text}`"), suggest(text, &ids));
        }
        found
    }

    fn inputs_of(&self, bolt: &Component) -> Vec<Input> {
        let stream = |input: &gale_proto::Input| {
            let source = input.component.map(|index| &self.topology.components[index as usize]);
            source.map_or_else(dead_letter::input, |it| {
                as_input(it, &it.streams[input.stream as usize])
            })
        };
        bolt.inputs.iter().map(stream).collect()
    }

    fn index_of(&self, id: &str) -> Option<usize> {
        self.topology.components.iter().position(|component| component.id == id)
    }

    fn tuple_file(
        &self,
        keys: &mut Section<'_>,
        file: ConfigKey<Text>,
        with: ConfigKey<Nested>,
    ) -> Option<TupleFile> {
        let (path, with) = (keys.name(file), keys.get(with));
        let options = with.map_or(&[][..], |with| mapping::entries(with, "`with`", self.problems));
        let options =
            options.iter().filter_map(|(key, node)| Some((key.name.clone(), node.to_value()?)));
        Some(TupleFile {
            path: document::beside(self.file, path?.text),
            options: options.collect(),
        })
    }

    fn fill(&self, mut tuples: Tuples, written: &[Node]) -> Tuples {
        written.iter().for_each(|node| tuples.add(node, self.problems));
        tuples
    }
}

fn items<'n>(keys: &mut Section<'n>, key: ConfigKey<Nested>) -> &'n [Node] {
    keys.get(key).map_or(&[], Node::items)
}

/// Reads all the nodes, so that each one's mistakes are reported.
fn every<T>(nodes: &[Node], read: impl FnMut(&Node) -> Option<T>) -> Option<Vec<T>> {
    Vec::from_iter(nodes.iter().map(read)).into_iter().collect()
}

/// The streams that have fields.
fn streams_of(component: &Component) -> impl Iterator<Item = Input> + Clone {
    let streams = component.streams.iter().filter(|stream| !stream.fields.is_empty());
    streams.map(|stream| as_input(component, stream))
}

fn as_input(source: &Component, stream: &gale_proto::Stream) -> Input {
    let field = |it: &gale_proto::Field| {
        Field::new(&it.name, Type::from_name(&it.holds).unwrap_or_default())
    };
    Input {
        source: source.id.clone(),
        stream: stream.name.clone(),
        fields: stream.fields.iter().map(field).collect(),
    }
}
