//! Searching and paging find everything that Nimbus has, and the page keeps the user's place.

use std::collections::BTreeSet;

use gale_testbed::{Browser, wait_for};
use serde_json::json;

use super::{await_refreshes, cluster_running, open_tab, requests_for, submit};

const NOISY: &str = r#"
name: noisy-topology-with-quite-a-long-name
max_retries: 0
spouts:
  lines: { use: file, with: { path: in.jsonl, follow: true }, emits: { n: int, note: string } }
bolts:
  check: { code: check.rs, inputs: [lines] }
"#;

const BOLT: &str = r#"
use gale_sdk::{Bolt, Error, Output, Result, Tuple};

gale_sdk::export!(Check);

#[derive(Default)]
struct Check;

impl Bolt for Check {
    fn process(&mut self, tuple: &Tuple, _: &mut Output) -> Result {
        let n: i64 = tuple.get("n")?;
        println!("saw <{n}>");
        match tuple.get("note")? {
            "" => Ok(()),
            "rare" => Err(Error::fail("the rare one")),
            note => Err(Error::fail(format!("order {n} of \"{note:.30}\" is wrong"))),
        }
    }
}
"#;

fn line(n: usize, note: &str) -> String {
    json!({ "n": n, "note": note }).to_string() + "\n"
}

#[test]
fn old_lines_rare_errors_and_whole_letters_are_found() {
    let long = "long ".repeat(2000) + "the very end";
    let wrong = |n: usize| line(n, &"customer ".repeat(1 + n % 3));
    let mut input = line(0, "rare") + &line(1, &long) + "{\"n\": caf\u{e9}\n";
    input.extend((2..120).map(wrong).chain((120..800).map(|n| line(n, ""))));
    let (cluster, url) = cluster_running(NOISY, &[("in.jsonl", &input), ("check.rs", BOLT)]);
    let name = "noisy-topology-with-quite-a-long-name";
    let append = |more: String| {
        let mut file =
            std::fs::File::options().append(true).open(cluster.path("in.jsonl")).unwrap();
        std::io::Write::write_all(&mut file, more.as_bytes()).unwrap();
    };
    cluster.await_status(name, "to park them", |it| it["parked"] == 121);
    let browser = &mut Browser::start();
    browser.open(&format!("{url}#/topologies/{name}/errors?component=check"));

    browser.await_text("#errors summary", "119 times");
    browser.await_text("#errors summary", "the rare one");
    assert_eq!(browser.texts("#errors summary").len(), 2);
    browser.click("#errors summary", "is wrong");
    await_refreshes(browser);
    let read = browser.texts("#errors [open] pre");
    browser.click(".node", "lines");
    append((800..830).map(wrong).collect());
    browser.click(".diagnosis button", "See why");
    browser.await_text("#errors summary", "149 times");
    assert_eq!(browser.texts("#errors [open] pre"), read, "it stays open, and as it was");

    open_tab(browser, "Logs");
    browser.await_text("#logs .line", "saw <829>");
    open_tab(browser, "Components");
    // A task may log 100 lines a second once it has logged 1,000.
    for batch in (830..1430).step_by(50) {
        append((batch..batch + 50).map(|n| line(n, "")).collect());
        std::thread::sleep(std::time::Duration::from_millis(500));
    }
    open_tab(browser, "Logs");
    browser.await_text("#logs .line", "saw <1429>");
    browser.await_text("#logs [role=status]", "earlier lines");
    browser.click("#logs button", "Show earlier");
    browser.await_text("#logs .line", "saw <0>");
    let seen = browser.texts("#logs .line").into_iter().filter(|it| it.contains("saw <")).count();
    assert_eq!(seen, 1430);
    browser.reload();
    browser.fill("#logs input", "SAW <7>");
    browser.await_text("#logs .line", "saw <7>");
    browser.reload();
    browser.await_text("#logs .line", "saw <7>");
    assert_eq!(browser.texts("#logs .line").len(), 1);

    open_tab(browser, "Dead letters");
    browser.click("#dead-letters button", "Pause");
    let mut listed = BTreeSet::new();
    for page in 1..=4 {
        browser.await_text("#dead-letters .toolbar", &format!("Page {page}"));
        await_refreshes(browser);
        listed.extend(browser.texts("#dead-letters summary"));
        if page < 4 {
            browser.click("#dead-letters button", "Older");
        }
    }
    assert_eq!(listed.len(), 151);
    for copied in ["n=829", "\"n\": 829"] {
        browser.fill("#dead-letters input", "no such text");
        browser.await_text("#dead-letters", "No letter has that text");
        browser.fill("#dead-letters input", copied);
        browser.await_text("#dead-letters summary", "n=829");
    }
    assert_eq!(browser.texts("#dead-letters button.primary:disabled"), ["Replay all"]);
    browser.fill("#dead-letters input", "CAF\u{c9}");
    browser.click("#dead-letters summary", "unreadable");
    browser.await_text("#dead-letters .raw", "{\"n\": caf\u{e9}");
    browser.fill("#dead-letters input", "the very end");
    browser.click("#dead-letters summary", "long long");
    browser.await_text("#dead-letters pre", &long);
    browser.click("#dead-letters button", "Replay this one");
    let status = cluster.await_status(name, "to replay", |it| it["replay"]["state"] == "done");
    assert_eq!((&status["replay"]["fed"], &status["replay"]["kept"]), (&json!(1), &json!(0)));
    let letters = cluster.gale(&["dead-letters", name]).ok().stdout;
    assert_eq!((letters.lines().count(), &status["parked"]), (151, &json!(151)));

    open_tab(browser, "Traces");
    browser.eval("for (const it of document.querySelectorAll('#traces [aria-label=Show]')) { it.value = 'troubled'; it.dispatchEvent(new Event('change')); }");
    browser.click("#traces button", "Start tracing");
    wait_for("the highest rate", || (requests_for(browser, "/traces?rate=100") > 0).then_some(()));

    fits_a_phone(browser);
}

fn fits_a_phone(browser: &mut Browser) {
    let phone = json!({ "width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": false });
    browser.call("Emulation.setDeviceMetricsOverride", phone);
    let overflow = "document.documentElement.scrollWidth - document.documentElement.clientWidth";
    for tab in ["Components", "Errors", "Logs", "Dead letters", "Traces"] {
        open_tab(browser, tab);
        assert_eq!(browser.eval(overflow), 0, "{tab}");
    }
    let crumb = "document.querySelector('nav [aria-current]')";
    assert_eq!(browser.eval(&format!("{crumb}.scrollWidth <= {crumb}.clientWidth")), true);
    let times = browser.texts(".x-axis span");
    assert!(!times.is_empty() && times.iter().all(|it| it.ends_with(" UTC")), "{times:?}");
}

#[test]
fn names_with_one_prefix_differ_and_the_address_keeps_what_was_chosen() {
    let bolt = |n: usize| {
        let region = ["europe", "americas"][n % 2];
        format!(
            "  enrich-orders-from-the-{region}-warehouse-{n:02}: {{ use: select, with: {{ where: n >= 0 }}, inputs: [numbers] }}\n"
        )
    };
    let head = "name: wide\nspouts: { numbers: { use: rate, with: { per_second: 5 } } }\nbolts:\n";
    let (cluster, url) =
        cluster_running(&(head.to_owned() + &String::from_iter((0..40).map(bolt))), &[]);
    let browser = &mut Browser::start();
    browser.open(&url);
    browser.click("#topologies a", "wide");
    browser.await_text(".node", "numbers");
    for label in [".id", ".far"] {
        let all =
            format!("[...document.querySelectorAll('.node {label}')].map((it) => it.textContent)");
        assert_eq!(browser.eval(&format!("new Set({all}).size")), 41, "{}", browser.eval(&all));
    }
    browser.fill(".finder input", "AMERICAS-warehouse-1");
    browser.await_text(".finder", "1 of 5");
    browser.press("Enter");
    browser.await_text(".inspector h3", "warehouse-13");
    browser.click("#components th button", "Emitted");

    let is_kept = |browser: &mut Browser| {
        browser.await_text(".inspector h3", "warehouse-13");
        browser.await_text("#components th[aria-sort=descending]", "Emitted");
    };
    browser.reload();
    is_kept(browser);
    browser.click("nav a", "Cluster");
    browser.await_text("h1", "Cluster");
    browser.eval("history.back()");
    is_kept(browser);

    let handled = r#"
name: handled
spouts: { lines: { use: file, with: { path: bad.jsonl, follow: true }, emits: [n] } }
bolts: { rejects: { use: console, inputs: [dead-letters] } }
"#;
    submit(&cluster, handled, &[("bad.jsonl", &"no JSON\n".repeat(93))]);
    browser.open(&format!("{url}#/topologies/handled/dead-letters"));
    browser.await_text("#dead-letters", "93 dead letters so far: 93 by lines. They go to rejects");
}
