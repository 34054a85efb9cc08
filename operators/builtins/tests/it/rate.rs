//! Tests of the `rate` spout.

use gale_operator::testing::{Component, drain};
use gale_operator::{Catalogue, Role};
use tokio::time::Instant;

#[tokio::test(start_paused = true)]
async fn each_number_comes_once_across_tasks_at_the_rate_asked_for() {
    let mut catalogue = Catalogue::default();
    gale_builtins::register(&mut catalogue);
    let rate = catalogue.built_in(Role::Spout, "rate").unwrap();
    let mut numbers = Vec::new();
    for task in 0..3 {
        let options = [("count", 100.into()), ("per_second", 10.into())];
        let component = Component { task, tasks: 3, ..Component::with(options) };
        let mut spout = component.spout(&**rate).await.unwrap();
        let start = Instant::now();
        let rows = drain(&mut *spout, 7).await.unwrap().rows;
        assert!((9500..10_000).contains(&start.elapsed().as_millis()), "{:?}", start.elapsed());
        numbers.extend(rows.iter().map(|row| row[0].as_int().unwrap()));
    }
    numbers.sort_unstable();
    assert_eq!(numbers, (0..100).collect::<Vec<_>>());
}
