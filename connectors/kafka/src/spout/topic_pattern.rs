//! The option `topic_pattern`, and the topics that match it.

use std::sync::Arc;

use gale_operator::{Fault, Options};
use rdkafka::consumer::Consumer as _;
use regex::Regex;

use super::Consumer;
use crate::client::{REQUEST_TIMEOUT, error_cause};

/// The name of the split which records that the spout has run, so that a topic with no position has
/// been created since, and all its messages are new. The name is a stored format.
pub const HAS_RUN: &str = "*/seen";

pub struct TopicPattern(Regex);

impl TopicPattern {
    pub fn read(options: &mut Options<'_>) -> Option<Self> {
        let written = options.text("topic_pattern")?;
        if options.has("topic") {
            options.refuse("topic_pattern", "the spout has `topic` too", "keep one of the two");
        }
        if written.contains("${") {
            return None;
        }
        let help = r"write a regular expression for the whole name, such as `orders\..*`";
        let whole = Regex::new(written).and_then(|_| Regex::new(&format!("^(?:{written})$")));
        let last_line = |error: regex::Error| {
            error.to_string().lines().last().unwrap_or_default().replace("error: ", "")
        };
        whole
            .map(Self)
            .map_err(|error| options.refuse("topic_pattern", last_line(error), help))
            .ok()
    }

    /// The topics that match now, in order. Kafka's own topics never do.
    pub fn topics(&self, consumer: &Consumer) -> Result<Vec<Arc<str>>, Fault> {
        let metadata = consumer.fetch_metadata(None, REQUEST_TIMEOUT);
        let metadata = metadata
            .map_err(|error| consumer.context().retry("list the topics", error_cause(&error)))?;
        let names = metadata.topics().iter().map(|it| it.name());
        let mut topics = Vec::from_iter(
            names.filter(|it| !it.starts_with("__") && self.0.is_match(it)).map(Arc::from),
        );
        topics.sort_unstable();
        Ok(topics)
    }
}
