//! The clock is paused, so it jumps to the next look at the file whenever nothing is at work.

use std::fs::{self, File};
use std::time::Duration;

use gale_tuple::{Type, Value};
use tokio::time::timeout;

use super::{TableFile, Task, ZONES};

/// Lets many looks go by, and says whether the idle task has then got a new table.
async fn has_reloaded(task: &mut Task) -> bool {
    timeout(Duration::from_secs(60), task.bolt.ready()).await.is_ok()
}

async fn zone(task: &mut Task) -> Value {
    task.ask("[[1]]").await.rows[0][1].clone()
}

#[tokio::test(start_paused = true)]
async fn a_table_is_loaded_again_only_when_it_has_changed() {
    let file = TableFile::new("t.csv", ZONES);
    let mut task = file.open(Type::Int, "").await.unwrap();
    assert!(!has_reloaded(&mut task).await);
    file.replace("zone,id\nStation,1\n");
    assert!(has_reloaded(&mut task).await);
    assert_eq!(zone(&mut task).await, "Station".into());
    assert_eq!(task.ask("[[2]]").await.letters.len(), 1);

    // In place, with the size and the time that it had, as `cp -p` may leave it.
    let time = fs::metadata(&file.path).unwrap().modified().unwrap();
    let changed = || std::os::unix::fs::MetadataExt::ctime_nsec(&fs::metadata(&file.path).unwrap());
    let before = changed();
    while changed() == before {
        fs::write(&file.path, "zone,id\nStadium,1\n").unwrap();
        File::open(&file.path).unwrap().set_modified(time).unwrap();
    }
    assert!(has_reloaded(&mut task).await);
    task.wake().await;
    assert!(!has_reloaded(&mut task).await, "a wake takes the new table up");
    assert_eq!(zone(&mut task).await, "Stadium".into());
}

#[tokio::test(start_paused = true)]
async fn the_old_table_stays_while_the_new_one_is_wrong_or_gone() {
    let file = TableFile::new("t.csv", ZONES);
    let mut task = file.open(Type::Int, "").await.unwrap();
    let wrong =
        ["id,zone\n1,a\n1,b\n", "id,zone\n1,a\nx,b\n", "id,zone\n1,a\n2\n", "key,zone\n1,a\n"];
    for text in wrong.map(Some).into_iter().chain([None]) {
        match text {
            Some(text) => file.replace(text),
            None => fs::remove_file(&file.path).unwrap(),
        }
        assert!(!has_reloaded(&mut task).await, "{text:?}");
        assert_eq!(zone(&mut task).await, "Airport".into());
    }
    file.replace("id,zone\n1,Station\n");
    assert!(has_reloaded(&mut task).await);
    assert_eq!(zone(&mut task).await, "Station".into());
}
