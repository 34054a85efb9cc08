//! MESHJOIN beside the same join in memory, and both beside a plain model.

use std::collections::HashMap;
use std::time::Duration;

use fastrand::Rng;
use gale_tuple::{Type, Value};

use super::{Seen, TableFile, Task};

const SMALL: &str = r#""memory": "1MiB""#;

type Table = Vec<(i64, String)>;

/// Each zone has its row's number, and up to `width` further letters.
fn table(rng: &mut Rng, keys: impl IntoIterator<Item = i64>, width: usize) -> Table {
    let mut keys = Vec::from_iter(keys);
    rng.shuffle(&mut keys);
    let row = |(n, key)| (key, format!("z{n}{}", "x".repeat(rng.usize(..=width))));
    keys.into_iter().enumerate().map(row).collect()
}

fn csv(table: &Table) -> String {
    table.iter().fold("id,zone\n".into(), |text, (key, zone)| text + &format!("{key},{zone}\n"))
}

fn stream(rng: &mut Rng, count: usize, keys: i64) -> Vec<Vec<Value>> {
    let key = |_| match rng.u8(..20) {
        0 => Value::Null,
        1 | 2 => Value::Int(rng.i64(0..3)),
        _ => Value::Int(rng.i64(0..keys + keys / 8)),
    };
    (0..count).map(key).map(|key| vec![key]).collect()
}

/// The rows under `missing: keep`, with at most this many for a tuple.
fn model(table: &Table, tuples: &[Vec<Value>], most: usize) -> Vec<Vec<Value>> {
    let mut zones: HashMap<_, Vec<Value>> = HashMap::new();
    table.iter().for_each(|(key, it)| zones.entry(Some(*key)).or_default().push((&**it).into()));
    let mut rows = Vec::new();
    for tuple in tuples {
        let found = zones.get(&tuple[0].as_int()).map_or(&[Value::Null][..], |it| it);
        rows.extend(found.iter().take(most).map(|zone| vec![tuple[0].clone(), zone.clone()]));
    }
    rows
}

/// Batches of any size, between wakes and the flushes of checkpoints.
async fn drive(task: &mut Task, rng: &mut Rng, mut tuples: &[Vec<Value>]) {
    while !tuples.is_empty() {
        let most = [3, 100, 2000][rng.usize(..3)];
        task.feed(tuples.split_off(..rng.usize(1..=most).min(tuples.len())).unwrap()).await;
        for _ in 0..rng.u8(..8) {
            task.wake().await;
        }
        if rng.u8(..10) == 0 {
            task.flush().await;
        }
    }
}

/// What both ways give, which must be the same.
async fn both(table: &Table, tuples: &[Vec<Value>], options: &str, rng: &mut Rng) -> Seen {
    let (file, mut seen) = (TableFile::new("t.csv", csv(table)), Vec::new());
    for (options, is_on_disk) in [(options.into(), false), (format!("{options}, {SMALL}"), true)] {
        let mut task = file.open(Type::Int, &options).await.unwrap();
        assert_eq!(task.bolt.waits_on_outside(), is_on_disk);
        drive(&mut task, rng, tuples).await;
        task.flush().await;
        assert!(task.most_held <= (1 << 18) / 768 + 2, "{} tuples waited", task.most_held);
        assert!(task.largest_output < 256 << 10, "one call gave {} bytes", task.largest_output);
        seen.push(task.seen);
    }
    assert!(seen[0] == seen[1], "they differ with {options}, at the seed {}", rng.get_seed());
    seen.remove(0)
}

#[tokio::test]
async fn a_table_on_disk_gives_the_same_in_the_same_order() {
    for seed in 0..9 {
        let mut rng = Rng::with_seed(seed);
        let (duplicates, most) =
            [("error", 1), ("first", 1), ("all", usize::MAX)][seed as usize % 3];
        let missing = ["keep", "drop", "dead-letter"][seed as usize / 3];
        let (count, span) = (rng.i64(8000..12_000), rng.i64(1000..8000));
        let keys = (0..count).map(|n| if duplicates == "error" { n } else { rng.i64(0..span) });
        let keys = Vec::from_iter(keys);
        let (table, tuples) = (table(&mut rng, keys, 120), stream(&mut rng, 3000, count));
        let options = format!(r#""duplicates": "{duplicates}", "missing": "{missing}""#);
        let (seen, mut expected) =
            (both(&table, &tuples, &options, &mut rng).await, model(&table, &tuples, most));
        let unmatched = expected.iter().filter(|row| row[1] == Value::Null).count();
        expected.retain(|row| missing == "keep" || row[1] != Value::Null);
        assert!(seen.rows == expected, "seed {seed}");
        assert_eq!(seen.letters.len(), if missing == "dead-letter" { unmatched } else { 0 });
    }
}

#[tokio::test]
async fn matches_that_outgrow_the_budget_come_whole_and_in_order() {
    let mut rng = Rng::with_seed(1);
    // Wide rows, of which few fit at once; and then a key that has half of all rows.
    let wide = table(&mut rng, 0..400, 8000);
    let skewed = table(&mut rng, (0..12_000).map(|n| n % 2 * (n % 400)), 100);
    for (table, count) in [(wide, 1000), (skewed, 150)] {
        let mut tuples = stream(&mut rng, count, 400);
        tuples.splice(20..20, vec![vec![Value::Int(0)]; 2]);
        for (duplicates, most) in [("first", 1), ("all", usize::MAX)] {
            let options = format!(r#""duplicates": "{duplicates}", "missing": "keep""#);
            let seen = both(&table, &tuples, &options, &mut rng).await;
            assert!(seen.rows == model(&table, &tuples, most), "{duplicates} of {count}");
        }
    }
}

#[tokio::test]
async fn a_tuple_leaves_after_one_round_with_no_further_input() {
    let table = table(&mut Rng::with_seed(1), 0..10_000, 120);
    let file = TableFile::new("t.csv", csv(&table));
    let mut task = file.open(Type::Any, SMALL).await.unwrap();
    task.feed(&[vec!["7".into()], vec![7.into()]]).await;
    // A block is a sixteenth of `memory`, and the table is under 1 MiB.
    for _ in 0..=16 {
        if !task.held.is_empty() {
            task.bolt.ready().await;
            task.wake().await;
        }
    }
    assert!(task.held.is_empty() && task.seen.anchors == [0]);
    assert!(matches!(&task.seen.letters[..], [(1, it)] if it.contains("`k` is of the type int")));
}

#[tokio::test]
async fn a_repeated_key_is_found_on_disk_too() {
    let mut table = table(&mut Rng::with_seed(1), 0..40_000, 0);
    table.push(table[5].clone());
    let error = TableFile::new("t.csv", csv(&table)).refusal(Type::Int, SMALL).await;
    assert!(error.contains("in lines 7 and 40002"), "{error}");
    table.iter_mut().for_each(|row| row.0 = 1);
    let error = TableFile::new("t.csv", csv(&table)).refusal(Type::Int, SMALL).await;
    assert!(error.contains("the key 1 is in lines 2 and 3"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_tuple_meets_the_version_that_was_loaded_when_it_came() {
    let mut rng = Rng::with_seed(1);
    let versions = [9000, 12_000, 500, 10_000].map(|count| table(&mut rng, 0..count, 120));
    let (file, mut expected) = (TableFile::new("t.csv", csv(&versions[0])), Vec::new());
    let mut task = file.open(Type::Int, &format!(r#"{SMALL}, "missing": "keep""#)).await.unwrap();
    for version in &versions {
        file.replace(csv(version));
        // The paused clock stands still during a load, so this returns after it.
        tokio::time::sleep(Duration::from_secs(60)).await;
        let tuples = stream(&mut rng, 1000, 9000);
        drive(&mut task, &mut rng, &tuples[..900]).await;
        task.feed(&tuples[900..]).await;
        assert_eq!(task.held.is_empty(), version.len() == 500);
        expected.extend(model(version, &tuples, 1));
    }
    task.flush().await;
    assert!(task.seen.rows == expected);
}
