//! A seeded simulation of output in whole files: commits that are cut short and repeated, crashes,
//! changes of parallelism and upkeep, on a real folder. And the fixtures of its stored formats.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use bytes::Bytes;
use fastrand::Rng;
use futures_util::future::join_all;
use gale_operator::testing::{Drained, feed_stamped};
use gale_operator::{Bolt, Gate, Kind, Next, OpenContext, Operator, Positions, Spout, Stamp};
use gale_tuple::abi::{Input, Setup, Stream};
use gale_tuple::{Field, Time, Type, Value};

use super::log::{Log, now};
use super::upkeep::Upkeep;
use crate::bolt::FileBoltKind;
use crate::spout::FileSpoutKind;
use crate::store::{S3Options, Store};

const KEYS: i64 = 5;

/// The options of a writer and of a reader.
type Layout = [&'static [(&'static str, &'static str)]; 2];

const TABLE: Layout = [
    &[("path", "out"), ("format", "delta"), ("key", "key")],
    &[("path", "out"), ("format", "delta")],
];
const PARTITIONS: Layout =
    [&[("path", "out/k={key}/part.jsonl.gz")], &[("path", "out"), ("format", "jsonl")]];

fn gate(folder: &Path) -> Gate {
    Gate::default().within(folder.to_str().unwrap())
}

fn opening(folder: &Path, options: &[(&str, &str)], task: u32, tasks: u32) -> OpenContext {
    let fields = vec![Field::new("key", Type::Int), Field::new("at", Type::Time)];
    let setup = Setup {
        options: Value::map(options.iter().map(|(name, value)| (*name, (*value).into()))),
        inputs: vec![Input { fields: fields.clone(), ..Input::default() }],
        streams: vec![Stream::new(Stream::DEFAULT, fields)],
        task,
        tasks,
        ..Setup::default()
    };
    OpenContext {
        setup,
        gate: gate(folder),
        stages: true,
        event_time_field: Some("at".into()),
        ..OpenContext::default()
    }
}

async fn writers(folder: &Path, layout: Layout, tasks: u32) -> Vec<Box<dyn Bolt>> {
    let open = async |task| match FileBoltKind
        .open(&opening(folder, layout[0], task, tasks))
        .await
        .unwrap()
    {
        Operator::Bolt(bolt) => bolt,
        Operator::Spout(_) => unreachable!(),
    };
    join_all((0..tasks).map(open)).await
}

async fn reader(
    folder: &Path,
    layout: Layout,
    [task, tasks]: [u32; 2],
    saved: &Positions,
) -> Box<dyn Spout> {
    let Operator::Spout(mut spout) =
        FileSpoutKind.open(&opening(folder, layout[1], task, tasks)).await.unwrap()
    else {
        unreachable!()
    };
    spout.start(saved).await.unwrap();
    spout
}

async fn commit(bolt: &mut Box<dyn Bolt>, piece: Bytes) {
    bolt.sink_writer().unwrap().committer().commit(piece).await.unwrap();
}

/// Row `n` has the key `n % KEYS` and the time `n`. Returns each task's piece, if it has one.
async fn stage(bolts: &mut [Box<dyn Bolt>], rows: std::ops::Range<i64>) -> Vec<Bytes> {
    for n in rows.clone() {
        let bolt = &mut bolts[(n % KEYS) as usize % bolts.len()];
        feed_stamped(&mut **bolt, 0, &[(n % KEYS, Time(n))], &[Stamp { time: n, ..Stamp::NONE }])
            .await
            .unwrap();
    }
    let take = |bolt: &mut Box<dyn Bolt>| {
        let sink = bolt.sink_writer().unwrap();
        sink.note_watermark(Time(rows.end));
        (sink.staged_bytes() > 0).then(|| sink.take_staged().into())
    };
    bolts.iter_mut().filter_map(take).collect()
}

/// Reads on from `saved` with so many tasks, each for at most `calls` calls, and adds each row's time.
async fn read(
    folder: &Path,
    layout: Layout,
    (tasks, calls): (u32, impl Fn() -> usize),
    saved: &mut Positions,
    times: &mut Vec<i64>,
) {
    let before = saved.clone();
    for task in 0..tasks {
        let (mut spout, mut rows) =
            (reader(folder, layout, [task, tasks], &before).await, Drained::default());
        for _ in 0..calls() {
            let next = rows.pull(&mut *spout, 3).await.unwrap();
            for row in rows.rows.drain(..) {
                let Value::Time(Time(time)) = row[1] else { unreachable!() };
                assert!(
                    spout.watermark().is_none_or(|it| it <= time),
                    "row {time} is behind the watermark"
                );
                times.push(time);
            }
            if next == Next::Ended {
                break;
            }
        }
        saved.extend(spout.positions());
    }
}

async fn simulate(layout: Layout, seed: u64) {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), Rng::with_seed(seed));
    let (folder, mut written) = (folder.path(), 0);
    let (mut bolts, mut saved, mut times) =
        (writers(folder, layout, 2).await, Positions::new(), Vec::new());
    let log =
        Log { store: Store::open("out/", &S3Options::default(), &gate(folder)).await.unwrap() };
    let mut upkeep = Upkeep::new(log.clone(), Some(std::time::Duration::ZERO));
    for _ in 0..12 {
        let end = written + rng.i64(1..20);
        let pieces = stage(&mut bolts, std::mem::replace(&mut written, end)..end).await;
        while rng.u8(..3) == 0 {
            // A crash cuts some commits short, and loses rows that no checkpoint has.
            for (bolt, piece) in bolts.iter_mut().zip(&pieces) {
                let (mut committing, mut polls) =
                    (Box::pin(commit(bolt, piece.clone())), rng.u32(..30));
                std::future::poll_fn(|context| match polls.checked_sub(1) {
                    Some(left) => (polls = left, committing.as_mut().poll(context)).1,
                    None => ().into(),
                })
                .await;
            }
            stage(&mut bolts, end..end + 3).await;
            bolts = writers(folder, layout, rng.u32(1..4)).await;
        }
        let mut committers = Vec::from_iter(
            (0..pieces.len())
                .map(|it| it % bolts.len())
                .collect::<Vec<_>>()
                .into_iter()
                .map(|it| bolts[it].sink_writer().unwrap().committer()),
        );
        let commits = committers
            .iter_mut()
            .zip(pieces)
            .map(async |(committer, piece)| committer.commit(piece).await.unwrap());
        join_all(commits).await;

        let calls = std::cell::RefCell::new(rng.fork());
        read(
            folder,
            layout,
            (rng.u32(1..5), || calls.borrow_mut().usize(..25)),
            &mut saved,
            &mut times,
        )
        .await;
        // Only entries that every shard has passed expire.
        let slowest =
            saved.values().map(|it| it.get("entry").and_then(Value::as_int)).min().flatten();
        if let Some(entry) = log
            .entry(slowest.unwrap_or(0).cast_unsigned())
            .await
            .unwrap()
            .filter(|_| slowest.is_some())
        {
            upkeep.round(entry.time.min(now())).await.unwrap();
        }
    }
    read(folder, layout, (1, || usize::MAX), &mut saved, &mut times).await;
    if layout == PARTITIONS {
        times.sort_unstable();
    }
    let mut by_key = BTreeMap::<i64, Vec<i64>>::new();
    times.into_iter().for_each(|n| by_key.entry(n % KEYS).or_default().push(n));
    let expected =
        (0..KEYS).map(|key| (key, Vec::from_iter((key..written).step_by(KEYS as usize))));
    assert_eq!(by_key, BTreeMap::from_iter(expected), "seed {seed}");
}

#[tokio::test]
async fn a_table_gives_each_row_once_and_each_key_in_order() {
    for seed in 0..20 {
        simulate(TABLE, seed).await;
    }
}

#[tokio::test]
async fn a_table_that_is_deleted_at_any_step_of_a_commit_is_begun_again_whole() {
    for step in 0.. {
        let folder = tempfile::tempdir().unwrap();
        let (folder, mut polls) = (folder.path(), 0);
        // The first task's upkeep would race with the deletion, so the second task writes.
        let mut bolts = writers(folder, TABLE, 2).await.split_off(1);
        for rows in [0..1, 1..2, 2..3, 3..4] {
            let piece = stage(&mut bolts, rows.clone()).await.remove(0);
            let mut committing = Box::pin(commit(&mut bolts[0], piece));
            // A commit is polled when a call to the store has ended, so none is under way then.
            std::future::poll_fn(|context| {
                if rows.start == 2 {
                    if polls == step {
                        fs::rename(folder.join("out"), folder.join("deleted")).unwrap();
                    }
                    polls += 1;
                }
                committing.as_mut().poll(context)
            })
            .await;
        }
        if polls <= step {
            return assert!(step > 0);
        }
        let mut times = Vec::new();
        read(folder, TABLE, (1, || usize::MAX), &mut Positions::new(), &mut times).await;
        times.sort_unstable();
        assert!(times == [2, 3] || times == [3], "step {step}: {times:?}");
    }
}

#[tokio::test]
async fn partitions_have_each_row_once() {
    for seed in 0..10 {
        simulate(PARTITIONS, seed).await;
    }
}

/// The table has rows 0 to 2, and each piece has rows 3 to 5.
#[tokio::test]
async fn version_1_of_the_log_the_pieces_and_the_position_is_read() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/1");

    for (layout, piece, expected) in
        [(TABLE, "table.piece", &[2, 3, 4, 5][..]), (PARTITIONS, "files.piece", &[3, 4, 5])]
    {
        let (folder, mut saved, mut times) =
            (tempfile::tempdir().unwrap(), Positions::new(), Vec::new());
        let folder = folder.path();
        if layout == TABLE {
            assert!(
                std::process::Command::new("cp")
                    .arg("-r")
                    .arg(fixtures.join("out"))
                    .arg(folder)
                    .status()
                    .unwrap()
                    .success()
            );
            let log = Log {
                store: Store::open("out/", &S3Options::default(), &gate(folder)).await.unwrap(),
            };
            let id = log.head().await.unwrap().unwrap().state.unwrap().id;
            let position = Value::map([
                ("table", 1.into()),
                ("watermark", Value::Null),
                ("id", id.into()),
                ("entry", 0.into()),
                ("row", 2.into()),
            ]);
            saved.extend(
                (0..24)
                    .map(|shard| (format!("{}/out/#{shard}", folder.display()), position.clone())),
            );
        }
        commit(
            &mut writers(folder, layout, 1).await[0],
            fs::read(fixtures.join(piece)).unwrap().into(),
        )
        .await;
        read(folder, layout, (1, || usize::MAX), &mut saved, &mut times).await;
        times.sort_unstable();
        assert_eq!(times, expected);
    }
}
