use std::collections::HashMap;
use std::fs::OpenOptions;
use std::io::Write;

use gale_testbed::wait_for;
use serde_json::Value;

use super::{root, run};
use crate::public_data;
use crate::scratch::{Scratch, example, records};

/// Whether each message is judged rightly by a model of those before it.
fn marks(feedback: &str) -> Vec<bool> {
    let (mut messages, mut lengths) = ([0.0_f64; 2], [0.0; 2]);
    let mut counts = HashMap::<String, [f64; 2]>::new();
    let mark = |line: &str| {
        let (label, text) = line.split_once('\t').unwrap();
        let (label, text) = (usize::from(label == "spam"), text.to_lowercase());
        let words =
            text.split(|it: char| !(it.is_alphabetic() || it.is_ascii_digit() || it == '_'));
        let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
        let [ham, spam] = [0, 1].map(|class| {
            let known = words.iter().filter_map(|word| counts.get(*word));
            let chances =
                known.map(|it| (it[class] + 1.0) / (lengths[class] + counts.len() as f64));
            (messages[class] + 1.0).ln() + chances.map(f64::ln).sum::<f64>()
        });
        messages[label] += 1.0;
        lengths[label] += words.len() as f64;
        words.iter().for_each(|word| counts.entry((*word).into()).or_default()[label] += 1.0);
        usize::from(spam > ham) == label
    };
    feedback.lines().map(mark).collect()
}

/// Gives the accuracy.
fn check(feedback: &str, printed: &[Value]) -> f64 {
    let score = printed.iter().rfind(|it| it.get("accuracy").is_some()).unwrap();
    let marks = marks(feedback);
    assert_eq!(score["messages"], marks.len());
    assert_eq!(score["right"], marks.iter().filter(|is_right| **is_right).count());
    score["accuracy"].as_f64().unwrap()
}

#[test]
fn it_judges_each_message_by_the_feedback_before_it() {
    let (scratch, mut rng) = (root(), fastrand::Rng::with_seed(1));
    let printed = run(&scratch, "spam", &[]);
    check(&scratch.read("topologies/spam/feedback.tsv"), &printed);
    let verdicts = printed.iter().filter(|it| it.get("verdict").is_some());
    assert_eq!(verdicts.count(), scratch.read("topologies/spam/inbox.txt").lines().count());

    // The labels share most of their words, so that a small fault in the model changes the score.
    let feedback = String::from_iter((0..300).map(|_| {
        let (label, first) = if rng.u8(..3) == 0 { ("spam", 20) } else { ("ham", 0) };
        let words = (0..rng.u8(1..8)).map(|_| format!("W{} ", first + rng.u8(..100)));
        format!("{label}\t{}\n", String::from_iter(words))
    }));
    scratch.write("in.tsv", &feedback);
    check(&feedback, &run(&scratch, "spam", &["input=in.tsv", "inbox=/dev/null"]));
}

#[test]
#[ignore = "needs PUBLIC_DATA"]
fn it_judges_97_in_100_real_messages_rightly() {
    let (scratch, file) = (root(), public_data::file("sms-spam.tsv"));
    let printed = run(&scratch, "spam", &[&format!("input={file}"), "tasks=1"]);
    assert!(check(&scratch.read(&file), &printed) >= 0.97);
}

fn append(scratch: &Scratch, name: &str, text: &str) {
    let mut file = OpenOptions::new().create(true).append(true).open(scratch.path(name)).unwrap();
    file.write_all(text.as_bytes()).unwrap();
}

#[test]
fn feedback_changes_the_verdict_of_every_task_while_it_runs() {
    let (scratch, file) = (Scratch::new(), example("spam"));
    let files = ["--set=input=feedback.tsv", "--set=inbox=inbox.txt", "--set=output=out.jsonl"];
    let live = ["run", &file, "--set=follow=true", "--set=inbox_per_second=1000"];
    let gale = scratch.start(&[&live[..], &files].concat());
    let inbox = String::from_iter((0..20).map(|n| format!("Buy gold {n}\n")));
    for (round, label, lessons) in [(0, "ham", 1), (1, "spam", 4)] {
        append(&scratch, "feedback.tsv", &format!("{label}\tbuy GOLD\n").repeat(round * 2 + 1));
        // The score is printed after a checkpoint, and by then every task has learned.
        let score = format!("\"messages\":{lessons},");
        wait_for(&score, || gale.stdout().contains(&score).then_some(()));
        append(&scratch, "inbox.txt", &inbox);
        let verdicts = wait_for("the verdicts", || {
            let text = std::fs::read_to_string(scratch.path("out.jsonl")).ok()?;
            (text.matches('\n').count() == 20 * (round + 1)).then(|| records(&text))
        });
        let is_expected = |it: &Value| it["verdict"] == label && it["learned"] == lessons;
        assert!(verdicts[20 * round..].iter().all(is_expected), "{verdicts:?}");
    }
}
