//! Delivers a batch of messages to the brokers, and finds those that the brokers will never accept.
//! Every call blocks.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use gale_operator::Fault;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::Producer as _;

use super::message::Message;
use super::producer::Producer;
use super::refusal::{Refusal, RefusalPolicy, TopicRules, is_about_content, is_about_size};
use crate::describe;

/// How many bytes are sent in one round, before the brokers' answers are awaited.
pub const ROUND_BYTES: usize = 4 << 20;

/// Why each message was refused, by its index.
pub type RefusedMessages = BTreeMap<usize, String>;

/// The progress of one batch of messages. Each message is known by its index in the batch.
pub struct Delivery<'a> {
    pub topic: &'a str,
    messages: &'a [Message<'a>],
    unsent: VecDeque<usize>,
    /// The messages of a round that was refused. Each is sent again alone, to see whether it was
    /// the cause.
    suspects: BTreeSet<usize>,
    pub refused: RefusedMessages,
    /// The topic's rules, as read at the last refusal.
    rules: Option<TopicRules>,
    /// Whether the topic has accepted a message while `rules` held.
    pub has_accepted: bool,
    /// The size of a round, which is lowered until a round fits the topic's limit on a batch.
    pub round_bytes: usize,
}

impl<'a> Delivery<'a> {
    pub fn new(topic: &'a str, messages: &'a [Message<'a>], round_bytes: usize) -> Self {
        let (unsent, suspects, refused) =
            ((0..messages.len()).collect(), BTreeSet::new(), RefusedMessages::new());
        Self {
            topic,
            messages,
            unsent,
            suspects,
            refused,
            rules: None,
            has_accepted: false,
            round_bytes,
        }
    }

    pub fn is_sent(&self) -> bool {
        self.unsent.is_empty()
    }

    /// Marks every message as unsent, for a new transaction after one that was aborted with no
    /// message refused.
    pub fn start_over(&mut self) {
        self.unsent = (0..self.messages.len()).collect();
    }

    /// Returns whether all the unsent messages have arrived. Each failure narrows down the cause,
    /// so calling this in a loop comes to an end.
    pub fn send_until_failure(
        &mut self,
        producer: &Producer,
        policy: &RefusalPolicy,
    ) -> Result<bool, Fault> {
        while !self.is_sent() {
            if !self.send_round(producer, policy)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Sends one round, and puts back the messages that neither arrived nor were refused.
    fn send_round(&mut self, producer: &Producer, policy: &RefusalPolicy) -> Result<bool, Fault> {
        let ((round, bytes), topic, messages) = (self.take_round(), self.topic, self.messages);
        let failures =
            producer.send(topic, round.iter().map(|&index| (index, &messages[index])))?;
        self.has_accepted |= failures.len() < round.len();
        // Once a transaction has failed, librdkafka purges its messages, which says nothing of the cause.
        let is_purge = |code| matches!(code, Code::PurgeQueue | Code::PurgeInflight);
        let most_specific =
            failures.iter().map(|(_, code)| *code).min_by_key(|code| is_purge(*code));
        let Some(first) = most_specific else { return Ok(true) };
        let is_refusal = |code| is_about_size(code) || is_about_content(code);
        let Some(&(index, code)) = failures.iter().find(|(_, code)| is_refusal(*code)) else {
            let doing = format!("write to `{topic}`");
            return Err(match is_purge(first).then(|| producer.transaction_error()).flatten() {
                Some(error) => producer.retry(&doing, &error),
                None => producer.inner.context().retry(&doing, first),
            });
        };
        for &(index, code) in failures.iter().rev() {
            self.unsent.push_front(index);
            self.suspects.extend((is_about_content(code) || round.len() == 1).then_some(index));
        }

        // A refusal is judged only by rules that were the same before and after it, since the
        // topic's configuration may change.
        let rules = TopicRules::read(&describe::config(producer.inner.client(), topic)?);
        if round.len() > 1 && failures.iter().any(|(_, code)| is_about_size(*code)) {
            self.round_bytes = rules.max_bytes.unwrap_or(usize::MAX).min(bytes / 2);
        }
        let earlier = self.rules.replace(rules);
        self.has_accepted &= earlier.is_none_or(|earlier| earlier == rules);
        let keyless = self.unsent.iter().copied().filter(|&it| rules.lacks_key(&messages[it]));
        let keyless = Vec::from_iter(keyless.filter(|_| code == Code::InvalidRecord));
        if !keyless.is_empty() {
            self.refuse(&keyless, code, "it has no key, and the topic is compacted", policy)?;
        } else if round.len() == 1 && earlier == Some(rules) {
            self.refuse(&[index], code, &code.to_string(), policy)?;
        }
        Ok(false)
    }

    /// Gives up on these messages, unless the topic is at fault.
    fn refuse(
        &mut self,
        indexes: &[usize],
        code: Code,
        why: &str,
        policy: &RefusalPolicy,
    ) -> Result<(), Fault> {
        let (topic, messages) = (self.topic, self.messages);
        let cause = format!("Kafka refuses it for `{topic}`: {why}");
        self.refused.extend(indexes.iter().map(|&index| (index, cause.clone())));
        self.unsent.retain(|index| !self.refused.contains_key(index));
        let rules = self.rules.unwrap_or_default();
        let mut others =
            messages.iter().enumerate().filter(|(it, _)| !self.refused.contains_key(it));
        let fault = policy.topic_fault(Refusal {
            code,
            message: &messages[indexes[0]],
            rules,
            has_accepted: self.has_accepted,
            count: self.refused.len(),
            has_admissible: others.any(|(_, message)| rules.admit(message)),
        });
        fault.map_or(Ok(()), |it| {
            Err(Fault::Retry(format!("cannot write to `{topic}`: {code}; {it}")))
        })
    }

    /// Takes the messages of the next round, and returns them with their size.
    fn take_round(&mut self) -> (Vec<usize>, usize) {
        let (mut round, mut bytes) = (Vec::new(), 0);
        while let Some(&index) = self.unsent.front() {
            let (size, is_suspect) = (self.messages[index].size(), self.suspects.contains(&index));
            if !round.is_empty() && (is_suspect || bytes + size > self.round_bytes) {
                break;
            }
            round.extend(self.unsent.pop_front());
            bytes += size;
            if self.suspects.remove(&index) {
                break;
            }
        }
        (round, bytes)
    }
}
