//! The Java classes for which Gale has a replacement.

use gale_operator::{Role, is_near};

use crate::diagnostic::Problems;
use crate::mapping::Name;

/// Storm's package, and its name before Storm 1.0.
const PACKAGES: [&str; 2] = ["org.apache.storm.", "backtype.storm."];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Shell,
    KafkaSpout,
    TestWordSpout,
    TestWordCounter,
    LogInfoBolt,
}

const KNOWN: [(&str, Role, Class); 6] = [
    ("kafka.spout.KafkaSpout", Role::Spout, Class::KafkaSpout),
    ("flux.wrappers.spouts.FluxShellSpout", Role::Spout, Class::Shell),
    ("flux.wrappers.bolts.FluxShellBolt", Role::Bolt, Class::Shell),
    ("testing.TestWordSpout", Role::Spout, Class::TestWordSpout),
    ("testing.TestWordCounter", Role::Bolt, Class::TestWordCounter),
    ("flux.wrappers.bolts.LogInfoBolt", Role::Bolt, Class::LogInfoBolt),
];

impl Class {
    pub fn of(name: &Name<'_>, role: Role, problems: &Problems) -> Option<Self> {
        let within = PACKAGES.iter().find_map(|package| name.text.strip_prefix(package));
        match KNOWN.iter().find(|(known, ..)| Some(*known) == within) {
            Some(&(_, its_role, class)) if its_role == role => return Some(class),
            Some((_, other, _)) => {
                let message = format!("`{}` is a {other}, not a {role}", simple_name(name.text));
                problems.add(&name.span, message, format!("move it under `{other}s`"));
            }
            None => {
                let message = format!("the Java class `{}` needs its jar", name.text);
                problems.add(&name.span, message, advice(name.text, role));
            }
        }
        None
    }

    /// The built-in that replaces the class.
    pub fn built_in(self) -> Option<&'static str> {
        match self {
            Self::Shell => None,
            Self::KafkaSpout => Some("kafka"),
            Self::TestWordSpout => Some("test-words"),
            Self::TestWordCounter => Some("test-word-counter"),
            Self::LogInfoBolt => Some("console"),
        }
    }
}

fn advice(class: &str, role: Role) -> String {
    let is_meant = |known: &str| {
        PACKAGES.iter().any(|package| class.starts_with(package))
            && is_near(simple_name(class), simple_name(known))
    };
    if let Some((known, ..)) = KNOWN.iter().find(|(known, its, _)| *its == role && is_meant(known))
    {
        return format!("did you mean `{}{known}`?", PACKAGES[0]);
    }
    "add `--jar APP.jar`, with which Storm's own Flux reads this file".into()
}

fn simple_name(class: &str) -> &str {
    class.rsplit('.').next().unwrap_or(class)
}
