//! Tells a topic from an earlier topic of the same name, or from one on another cluster.

use std::fmt;

use xxhash_rust::xxh3::xxh3_64;

/// Hashes of a topic's id and of its cluster's id. They are shorter than the ids because each
/// partition's position holds a copy. A hash is 0 if the brokers gave no id, as topics have none
/// before Kafka 2.8.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TopicIdentity {
    cluster: u32,
    topic: u64,
}

/// Why offsets that were saved earlier do not apply to a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TopicChange {
    Recreated,
    OtherCluster,
}

impl TopicIdentity {
    /// The hashes are a stored format.
    pub fn new(cluster_id: &str, topic_id: u128) -> Self {
        Self {
            cluster: if cluster_id.is_empty() { 0 } else { xxh3_64(cluster_id.as_bytes()) as u32 },
            topic: if topic_id == 0 { 0 } else { xxh3_64(&topic_id.to_be_bytes()) },
        }
    }

    /// Returns `None` if this is the same topic as `earlier`, or if the ids cannot tell.
    pub fn change_since(self, earlier: Self) -> Option<TopicChange> {
        let differ = |a: u64, b: u64| (a != 0 && b != 0).then_some(a != b);
        match (
            differ(self.topic, earlier.topic),
            differ(self.cluster.into(), earlier.cluster.into()),
        ) {
            (Some(false), _) => None,
            (_, Some(true)) => Some(TopicChange::OtherCluster),
            (Some(true), _) => Some(TopicChange::Recreated),
            (None, _) => None,
        }
    }

    pub fn to_bytes(self) -> Vec<u8> {
        [&self.cluster.to_be_bytes()[..], &self.topic.to_be_bytes()].concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (cluster, topic) = bytes.split_first_chunk()?;
        let topic = u64::from_be_bytes(topic.try_into().ok()?);
        Some(Self { cluster: u32::from_be_bytes(*cluster), topic })
    }

    /// Reads what `Display` writes.
    pub fn parse(text: &str) -> Option<Self> {
        let (cluster, topic) = text.split_once('-')?;
        let cluster = u32::from_str_radix(cluster, 16).ok()?;
        Some(Self { cluster, topic: u64::from_str_radix(topic, 16).ok()? })
    }
}

impl fmt::Display for TopicIdentity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}-{:x}", self.cluster, self.topic)
    }
}

impl TopicChange {
    pub fn explain(self, topic: &str) -> String {
        match self {
            Self::Recreated => format!(
                "the topic `{topic}` has been deleted and made anew since it was read, so its offsets do not apply"
            ),
            Self::OtherCluster => format!(
                "the topic `{topic}` is on another cluster than when it was read, so its offsets do not apply"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn topics_are_told_apart_by_whichever_ids_the_brokers_give() {
        let change =
            |(a, b), (c, d)| TopicIdentity::new(c, d).change_since(TopicIdentity::new(a, b));
        assert_eq!(change(("x", 1), ("x", 1)), None);
        assert_eq!(change(("x", 1), ("x", 2)), Some(TopicChange::Recreated));
        assert_eq!(change(("x", 1), ("y", 2)), Some(TopicChange::OtherCluster));
        assert_eq!(change(("x", 0), ("y", 0)), Some(TopicChange::OtherCluster));
        // Brokers that are upgraded give their topics ids, and the first release saved none.
        assert_eq!((change(("x", 0), ("x", 1)), change(("", 0), ("x", 1))), (None, None));
    }

    #[test]
    fn the_hashes_never_change() {
        assert_eq!(TopicIdentity::new("cluster", 7).to_string(), "2954722a-fde1f33f23557a90");
    }
}
