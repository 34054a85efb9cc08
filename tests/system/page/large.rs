//! A topology of 100 components, under `gale run --ui`.

use gale_testbed::Browser;

use super::{assert_quiet_and_self_contained, await_chart, open_tab};
use crate::scratch::Scratch;

/// A spout, a fan of 40 bolts, and a chain of 59 that has the slow one and edges that skip ahead.
fn hundred_components() -> String {
    let bolt = |id: String, code: &str, inputs: String| {
        format!("  {id}: {{ {code}, inputs: [{inputs}], emits: [n, time] }}\n")
    };
    let (pass, wait) =
        (r#"code: "GUESTS:Pass""#, r#"code: "GUESTS:Wait", with: { micros: 50000 }"#);
    let fan = (0..40).map(|n| bolt(format!("fan-{n}"), pass, "numbers".into()));
    let chain = (0..59).map(|n| {
        let inputs = match n {
            0 => "fan-0".into(),
            50 | 55 => format!("chain-{}, chain-{}", n - 1, n - 4),
            _ => format!("chain-{}", n - 1),
        };
        bolt(format!("chain-{n}"), if n == 40 { wait } else { pass }, inputs)
    });
    let head = "name: large\nguarantee: exactly-once\n\
        spouts: { numbers: { use: rate, with: { per_second: 25 } } }\nbolts:\n";
    head.to_owned() + &fan.chain(chain).collect::<String>()
}

/// The left, top, right and bottom edges on the screen of each element that matches.
fn boxes(browser: &mut Browser, selector: &str) -> Vec<[f64; 4]> {
    let boxes = browser.eval(&format!(
        "[...document.querySelectorAll('{selector}')]
            .map((it) => it.getBoundingClientRect())
            .map((it) => [it.left, it.top, it.right, it.bottom])"
    ));
    serde_json::from_value(boxes).unwrap()
}

/// How many of the elements that match are wholly within the graph's frame.
fn in_view(browser: &mut Browser, selector: &str) -> usize {
    // The frame and the elements are measured in one query, since the page may shift between two.
    // The frame comes first in the document.
    let all = boxes(browser, &format!(".graph, {selector}"));
    let [left, top, right, bottom] = all[0];
    let is_inside =
        |it: &&[f64; 4]| it[0] >= left && it[1] >= top && it[2] <= right && it[3] <= bottom;
    all[1..].iter().filter(is_inside).count()
}

#[test]
fn a_hundred_components_do_not_overlap_and_the_bottleneck_is_in_view() {
    let scratch = Scratch::with_topology(&hundred_components());
    let mut gale = scratch.start(&["run", "--ui", "--listen", "127.0.0.1:0"]);
    gale.wait_to_say("the page is at http://");
    let url =
        gale.stderr().split_whitespace().find(|it| it.starts_with("http://")).unwrap().to_owned();
    let browser = &mut Browser::start();
    browser.open(&url);
    browser.click("#topologies a", "large");

    browser.await_text(".node.flagged .id", "chain-40");
    assert_eq!(in_view(browser, ".flagged .box"), 1);
    let [_, top, _, bottom] = boxes(browser, ".flagged .id")[0];
    assert!(bottom - top >= 11.0, "its name is {} pixels high", bottom - top);

    let shapes = boxes(browser, ".node .box, .rate rect");
    assert_eq!(shapes.len(), 100 + 101, "every node and every edge's rate is drawn");
    for (at, a) in shapes.iter().enumerate() {
        let overlaps = |b: &&[f64; 4]| a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];
        assert_eq!(shapes[..at].iter().find(overlaps), None, "{a:?}");
    }

    assert!(in_view(browser, ".node .box") < 100);
    browser.click(".toolbar button", "Fit");
    assert_eq!(in_view(browser, ".node .box"), 100);

    await_chart(browser, "Checkpoints");
    open_tab(browser, "Tasks");
    browser.await_text("#tasks .pager", "1–50 of 100");
    browser.click("#tasks .pager button", "Next");
    browser.await_text("#tasks td", "chain-58[0]");
    assert_quiet_and_self_contained(browser, &url);

    browser.click(".heading button", "Kill");
    browser.fill("[name=wait]", "0");
    browser.click("dialog button", "Kill");
    gale.wait().ok();
}

#[test]
fn a_cycle_is_drawn_from_left_to_right_with_its_feedback_above() {
    let scratch = Scratch::with_topology(
        "name: cycle
spouts: { numbers: { use: rate, with: { per_second: 5 } } }
bolts:
  head: { use: select, inputs: [numbers, { from: tail, feedback: true }], with: { add: { n: n / 2 } } }
  tail: { use: select, inputs: [head], with: { where: n > 0 } }",
    );
    let mut gale = scratch.start(&["run", "--ui", "--listen", "127.0.0.1:0"]);
    gale.wait_to_say("the page is at http://");
    let said = gale.stderr();
    let browser = &mut Browser::start();
    browser.open(said.split_whitespace().find(|it| it.starts_with("http://")).unwrap());
    browser.click("#topologies a", "cycle");
    browser.await_text(".node .id", "tail");
    let all = boxes(browser, r#".node .box, .rate[data-edge="tail head"] rect"#);
    let (label, nodes) = all.split_first().unwrap();
    assert!(
        nodes.len() == 3 && nodes.iter().all(|it| it[1] == nodes[0][1] && label[3] < it[1]),
        "{all:?}"
    );
}
