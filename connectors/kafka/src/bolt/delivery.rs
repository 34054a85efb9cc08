//! Gets some messages to the brokers, and finds those that they will never take. Its calls block.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use gale_operator::Fault;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::Producer as _;

use super::message::Message;
use super::producer::Producer;
use super::refusal::{Refusal, RefusalPolicy, TopicRules, is_about_content, is_about_size};
use crate::describe;

/// How much is sent before its answers are waited for.
pub const ROUND_BYTES: usize = 4 << 20;

/// Why each message was refused, by its index.
pub type RefusedMessages = BTreeMap<usize, String>;

/// Some messages on their way, each known by its index.
pub struct Delivery<'a> {
    pub topic: &'a str,
    messages: &'a [Message<'a>],
    unsent: VecDeque<usize>,
    /// Those that were in a batch that was refused. Each is sent alone, to see if it was the cause.
    suspects: BTreeSet<usize>,
    pub refused: RefusedMessages,
    /// The topic's, as of the last refusal.
    rules: Option<TopicRules>,
    /// Whether the topic has taken a message under those rules.
    pub has_accepted: bool,
    /// Lowered until what is sent together fits the topic's limit on a batch.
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

    /// For a new transaction, after one that was aborted with no message refused.
    pub fn start_over(&mut self) {
        self.unsent = (0..self.messages.len()).collect();
    }

    /// Says whether all that were left have arrived. If not, it has learnt something, so that trying
    /// again comes to an end.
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

    /// Sends the first few that are left, and puts back those that neither arrive nor are refused.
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

        // A refusal is judged only by rules that held both before and after it.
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

    /// The next ones to send together, and their size.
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
