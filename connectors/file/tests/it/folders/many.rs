//! Folders with more files than positions have room for.

use std::fs;

use gale_operator::testing::{Component, Drained, drain};
use gale_operator::{Next, Positions};
use gale_tuple::Encode;

use super::{Folder, open, take};
use crate::csv::component;
use crate::file_spout::lines;

const FILES: usize = 5000;

fn crowded() -> (Folder, Vec<String>) {
    let (folder, mut all) = (Folder::with(&[]), Vec::from_iter((0..FILES).map(|n| n.to_string())));
    all.iter().for_each(|n| fs::write(folder.path(&format!("{n}.txt")), format!("{n}\n")).unwrap());
    all.sort();
    (folder, all)
}

fn assert_small(positions: &Positions) {
    let mut bytes = Vec::new();
    positions.values().for_each(|position| position.encode(&mut bytes));
    assert!(bytes.len() < 48 << 10, "its positions take {} bytes", bytes.len());
}

/// Runs this many tasks to their ends, saves their positions, and gives their lines in sorted order.
pub async fn run(component: &mut Component, tasks: u32) -> Vec<String> {
    let (mut found, mut positions) = (Vec::new(), component.saved.clone());
    for task in 0..tasks {
        let mut spout = open(&Component { task, tasks, ..component.clone() }).await;
        found.extend(lines(&drain(&mut *spout, 100).await.unwrap()).into_iter().map(String::from));
        positions.extend(spout.positions());
    }
    assert_small(&positions);
    component.saved = positions;
    found.sort();
    found
}

#[tokio::test]
async fn each_file_is_read_once_through_stops_and_any_change_of_the_number_of_tasks() {
    let (folder, all) = crowded();
    let (mut component, mut found) = (component(&folder.path("*.txt"), &[]), Drained::default());
    for (tasks, share) in [(1, 1200), (3, 400), (2, 500)] {
        let mut positions = component.saved.clone();
        for task in 0..tasks {
            let mut spout = open(&Component { task, tasks, ..component.clone() }).await;
            let enough = found.rows.len() + share;
            while found.rows.len() < enough {
                assert_ne!(found.pull(&mut *spout, 1).await.unwrap(), Next::Ended);
            }
            positions.extend(spout.positions());
        }
        assert_small(&positions);
        component.saved = positions;
    }
    let mut found = Vec::from_iter(lines(&found).into_iter().map(String::from));
    found.extend(run(&mut component, 1).await);
    found.sort();
    assert!(found == all, "{} lines came", found.len());

    folder.append("!early.txt", "early\n");
    folder.age("!early.txt", 1);
    folder.append("17.txt", "added\n");
    fs::remove_file(folder.path("18.txt")).unwrap();
    assert_eq!(run(&mut component, 2).await, ["added", "early"]);
    folder.append("18.txt", "18\n");
    assert_eq!(run(&mut component, 1).await, ["18"]);
}

#[tokio::test]
async fn a_followed_folder_sees_changes_between_its_listings_and_resumes() {
    let (folder, all) = crowded();
    let mut component = folder.followed("*.txt");
    let mut spout = open(&component).await;
    let next = async |spout: &mut dyn gale_operator::Spout, count| {
        let mut found =
            Vec::from_iter(lines(&take(spout, count).await).into_iter().map(String::from));
        found.sort();
        found
    };
    assert!(next(&mut *spout, FILES).await == all);
    folder.append("!early.txt", "early\n");
    folder.age("!early.txt", 1);
    folder.append("17.txt", "added\n");
    assert_eq!(next(&mut *spout, 2).await, ["added", "early"]);
    folder.rename("18.txt", "renamed.txt");
    folder.append("renamed.txt", "renamed\n");
    folder.rename("19.txt", "19.done");
    folder.append("19.done", "moved\n");
    folder.append("19.txt", "new\n");
    assert_eq!(next(&mut *spout, 3).await, ["moved", "new", "renamed"]);

    component.saved = spout.positions();
    assert_small(&component.saved);
    drop(spout);
    folder.append("19.done", "late\n");
    // It is the last in order, so nothing was read again if it comes next.
    folder.append("z.txt", "z\n");
    assert_eq!(next(&mut *open(&component).await, 2).await, ["late", "z"]);
}

#[tokio::test]
async fn a_missing_blob_is_an_error_and_no_reason_to_read_files_again() {
    let (folder, _) = crowded();
    let mut component = component(&folder.path("*.txt"), &[]);
    run(&mut component, 1).await;
    component.position_store.0.lock().unwrap().clear();
    let error = drain(&mut *open(&component).await, 1).await.unwrap_err();
    assert!(error.to_string().contains("there is no blob"), "{error}");
}
