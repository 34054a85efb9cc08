//! Actions do what the page showed, and the page says what became of them.

use gale_testbed::{Browser, Cluster};

use super::{await_gone, await_refreshes, cluster_running, requests_for, submit};

const SAVING: &str = r#"
name: saving
spouts:
  numbers: { use: rate, with: { per_second: 20 } }
bolts:
  pass: { use: select, with: { where: n >= 0 }, inputs: [numbers] }
  save: { use: file, with: { path: "out-{task}.jsonl" }, inputs: [pass] }
"#;

#[test]
fn a_rebalance_is_previewed_checked_and_done_as_shown() {
    let (cluster, url) = cluster_running(SAVING, &[]);
    let browser = &mut Browser::start();
    browser.open(&format!("{url}#/topologies/saving"));
    browser.click(".heading button", "Rebalance");
    for wrong in ["-1", "1.5", "5000"] {
        browser.fill("[name=tasks-save]", wrong);
        browser.await_text(".preview .problem", "must be a whole number from 1 to 4096");
        assert_eq!(browser.texts("dialog button:disabled"), ["Rebalance"]);
    }
    browser.fill("[name=tasks-save]", "3");
    browser.await_text(".preview", "2 added");

    cluster.gale(&["rebalance", "saving", "-n2", "-epass=4", "-esave=2"]).ok();
    browser.await_text("dialog .caution", "has changed since this was opened");
    browser.await_text(".preview", "1 added");
    let fields =
        browser.eval("[...document.querySelectorAll('dialog input')].map((it) => it.value).join()");
    assert_eq!(fields, "2,1,4,3,");
    browser.click("dialog button", "Rebalance");
    await_gone(browser, "dialog");
    let status = cluster.status("saving");
    let sizes = ["numbers", "pass", "save"].map(|id| status["components"][id]["tasks"].clone());
    assert_eq!(
        (status["workers"].as_array().unwrap().len(), sizes),
        (2, [1, 4, 3].map(Into::into))
    );
}

#[test]
fn an_action_is_pending_then_done_and_a_failed_topology_can_be_cleared() {
    let (mut cluster, url) = cluster_running(SAVING, &[]);
    let browser = &mut Browser::start();
    browser.open(&format!("{url}#/topologies/saving"));
    let await_state =
        |browser: &mut Browser, state| drop(browser.await_text(".heading .badge", state));
    let signal =
        |cluster: &Cluster, number| cluster.nimbus[0].process.as_ref().unwrap().signal(number);

    browser.await_text(".heading button", "Deactivate");
    browser.eval(
        "(async () => {
            for (const pause of [0, 400]) {
                await new Promise((resolve) => setTimeout(resolve, pause));
                document.querySelector('.heading button').click();
            }
        })()",
    );
    browser.await_text(".heading button:enabled", "Activate");
    assert_eq!(requests_for(browser, "/activate"), 0, "the second click of two does nothing");

    signal(&cluster, libc::SIGSTOP);
    browser.click(".heading button", "Activate");
    browser.await_text(".heading button:disabled", "Activating…");
    signal(&cluster, libc::SIGCONT);
    browser.await_text(".heading button:enabled", "Deactivate");

    // Nimbus answers neither of two requests. After the first, the change is made anyway; after the
    // second it is not.
    for is_done in [true, false] {
        cluster.nimbus[0].process = None;
        browser.click(".heading button", "ctivate");
        browser.await_text("main > .problem", "not yet known whether this was done");
        cluster.restart_all();
        if is_done {
            cluster.gale(&["deactivate", "saving"]).ok();
            await_state(browser, "inactive");
            await_refreshes(browser);
            assert_eq!(browser.texts("main > .problem"), [""; 0]);
        } else {
            browser.await_text("main > .problem", "This was not done");
            await_gone(browser, "main > .problem");
        }
    }

    let stuck = r#"
name: stuck
spouts: { lines: { use: file, with: { path: retry.txt, follow: true } } }
bolts: { obey: { code: "GUESTS:Obey", inputs: [lines], emits: [line] } }
"#;
    submit(&cluster, stuck, &[("retry.txt", "retry 1000000\n")]);
    cluster.await_status("stuck", "to retry", |it| it["components"]["obey"]["retries"] != 0);
    cluster.gale(&["kill", "stuck", "--wait=600", "--detach"]).ok();
    browser.open(&format!("{url}#/topologies/stuck"));
    browser.await_text(".diagnosis h2", "Being killed");
    await_state(browser, "killing");
    assert_eq!(browser.texts(".heading button:enabled"), ["Kill…"]);

    let failing = r#"
name: failing
spouts: { lines: { use: file, with: { path: bad.txt, follow: true } } }
bolts:
  first: { code: "GUESTS:Obey", inputs: [lines], emits: [line] }
  full: { use: file, with: { path: gone/out.txt, roll_size: 1B }, inputs: [first] }
"#;
    submit(&cluster, failing, &[("bad.txt", "")]);
    std::fs::remove_dir_all(cluster.path("gone")).ok();
    std::fs::write(cluster.path("gone"), "").unwrap();
    std::fs::write(cluster.path("bad.txt"), "one\ntwo\n").unwrap();
    browser.open(&format!("{url}#/topologies/failing"));
    await_state(browser, "failed");
    browser.click(".heading button", "Clear the failure");
    await_state(browser, "killed");
    browser.click(".heading button", "Remove");
    browser.click("dialog button", "Remove");
    browser.await_text("#topologies", "saving");
    assert_eq!(browser.texts("#topologies a"), ["saving", "stuck"]);
}

const COUNTING: &str = r#"
name: counting
variables: { size: 1000 }
checkpoint_interval: 100ms
spouts:
  numbers: { use: rate, with: { per_second: 20 } }
bolts:
  count:
    use: window
    inputs: [{ from: numbers, grouping: global }]
    with: { size: "${size}", aggregates: { n: count() } }
  show: { use: console, inputs: [count] }
"#;

#[test]
fn the_history_lists_versions_and_goes_back_after_a_preview() {
    let (cluster, url) = cluster_running(COUNTING, &[]);
    cluster.gale(&["submit", "--update", "--set=size=2000"]).ok();
    let browser = &mut Browser::start();
    browser.open(&format!("{url}#/topologies/counting/history"));
    browser.await_text("#history td", "with.size");
    browser.click("#history button", "Roll back to 1");
    browser.await_text(".preview", "end by the old rule");
    browser.click("dialog button", "Roll back");
    await_gone(browser, "dialog");
    browser.await_text("#history td", "back to version 1");

    browser.click("#history button", "Rewind to");
    browser.await_text(".preview", "gets everything after that checkpoint again");
    browser.click("dialog label", "Mute");
    browser.await_text(".preview", "is muted");
    browser.click("dialog button", "Rewind");
    await_gone(browser, "dialog");
    browser.await_text("#history td", "a rewind");
    assert_eq!(cluster.status("counting")["version"], 3);
}
