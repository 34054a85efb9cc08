//! The page shows why a tuple failed, even when the tuple holds HTML.

use gale_testbed::Browser;

use super::{
    assert_quiet_and_self_contained, await_refreshes, cluster_running, open_tab, requests_for,
};

const HOSTILE: &str = "</script><img src=x onerror=window.attacked=1>";
/// A JavaScript number would round this integer.
const LARGE: &str = "9007199254740993";

const PICKY: &str = r#"
name: picky
workers: 2
max_retries: 0
spouts:
  lines:
    use: file
    with: { path: in.jsonl, repeat: 100000, per_second: 3 }
    emits: [line, n]
bolts:
  pass: { code: "GUESTS:Pass", inputs: [lines], emits: [line, n] }
  picky: { code: picky.py, inputs: [pass] }
"#;

/// A bolt that puts each tuple into its log and its error.
const BOLT: &str = r#"
from gale import Bolt

def check(line):
    raise ValueError(f"cannot take {line}")

class Picky(Bolt):
    def process(self, tup, out):
        print("looking at", tup["line"])
        check(tup["line"])
"#;

#[test]
fn errors_logs_letters_samples_and_traces_are_shown_and_stay_text() {
    let input = format!("{{\"line\": \"{HOSTILE}\", \"n\": {LARGE}}}\n");
    let (cluster, url) = cluster_running(PICKY, &[("in.jsonl", &input), ("picky.py", BOLT)]);
    let browser = &mut Browser::start();
    browser.open(&format!("{url}#/topologies/picky"));

    for read in [read_error, read_log, read_dead_letter, tap, trace] {
        read(browser);
        assert_eq!(browser.eval("document.querySelector('main :is(img, script)') === null"), true);
    }

    open_tab(browser, "Dead letters");
    browser.click("#dead-letters button", "Replay all");
    cluster.await_status("picky", "to replay", |it| it["replay"]["fed"].as_u64() > Some(0));
    browser.await_text("#dead-letters [role=status]", "fed back");

    assert_eq!(browser.eval("'attacked' in window"), false);
    assert_quiet_and_self_contained(browser, &url);
}

fn read_error(browser: &mut Browser) {
    browser.click(".diagnosis button", "See why");
    browser.await_text("#errors summary", "cannot take");
    browser.click("#errors summary", "picky[0]");
    let error = browser.await_text("#errors pre", &format!("cannot take {HOSTILE}"));
    assert!(error.contains("in process") && error.contains("in check"), "no stack trace: {error}");

    browser.eval("getSelection().selectAllChildren(document.querySelector('#errors [open] pre'))");
    await_refreshes(browser);
    assert_eq!(browser.texts("#errors pre"), [error], "it stays open");
    assert_eq!(browser.eval("String(getSelection()).includes('cannot take')"), true);
    assert_eq!(browser.eval("document.activeElement.tagName"), "SUMMARY");
}

fn read_log(browser: &mut Browser) {
    open_tab(browser, "Logs");
    browser.await_text("#logs .line", "cannot take");
    browser.fill("#logs input", "looking at");
    browser.await_text("#logs .line", &format!("looking at {HOSTILE}"));
    assert!(browser.texts("#logs .line").iter().all(|line| line.contains("looking at")));
}

fn read_dead_letter(browser: &mut Browser) {
    open_tab(browser, "Dead letters");
    browser.click("#dead-letters summary", "failed");
    assert!(browser.await_text("#dead-letters pre", LARGE).contains(HOSTILE));
}

fn tap(browser: &mut Browser) {
    browser.click(".node", "pass");
    browser.click(".inspector button", "Tap it");
    assert_is_not_polled(browser, "/tap/");
    browser.click("#tap button", "Start tapping");
    let sample = browser.await_text("#tap .line", "pass[0]");
    assert!(sample.contains(&format!("line=\"{HOSTILE}\" n={LARGE}")), "{sample}");
    browser.click("#tap button", "Stop tapping");
    assert_is_not_polled(browser, "/tap/");
}

fn trace(browser: &mut Browser) {
    open_tab(browser, "Traces");
    assert_is_not_polled(browser, "/traces");
    browser.click("#traces button", "Start tracing");
    browser.click(".trace-list button", "failed");
    browser.await_text(".waterfall > p", "stopped at picky[0]");
    assert_eq!(browser.texts(".span .name"), ["lines[0]", "pass[0]", "picky[0]"]);
    assert_eq!(browser.texts(".span .badge"), ["emitted", "acked", "failed"]);
    browser.await_text(".stopped pre", HOSTILE);
    browser.await_text(".stopped .tuple", LARGE);
    let bars = "[...document.querySelectorAll('.track .busy')]";
    let starts = browser.eval(&format!("{bars}.map((it) => it.getBoundingClientRect().left)"));
    let starts: Vec<f64> = serde_json::from_value(starts).unwrap();
    assert!(starts.is_sorted() && starts[0] < starts[2], "{starts:?}");
}

#[track_caller]
fn assert_is_not_polled(browser: &mut Browser, path: &str) {
    let before = requests_for(browser, path);
    await_refreshes(browser);
    assert_eq!(requests_for(browser, path), before);
}
