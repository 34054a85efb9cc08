//! The thread that finds a task's partitions, now and as they are added, and watches the brokers.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

use gale_operator::{Fault, Positions};
use gale_tuple::abi::Setup;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;
use tokio::sync::{mpsc, oneshot};

use super::committer::{self, Commits, Committer};
use super::lag::LatestEnds;
use super::place::{self, Partition};
use super::reader::{self, Event, Reader};
use super::survey::{Ends, Survey};
use super::task::KafkaSpout;
use super::{Consumer, Settings, Start};
use crate::kafka::client::{self, brief};
use crate::kafka::{spawn, thread_has_stopped};

/// How often it looks at the topics, when all is well and when not.
const INTERVAL: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);

/// How many chunks may wait for the task.
const CHUNKS: usize = 8;

const DEFAULTS: [(&str, &str); 5] = [
    ("isolation.level", "read_committed"),
    // A full queue is otherwise left alone for a second, in which it has long run dry.
    ("fetch.queue.backoff.ms", "10"),
    ("queued.max.messages.kbytes", "32768"),
    // A fetch for partitions that have nothing holds up the others for this long.
    ("fetch.wait.max.ms", "100"),
    // It joins no group, so this is only how long a commit waits for a broker.
    ("session.timeout.ms", "10000"),
];

pub struct Scout {
    settings: Settings,
    consumer: Arc<Consumer>,
    /// The topology's name and the spout's.
    spout: String,
    task: u32,
    tasks: u32,
    /// For each topic, what it held when the task opened.
    early: Vec<Option<Ends>>,
    /// For each topic, how many partitions have been dealt with. It is empty at first.
    seen: Vec<i32>,
    has_reached: bool,
    ends: LatestEnds,
}

impl Scout {
    /// Starts the thread, which changes nothing outside until the spout is started.
    pub async fn open(settings: Settings, setup: &Setup) -> Result<KafkaSpout, Fault> {
        let decoder = settings.decoding.decoder(&setup.streams[0].fields);
        let group = settings.group.clone().unwrap_or_else(|| setup.topology.clone());
        let (spout, task, tasks) =
            (format!("{}/{}", setup.topology, setup.component), setup.task, setup.tasks);
        let ((starter, started), (events, heard)) = (channel(), mpsc::channel(CHUNKS));
        let ((commits, requests), (opened, opening)) = (Commits::new(), oneshot::channel());
        let (has_end, ends) = (settings.has_end, LatestEnds::default());
        let shared = ends.clone();
        spawn("kafka-scout", move || {
            let (assign, assigned) = channel();
            let start_the_others = |consumer: Consumer| {
                let (consumer, skips_gaps) = (Arc::new(consumer), settings.skips_gaps);
                let events = events.clone();
                let reader =
                    Reader { consumer: consumer.clone(), decoder, skips_gaps, assigned, events };
                spawn("kafka-reader", || reader.run())?;
                let noted_by = (settings.start == Start::Latest).then(|| spout.clone());
                let committer = Committer {
                    consumer: consumer.clone(),
                    group: group.clone(),
                    noted_by,
                    requests,
                };
                spawn("kafka-committer", || committer.run()).map(|()| consumer)
            };
            let consumer = match consumer(&settings, &group).and_then(start_the_others) {
                Ok(consumer) => consumer,
                Err(fault) => return drop(opened.send(Err(fault))),
            };
            let (early, seen, has_reached) = Default::default();
            let mut scout =
                Self { settings, consumer, spout, task, tasks, early, seen, has_reached, ends };
            scout.look_early();
            opened.send(Ok(scout.absences())).ok();
            scout.run(&started, &assign, &events);
        })?;
        let absences = opening.await.map_err(|_| thread_has_stopped())??;
        Ok(KafkaSpout::new(starter, heard, commits, shared, has_end, absences))
    }

    fn absences(&self) -> Positions {
        let topics =
            self.settings.topics.iter().zip(&self.early).filter(|_| !self.settings.has_end);
        let absent = topics.filter(|(_, ends)| ends.as_ref().is_some_and(|it| it.0.is_empty()));
        absent.map(|(topic, _)| (place::absence_of(topic), true.into())).collect()
    }

    /// "Now" is taken before `gale submit` returns, so that what is sent after that is after it.
    fn look_early(&mut self) {
        let Settings { start, has_end, topics, .. } = &self.settings;
        if *has_end || matches!(start, Start::Latest | Start::Committed { or_latest: true }) {
            let ends = topics.iter().map_while(|topic| {
                Some(match client::look_up(self.consumer.client(), topic).ok()? {
                    Ok(metadata) => {
                        let count = metadata.topics()[0].partitions().len() as i32;
                        let survey = Survey { consumer: &self.consumer, topic, count };
                        survey.ends(&Vec::from_iter(0..count)).ok().map(Ends)
                    }
                    // All that it will ever have is new.
                    Err(Code::UnknownTopicOrPartition) => Some(Ends(Vec::new())),
                    Err(_) => None,
                })
            });
            self.early = ends.collect();
        }
    }

    fn run(
        &mut self,
        started: &Receiver<Positions>,
        assign: &Sender<Vec<Partition>>,
        events: &mpsc::Sender<Event>,
    ) {
        let Ok(saved) = started.recv() else { return };
        loop {
            let wait = match self.look(&saved, assign) {
                Ok(()) => {
                    self.ends.refresh(&self.consumer);
                    INTERVAL
                }
                // If there is no room, the task has work, and hears of this the next time.
                Err(trouble @ Fault::Retry(_)) => {
                    events.try_send(Event::Fault(trouble)).ok();
                    RETRY_INTERVAL
                }
                Err(fault) => return drop(events.blocking_send(Event::Fault(fault))),
            };
            if started.recv_timeout(wait) == Err(RecvTimeoutError::Disconnected) {
                return;
            }
        }
    }

    fn look(&mut self, saved: &Positions, assign: &Sender<Vec<Partition>>) -> Result<(), Fault> {
        let (mut counts, mut trouble) = (Vec::new(), None);
        for topic in &self.settings.topics {
            let found = client::look_up(self.consumer.client(), topic).map_err(|fault| {
                if self.has_reached { fault } else { self.consumer.context().unless_denied(fault) }
            })?;
            self.has_reached = true;
            let metadata = found.map_err(|code| {
                let is_mistake = self.settings.has_end && saved.is_empty() && self.seen.is_empty();
                match (client::unusable(topic, code), code) {
                    (why, Code::UnknownTopicOrPartition) if is_mistake => Fault::Fatal(why),
                    (why, _) => Fault::Retry(why),
                }
            })?;
            let partitions = metadata.topics()[0].partitions();
            let orphan = partitions.iter().find(|it| it.leader() < 0);
            trouble = trouble.or(orphan.map(|it| format!("{topic}/{} has no leader", it.id())));
            counts.push(partitions.len() as i32);
        }
        let has_grown = counts.iter().zip(&self.seen).any(|(count, seen)| count > seen);
        if self.seen.is_empty() || (has_grown && !self.settings.has_end) {
            let partitions = self.take_up(&counts, saved)?;
            self.ends.add(&partitions);
            assign.send(partitions.clone()).map_err(|_| thread_has_stopped())?;
            reader::fetch(&self.consumer, &partitions)?;
            self.seen.resize(counts.len(), 0);
            self.seen.iter_mut().zip(counts).for_each(|(seen, count)| *seen = count.max(*seen));
        }
        self.consumer.context().take_barred().or(trouble).map_or(Ok(()), |it| Err(Fault::Retry(it)))
    }

    /// The task's share of the partitions that it has not seen before.
    fn take_up(&mut self, counts: &[i32], saved: &Positions) -> Result<Vec<Partition>, Fault> {
        let Settings { topics, start, has_end, .. } = &self.settings;
        self.early.resize(topics.len(), None);
        let (mut partitions, mut unsaved) = (Vec::new(), committer::Places::new());
        for (index, (topic, &count)) in topics.iter().zip(counts).enumerate() {
            let survey = Survey { consumer: &self.consumer, topic, count };
            if saved.contains_key(&place::absence_of(topic)) && !has_end {
                self.early[index] = Some(Ends(Vec::new()));
            }
            let saved = place::of_topic(saved, topic)?;
            if self.early[index].is_none() && saved.is_empty() {
                self.early[index] = Some(Ends(survey.ends(&Vec::from_iter(0..count))?));
            }
            let is_own = |number: &i32| (*number as u32 + index as u32) % self.tasks == self.task;
            let own = Vec::from_iter((*self.seen.get(index).unwrap_or(&0)..count).filter(is_own));
            let (rule, early) = ((*start, *has_end), self.early[index].as_ref());
            for (number, place) in survey.places(&own, &saved, rule, early, &self.spout)? {
                if saved.iter().all(|(it, _)| *it != number) && number < place.partitions {
                    unsaved.insert(place::split_of(topic, number), place);
                }
                partitions.push(Partition::new(topic, number, place));
            }
        }
        self.keep_start(&unsaved).map(|()| partitions)
    }

    /// Leaves a start that depends on the moment with the group, before anything is read.
    fn keep_start(&self, places: &committer::Places) -> Result<(), Fault> {
        let noted_by = match self.settings.start {
            Start::Latest => Some(&*self.spout),
            Start::Committed { or_latest: true } => None,
            _ => return Ok(()),
        };
        committer::commit(&self.consumer, places, noted_by).map_err(|error| {
            self.consumer.context().retry("commit its start to its `group`", brief(&error))
        })
    }
}

fn consumer(settings: &Settings, group: &str) -> Result<Consumer, Fault> {
    let mut config = settings.connection.config(&DEFAULTS);
    config.set("group.id", group).set("auto.offset.reset", "error");
    config.set("enable.auto.commit", "false").set("enable.auto.offset.store", "false");
    config.set("enable.partition.eof", "true");
    client::create(&settings.connection, &config, (), Consumer::client)
}
