//! The files in deploy/ name only flags, variables and metrics that the binary has.

use std::collections::BTreeSet;
use std::fs;

use gale_testbed::{Cluster, Layout, http};

use crate::scratch::{Scratch, checkout, gale};

/// Each file that starts a daemon, the daemon, and the texts between which its settings are.
const DAEMONS: [(&str, &str, &str, &str); 8] = [
    ("compose/compose.yaml", "nimbus", "x-nimbus:", "healthcheck:"),
    ("compose/compose.yaml", "supervisor", "x-supervisor:", "healthcheck:"),
    ("kubernetes/nimbus.yaml", "nimbus", "containers:", "volumes:"),
    ("kubernetes/supervisor.yaml", "supervisor", "containers:", "volumes:"),
    ("systemd/gale-nimbus.service", "nimbus", "[Service]", "[Install]"),
    ("systemd/gale-supervisor.service", "supervisor", "[Service]", "[Install]"),
    ("systemd/nimbus.env", "nimbus", "#", "#AWS_"),
    ("systemd/supervisor.env", "supervisor", "#", "\"\n"),
];

fn read(file: &str) -> String {
    fs::read_to_string(checkout().join("deploy").join(file)).unwrap()
}

fn words_beginning<'a>(prefix: &str, text: &'a str) -> BTreeSet<&'a str> {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '-' && it != '_');
    words.filter(|word| word.starts_with(prefix)).collect()
}

#[test]
fn each_daemon_has_the_flags_and_variables_that_it_is_given() {
    let scratch = Scratch::new();
    for (file, daemon, from, to) in DAEMONS {
        let text = read(file);
        let settings = text.split_once(from).unwrap().1.split_once(to).unwrap().0;
        let given = &words_beginning("--", settings) | &words_beginning("GALE_", settings);
        assert!(!given.is_empty(), "{file} gives {daemon} nothing");

        let help = scratch.gale(&[daemon, "--help"]).ok().stdout;
        // Commands that are run in a daemon's container read its variables too.
        let command_help = scratch.gale(&["cluster", "--help"]).ok().stdout;
        let variables = &words_beginning("GALE_", &help) | &words_beginning("GALE_", &command_help);
        let unknown = &(&given - &words_beginning("--", &help)) - &variables;
        assert!(unknown.is_empty(), "{file} gives {daemon} {unknown:?}");
    }
}

#[test]
fn nimbus_declares_each_metric_of_the_dashboard_and_the_alerts() {
    let cluster = Cluster::start(&gale(), Layout { supervisors: 1, ..Layout::SMALL });
    let metrics = http(cluster.nimbus[0].address, "GET /metrics", &[], "").is(200, "# EOF").body;
    let families = metrics.lines().filter_map(|it| it.strip_prefix("# TYPE ")?.split_once(' '));
    let declared: BTreeSet<String> = families
        .flat_map(|(name, kind)| {
            let suffixes: &[&str] = match kind {
                "counter" => &["_total"],
                "histogram" => &["_bucket", "_count", "_sum"],
                _ => &[""],
            };
            suffixes.iter().map(move |suffix| format!("{name}{suffix}"))
        })
        .collect();

    for file in ["monitoring/dashboard.json", "monitoring/alerts.yaml"] {
        let text = read(file);
        let mut used = words_beginning("gale_", &text);
        assert!(!used.is_empty(), "{file} has no metrics");
        used.retain(|name| !declared.contains(*name));
        assert!(used.is_empty(), "{file} has {used:?}");
    }
}
