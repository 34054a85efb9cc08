use std::collections::BTreeMap;

use gale_testbed::wait_for;
use serde_json::json;

use super::{MAY, MINUTE, root, run, seconds, sorted, table, text, time};
use crate::scratch::{Scratch, example, records};

#[test]
fn points_count_for_their_minute_or_are_set_aside() {
    let scratch = root();
    let (mut expected, mut late) = (BTreeMap::new(), Vec::new());
    let (mut latest, mut caught_up) = (0, 0);
    let events = scratch.records("topologies/game-scores/points.jsonl");
    for event in &events {
        let at = seconds(text(&event["at"]));
        let (minute, points) = (at - at % MINUTE, event["points"].as_i64().unwrap());
        if minute + MINUTE <= latest - 10 * MINUTE {
            late.push((text(&event["player"]), at));
        } else {
            *expected.entry((text(&event["team"]), minute)).or_default() += points;
            caught_up += usize::from(minute + MINUTE <= latest);
        }
        latest = latest.max(at);
    }
    assert!(caught_up > 0 && !late.is_empty());

    let scores = run(&scratch, "game-scores", &[]);
    let scores = scores.iter().map(|it| {
        ((text(&it["team"]), seconds(text(&it["window_start"]))), it["score"].as_i64().unwrap())
    });
    assert_eq!(BTreeMap::from_iter(scores), expected);
    let aside = table(scratch.path("late.csv"));
    assert_eq!(sorted(aside.iter().map(|it| (&*it["player"], seconds(&it["at"])))), sorted(late));
}

#[test]
fn a_player_who_comes_back_corrects_a_score_that_was_shown() {
    let scratch = Scratch::new();
    let mut gale = scratch.start(&["run", &example("game-scores"), "--set=input=-"]);
    for (player, minute, points, score) in [("ann", 0, 3, 3), ("ann", 5, 1, 1), ("bob", 0, 4, 7)] {
        let at = time(MAY + minute * MINUTE);
        let event = json!({ "at": at, "team": "red", "player": player, "points": points });
        gale.type_in(&format!("{event}\n"));
        wait_for("the score", || {
            let printed = Some(gale.stdout()).filter(|it| it.ends_with('\n'))?;
            records(&printed).pop().filter(|it| it["window_start"] == at && it["score"] == score)
        });
    }
    gale.end_input().ok();
}
