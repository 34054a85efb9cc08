//! Partition discovery: the thread that finds a task's partitions, now and as they are added, and
//! watches the brokers.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use gale_operator::{Fault, Positions};
use gale_tuple::Time;
use gale_tuple::abi::Setup;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use xxhash_rust::xxh3::xxh3_64;

use super::lag::LatestEnds;
use super::offset_committer::{self, CommitHandle, OffsetCommitter};
use super::offset_lookup::{EndOffsets, OffsetLookup};
use super::position::{self, Partition};
use super::reader::{self, Assignment, Event, Reader};
use super::rewind::RewindCheck;
use super::start_offsets::OffsetInitializer;
use super::task::KafkaSpout;
use super::topic_pattern::HAS_RUN;
use super::{Consumer, Names, Settings, Start, consumer};
use crate::client::{self, error_cause};
use crate::identity::TopicIdentity;
use crate::registry::Registry;
use crate::{describe, spawn, thread_has_stopped};

/// How often the topics are checked, normally and after an error.
const INTERVAL: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);

/// How often all of the cluster's topics are listed, under a pattern.
const LISTING_INTERVAL: Duration = Duration::from_secs(5);

/// How many chunks may wait for the task.
const CHUNKS: usize = 8;

pub struct PartitionDiscovery {
    settings: Settings,
    consumer: Arc<Consumer>,
    names: Names,
    task: u32,
    tasks: u32,
    /// When the task opened, in Unix milliseconds.
    opened_at: i64,
    /// For each topic, its end offsets when the task opened, if the brokers gave them.
    ends_at_open: Vec<Option<EndOffsets>>,
    /// For each topic, how many partitions have been assigned, and the topic's identity. The list
    /// is empty until the first discovery.
    seen: Vec<(i32, TopicIdentity)>,
    has_connected: bool,
    ends: LatestEnds,
    /// Under a pattern, how many topics the first listing had, and when the last one was.
    listed: Option<(usize, Instant)>,
}

impl PartitionDiscovery {
    /// Starts the thread, which changes nothing outside until the spout is started.
    pub async fn open(
        settings: Settings,
        names: Names,
        registry: Option<(Registry, Handle)>,
        setup: &Setup,
    ) -> Result<KafkaSpout, Fault> {
        let decoder = settings.format.decoder(&setup.streams[0].fields);
        let (task, tasks, opened_at) = (setup.task, setup.tasks, Time::now().0 / 1000);
        let ((starter, started), (events, received)) = (channel(), mpsc::channel(CHUNKS));
        let ((commits, requests), (opened, opening)) = (CommitHandle::new(), oneshot::channel());
        let (has_end, ends) = (settings.has_end, LatestEnds::default());
        let shared = ends.clone();
        // One task checks a rewind for all.
        let rewind_check = (task == 0).then(|| RewindCheck {
            connection: settings.connection.clone(),
            group: names.group.clone(),
            topics: settings.pattern.is_none().then(|| settings.topics.clone()),
            start: settings.start,
        });
        spawn("kafka-discovery", move || {
            let (assign, assigned) = channel();
            let start_the_others = |consumer: Consumer| {
                let (consumer, skips_gaps) = (Arc::new(consumer), settings.skips_gaps);
                let events = events.clone();
                let reader = Reader {
                    consumer: consumer.clone(),
                    decoder,
                    registry,
                    skips_gaps,
                    assigned,
                    events,
                };
                spawn("kafka-reader", || reader.run())?;
                let start_owner = (settings.start == Start::Latest).then(|| names.spout.clone());
                let committer = OffsetCommitter {
                    consumer: consumer.clone(),
                    group: names.group.clone(),
                    start_owner,
                    requests,
                };
                spawn("kafka-committer", || committer.run()).map(|()| consumer)
            };
            let consumer =
                match consumer(&settings.connection, &names.group).and_then(start_the_others) {
                    Ok(consumer) => consumer,
                    Err(fault) => return drop(opened.send(Err(fault))),
                };
            let (ends_at_open, seen, has_connected) = Default::default();
            let mut discovery = Self {
                settings,
                consumer,
                names,
                task,
                tasks,
                opened_at,
                ends_at_open,
                seen,
                has_connected,
                ends,
                listed: None,
            };
            discovery.match_topics().ok();
            discovery.record_ends_at_open();
            opened.send(Ok(discovery.starts())).ok();
            discovery.run(&started, &assign, &events);
        })?;
        let starts = opening.await.map_err(|_| thread_has_stopped())??;
        Ok(KafkaSpout::new(starter, received, commits, shared, has_end, starts, rewind_check))
    }

    /// Positions that say what `latest` stands for, in case the task stops before it has any others.
    fn starts(&self) -> Positions {
        let Settings { topics, start, has_end, .. } = &self.settings;
        let start_of = |(topic, ends_at_open): (&Arc<str>, &Option<EndOffsets>)| match ends_at_open
        {
            Some(ends) if ends.offsets.is_empty() => (position::absence_of(topic), true.into()),
            _ => (position::start_time_of(topic), self.opened_at.into()),
        };
        let topics =
            topics.iter().zip(&self.ends_at_open).filter(|_| start.may_be_latest() && !has_end);
        let has_run = self.settings.pattern.as_ref().map(|_| (HAS_RUN.into(), true.into()));
        topics.map(start_of).chain(has_run).collect()
    }

    /// Adds the topics that have come to match the pattern.
    fn match_topics(&mut self) -> Result<(), Fault> {
        let Settings { pattern: Some(pattern), topics, has_end, .. } = &mut self.settings else {
            return Ok(());
        };
        if self.listed.is_some_and(|(_, at)| *has_end || at.elapsed() < LISTING_INTERVAL) {
            return Ok(());
        }
        let matching = pattern.topics(&self.consumer)?;
        if let Some(deleted) = topics.iter().find(|it| matching.binary_search(it).is_err()) {
            // The task is opened again, and then takes up only the topics that are left.
            return Err(Fault::Crashed(format!("the topic `{deleted}` has been deleted")));
        }
        let added = Vec::from_iter(matching.into_iter().filter(|it| !topics.contains(it)));
        topics.extend(added);
        self.ends_at_open.resize(topics.len(), None);
        self.listed = Some((self.listed.map_or(topics.len(), |(first, _)| first), Instant::now()));
        Ok(())
    }

    /// Records the end offsets before `gale submit` returns, so that a message sent after that
    /// command counts as new.
    fn record_ends_at_open(&mut self) {
        let Settings { start, has_end, topics, .. } = &self.settings;
        if *has_end || start.may_be_latest() {
            let ends = topics.iter().map_while(|topic| {
                Some(match client::look_up(self.consumer.client(), topic).ok()? {
                    Ok(metadata) => {
                        let count = metadata.topics()[0].partitions().len() as i32;
                        self.ends_now(topic, count).ok()
                    }
                    // The topic does not exist yet, so every message that it will ever have is new.
                    Err(Code::UnknownTopicOrPartition) => Some(EndOffsets::default()),
                    Err(_) => None,
                })
            });
            self.ends_at_open = ends.collect();
        }
        self.ends_at_open.resize(self.settings.topics.len(), None);
    }

    fn ends_now(&self, topic: &Arc<str>, count: i32) -> Result<EndOffsets, Fault> {
        let identity = describe::identity(self.consumer.client(), topic)?;
        let lookup = OffsetLookup { consumer: &self.consumer, topic, count };
        Ok(EndOffsets { identity, offsets: lookup.ends(&Vec::from_iter(0..count))? })
    }

    fn run(
        &mut self,
        started: &Receiver<Positions>,
        assign: &Sender<Assignment>,
        events: &mpsc::Sender<Event>,
    ) {
        let Ok(saved) = started.recv() else { return };
        loop {
            let wait = match self.discover(&saved, assign) {
                Ok(()) => {
                    self.ends.refresh(&self.consumer);
                    INTERVAL
                }
                // If the channel is full, the task has other work, and gets the fault at the next
                // attempt.
                Err(problem @ Fault::Retry(_)) => {
                    events.try_send(Event::Fault(problem)).ok();
                    RETRY_INTERVAL
                }
                Err(fault) => return drop(events.blocking_send(Event::Fault(fault))),
            };
            if started.recv_timeout(wait) == Err(RecvTimeoutError::Disconnected) {
                return;
            }
        }
    }

    fn discover(&mut self, saved: &Positions, assign: &Sender<Assignment>) -> Result<(), Fault> {
        self.match_topics().map_err(|fault| {
            if self.has_connected {
                fault
            } else {
                self.consumer.context().fatal_if_auth_failed(fault)
            }
        })?;
        if self.settings.topics.is_empty() && self.settings.has_end {
            return Err(Fault::Fatal("no topic matches `topic_pattern`".into()));
        }
        let (mut counts, mut problem) = (Vec::new(), None);
        for topic in &self.settings.topics {
            let found = client::look_up(self.consumer.client(), topic).map_err(|fault| {
                if self.has_connected {
                    fault
                } else {
                    self.consumer.context().fatal_if_auth_failed(fault)
                }
            })?;
            self.has_connected = true;
            let metadata = found.map_err(|code| {
                let is_mistake = self.settings.has_end && saved.is_empty() && self.seen.is_empty();
                match (client::unusable(topic, code), code) {
                    (why, Code::UnknownTopicOrPartition) if is_mistake => Fault::Fatal(why),
                    (why, _) => Fault::Retry(why),
                }
            })?;
            let partitions = metadata.topics()[0].partitions();
            let orphan = partitions.iter().find(|it| it.leader() < 0);
            problem = problem.or(orphan.map(|it| format!("{topic}/{} has no leader", it.id())));
            counts.push(partitions.len() as i32);
        }
        let has_grown = counts.iter().zip(&self.seen).any(|(count, (seen, _))| count > seen);
        let has_grown = has_grown || counts.len() > self.seen.len();
        if self.seen.is_empty() || (has_grown && !self.settings.has_end) {
            let (mut assignment, mut seen) = (Assignment::default(), Vec::new());
            let is_unread = |split: &&String| {
                position::parse_split(split)
                    .is_some_and(|(topic, _)| self.settings.topics.iter().all(|it| **it != *topic))
            };
            assignment.gone.extend(saved.keys().filter(is_unread).map(|it| Arc::from(&**it)));
            for (index, count) in counts.into_iter().enumerate() {
                seen.push(self.assign_new_partitions(index, count, saved, &mut assignment)?);
            }
            self.seen = seen;
            self.ends.add(&assignment.partitions);
            let partitions = assignment.partitions.clone();
            assign.send(assignment).map_err(|_| thread_has_stopped())?;
            reader::fetch(&self.consumer, &partitions)?;
        }
        self.consumer
            .context()
            .take_blocked_broker()
            .or(problem)
            .map_or(Ok(()), |it| Err(Fault::Retry(it)))
    }

    /// Adds this task's share of the new partitions of the topic at `index` to `assignment`.
    /// Returns the topic's new entry for `seen`.
    fn assign_new_partitions(
        &self,
        index: usize,
        count: i32,
        positions: &Positions,
        assignment: &mut Assignment,
    ) -> Result<(i32, TopicIdentity), Fault> {
        let (settings, topic) = (&self.settings, &self.settings.topics[index]);
        let identity = describe::identity(self.consumer.client(), topic)?;
        let (seen, earlier) = self.seen.get(index).copied().unwrap_or_default();
        if let Some(change) = identity.change_since(earlier) {
            return Err(reader::replaced(topic, change, settings.skips_gaps));
        }
        // Tasks list the topics at different moments, so under a pattern only the name is the same to all.
        let offset =
            if settings.pattern.is_some() { xxh3_64(topic.as_bytes()) >> 32 } else { index as u64 };
        let is_own = |number: &i32| {
            (*number as u64 + offset) % u64::from(self.tasks) == u64::from(self.task)
        };
        let (own, saved) =
            (Vec::from_iter((seen..count).filter(is_own)), position::of_topic(positions, topic)?);

        let absent = EndOffsets::default();
        let ends_at_open = self.ends_at_open[index].as_ref().map(|ends_at_open| {
            if identity.change_since(ends_at_open.identity).is_some() {
                &absent
            } else {
                ends_at_open
            }
        });
        let start_time = positions.get(&position::start_time_of(topic)).and_then(|it| it.as_int());
        let initializer = OffsetInitializer {
            settings,
            names: &self.names,
            lookup: OffsetLookup { consumer: &self.consumer, topic, count },
            identity,
            ends_at_open,
            is_new: self.listed.is_some_and(|(first, _)| {
                index >= first || (positions.contains_key(HAS_RUN) && start_time.is_none())
            }),
            was_absent: positions.contains_key(&position::absence_of(topic)),
            start_time: (start_time.or(ends_at_open.is_none().then_some(self.opened_at)))
                .filter(|_| settings.start.may_be_latest()),
            seen,
        };
        let mut unsaved = offset_committer::PositionsBySplit::new();
        for (number, position) in initializer.positions(&own, &saved)? {
            if saved.iter().all(|(it, _)| *it != number) && number < position.partitions {
                unsaved.insert(position::split_of(topic, number), position);
            }
            assignment.partitions.push(Partition::new(topic, number, position));
        }
        let gone = saved.iter().filter(|(number, position)| {
            *number >= count && is_own(number) && identity.change_since(position.identity).is_some()
        });
        assignment.gone.extend(gone.map(|(number, _)| position::split_of(topic, *number).into()));
        self.commit_start(&unsaved).map(|()| (count.max(seen), identity))
    }

    /// Commits a start that depends on the moment to the group, before anything is read, so that a
    /// crash cannot move the start.
    fn commit_start(&self, positions: &offset_committer::PositionsBySplit) -> Result<(), Fault> {
        let start_owner = match self.settings.start {
            Start::Latest => Some(&*self.names.spout),
            Start::Committed { or_latest: true } => None,
            _ => return Ok(()),
        };
        offset_committer::commit(&self.consumer, positions, start_owner).map_err(|error| {
            self.consumer.context().retry("commit its start to its `group`", error_cause(&error))
        })
    }
}
