//! Decides whether a refused message is at fault and becomes a dead letter, or the topic is at
//! fault and the bolt retries.

use std::collections::BTreeMap;

use gale_tuple::Time;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::message::Message;

/// A batch's header takes 61 bytes, so a limit below this leaves room for hardly any message.
const TINY_LIMIT: usize = 256;

pub fn is_about_size(code: Code) -> bool {
    matches!(code, Code::MessageSizeTooLarge | Code::MessageBatchTooLarge)
}

pub fn is_about_content(code: Code) -> bool {
    matches!(code, Code::InvalidRecord | Code::InvalidTimestamp)
}

/// What a topic's configuration asks of each message. A part is `None` if the brokers do not say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TopicRules {
    pub max_bytes: Option<usize>,
    is_compacted: Option<bool>,
    /// How many milliseconds a message's time may be before the broker's clock, and after it.
    max_before: Option<i64>,
    max_after: Option<i64>,
}

impl TopicRules {
    pub fn read(config: &BTreeMap<String, String>) -> Self {
        let millis = |name: &str| {
            config.get(name).or(config.get("message.timestamp.difference.max.ms"))?.parse().ok()
        };
        Self {
            max_bytes: config.get("max.message.bytes").and_then(|it| it.parse().ok()),
            is_compacted: config.get("cleanup.policy").map(|it| it.contains("compact")),
            max_before: millis("message.timestamp.before.max.ms"),
            max_after: millis("message.timestamp.after.max.ms"),
        }
    }

    pub fn lacks_key(&self, message: &Message<'_>) -> bool {
        self.is_compacted == Some(true) && message.key.is_none()
    }

    /// Whether the message, uncompressed, satisfies all the rules that are known.
    pub fn admit(&self, message: &Message<'_>) -> bool {
        let ahead = message.time.map_or(0, |millis| millis.saturating_sub(Time::now().0 / 1000));
        !self.lacks_key(message)
            && self.max_bytes.is_none_or(|most| message.least_size() <= most)
            && self.max_before.is_none_or(|most| ahead.saturating_neg() <= most)
            && self.max_after.is_none_or(|most| ahead <= most)
    }
}

/// What is known when a broker has refused one message of a delivery.
pub struct Refusal<'a> {
    pub code: Code,
    pub message: &'a Message<'a>,
    pub rules: TopicRules,
    /// Whether the topic has accepted any other message of the delivery.
    pub has_accepted: bool,
    /// How many messages of the delivery have been refused, this one included.
    pub count: usize,
    /// Whether another message, which has not been refused, satisfies all the rules that are known.
    pub has_admissible: bool,
}

/// Decides between a refused message and its topic, from the bolt's options and recent refusals.
pub struct RefusalPolicy {
    /// Whether the bolt has the options `key` and `time`. Without such an option all messages are
    /// alike in that respect, so no single one can be at fault.
    pub has_key: bool,
    pub has_time: bool,
    /// The option `max_refusals`.
    pub max_in_a_row: usize,
    /// How many messages have become dead letters since the topic last accepted one.
    pub in_a_row: usize,
}

impl RefusalPolicy {
    /// Returns why the topic is at fault, or `None` if the message is at fault.
    pub fn topic_fault(&self, refusal: Refusal<'_>) -> Option<String> {
        let Refusal { code, message, rules, has_accepted, count, has_admissible } = refusal;
        if code == Code::InvalidRecord
            && !self.has_key
            && rules.is_compacted.unwrap_or(!has_accepted)
        {
            return Some(
                "a compacted topic takes no message without a key; give the bolt a `key`".into(),
            );
        }
        if code == Code::InvalidTimestamp && !self.has_time {
            return Some("this machine's clock and the broker's are too far apart".into());
        }
        if has_accepted || (!rules.admit(message) && has_admissible) {
            return None;
        }
        let limit = rules.max_bytes.unwrap_or(message.least_size());
        if is_about_size(code) && limit < TINY_LIMIT {
            return Some(format!(
                "the topic's `max.message.bytes` is at most {limit}, which no message fits"
            ));
        }
        // A message that breaks a rule by its own size, key or time is at fault, however many do so.
        let is_unexplained = rules.admit(message);
        (is_unexplained && self.in_a_row + count > self.max_in_a_row).then(|| {
            format!(
                "it has refused more than {} messages in a row; if they are at fault, raise `max_refusals`",
                self.max_in_a_row
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLICY: RefusalPolicy =
        RefusalPolicy { has_key: true, has_time: true, max_in_a_row: 10, in_a_row: 0 };

    fn message(bytes: usize) -> Message<'static> {
        Message { payload: Some(&[0; 5000][..bytes]), key: None, time: None, headers: Vec::new() }
    }

    /// Whether the topic is at fault for refusing the first of these messages, having accepted
    /// none.
    fn is_topic_fault(
        policy: &RefusalPolicy,
        config: &[(&str, &str)],
        code: Code,
        all: &[Message<'_>],
    ) -> bool {
        let config = config.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let rules = TopicRules::read(&config);
        let has_admissible = all[1..].iter().any(|it| rules.admit(it));
        let refusal = Refusal {
            code,
            message: &all[0],
            rules,
            has_accepted: false,
            count: 1,
            has_admissible,
        };
        policy.topic_fault(refusal).is_some()
    }

    #[test]
    fn a_tiny_limit_is_the_topics_fault_unless_another_message_fits() {
        let (code, tiny) = (Code::MessageSizeTooLarge, [("max.message.bytes", "100")]);
        assert!(is_topic_fault(&POLICY, &tiny, code, &[message(5000), message(50)]));
        assert!(!is_topic_fault(&POLICY, &tiny, code, &[message(5000), message(20)]));
        assert!(!is_topic_fault(&POLICY, &[("max.message.bytes", "1000")], code, &[message(5000)]));
        assert!(is_topic_fault(&POLICY, &[], code, &[message(50)]));
        assert!(!is_topic_fault(&POLICY, &[], code, &[message(5000)]));
    }

    #[test]
    fn what_the_bolt_gives_no_message_is_no_messages_fault() {
        let (bare, one) =
            (RefusalPolicy { has_key: false, has_time: false, ..POLICY }, [message(1)]);
        for config in [&[("cleanup.policy", "compact,delete")][..], &[]] {
            assert!(is_topic_fault(&bare, config, Code::InvalidRecord, &one));
            assert!(!is_topic_fault(&POLICY, config, Code::InvalidRecord, &one));
        }
        assert!(is_topic_fault(&bare, &[], Code::InvalidTimestamp, &one));
        assert!(!is_topic_fault(&POLICY, &[], Code::InvalidTimestamp, &one));
    }

    #[test]
    fn refusals_in_a_row_are_the_topics_fault_unless_its_rules_explain_them() {
        let (at_limit, code) = (RefusalPolicy { in_a_row: 10, ..POLICY }, Code::InvalidTimestamp);
        let old = [Message { time: Some(1), ..message(1) }];
        assert!(is_topic_fault(&at_limit, &[], code, &old));
        assert!(!is_topic_fault(&RefusalPolicy { in_a_row: 9, ..POLICY }, &[], code, &old));
        assert!(!is_topic_fault(
            &at_limit,
            &[("message.timestamp.before.max.ms", "1000")],
            code,
            &old
        ));
    }
}
