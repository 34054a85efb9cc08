//! An operator finds a slow bolt, and acts.

use gale_testbed::{Browser, Cluster, wait_for};

use super::{assert_quiet_and_self_contained, await_chart, cluster_running, open_tab};

/// `slow` can take at most 200 of the 500 tuples a second.
const ORDERS: &str = r#"
name: orders
workers: 2
max_pending: 100
spouts:
  numbers: { use: rate, with: { per_second: 500 } }
bolts:
  quick: { code: "GUESTS:Pass", parallelism: 2, inputs: [numbers], emits: [n, time] }
  slow: { code: "GUESTS:Wait", with: { micros: 5000 }, inputs: [quick], emits: [n, time] }
  last: { code: "GUESTS:Pass", inputs: [slow], emits: [n, time] }
"#;

#[test]
fn a_slow_bolt_is_pointed_out_and_the_buttons_change_the_topology() {
    let (mut cluster, url) = cluster_running(ORDERS, &[]);
    let browser = &mut Browser::start();
    browser.open(&url);

    browser.await_text("#topologies tr", "active");
    assert_eq!(browser.texts("#supervisors td.name"), ["a", "b"]);
    assert_eq!(browser.texts("#supervisors .badge"), ["ready", "ready"]);
    browser.click("#topologies a", "orders");

    find_the_bottleneck(browser);
    switch_themes(browser);
    rebalance_as_advised(browser, &cluster);
    pause_resume_and_kill(browser, &cluster);
    assert_quiet_and_self_contained(browser, &url);

    cluster.nimbus[0].process = None;
    browser.await_text(".banner", "Nimbus cannot be reached");
    assert_eq!(browser.texts("h1"), ["orders"], "what was last known stays");
    cluster.restart_all();
    browser.await_true("document.querySelector('.banner') === null");
}

fn find_the_bottleneck(browser: &mut Browser) {
    browser.await_text(".node.flagged .id", "slow");
    assert_eq!(browser.texts(".node .id"), ["numbers", "quick", "slow", "last"]);
    browser.await_text(".node[data-id=slow]", "% busy");
    browser.await_text(".diagnosis .finding code", "slow");
    browser.await_text(".command code", "gale rebalance orders");
    wait_for("the rate out of `slow` to be what it can take", || {
        let label = browser.texts("[data-edge='slow last'] text").pop()?;
        let rate: f64 = label.strip_suffix("/s")?.parse().ok()?;
        (20.0..=220.0).contains(&rate).then_some(())
    });
    ["Throughput", "Latency", "Lag"].iter().for_each(|title| await_chart(browser, title));

    // From Components, the next tab is Tasks.
    open_tab(browser, "Components");
    browser.press("ArrowRight");
    browser.await_text("#tasks td", "last[0]");
    let tasks = ["numbers[0]", "quick[0]", "quick[1]", "slow[0]", "last[0]"];
    assert_eq!(browser.texts("#tasks td.name"), tasks);
    browser.click("#tasks th button", "Time");
    wait_for("the busiest to be first", || {
        (browser.texts("#tasks td.name")[0] == "slow[0]").then_some(())
    });
}

fn switch_themes(browser: &mut Browser) {
    let is_dark = |browser: &mut Browser| {
        let [text, ground] = ["color", "backgroundColor"].map(|property| {
            let green = format!("+getComputedStyle(document.body).{property}.split(',')[1]");
            browser.eval(&green).as_i64().unwrap()
        });
        assert!(text.abs_diff(ground) > 180, "{text} on {ground}");
        ground < text
    };
    browser.prefer("light");
    assert!(!is_dark(browser));
    browser.prefer("dark");
    assert!(is_dark(browser));
    browser.click("header button", "Light theme");
    assert!(!is_dark(browser));
}

fn rebalance_as_advised(browser: &mut Browser, cluster: &Cluster) {
    let tasks = |id: &str| cluster.status("orders")["components"][id]["tasks"].clone();
    browser.click(".remedy button", "Preview this rebalance");
    let advised = browser.eval("document.querySelector('[name=tasks-slow]').valueAsNumber");
    assert!(advised.as_u64().unwrap() > 1, "{advised}");
    browser.await_text(".preview", "added");
    assert_eq!(tasks("slow"), 1, "a preview changes nothing");
    browser.click("dialog button", "Rebalance");
    browser.await_true("document.querySelector('dialog') === null");
    assert_eq!(tasks("slow"), advised);
    browser.await_text(".node[data-id=slow]", &format!("×{advised}"));

    browser.click(".heading button", "Rebalance");
    browser.fill("[name=workers]", "1");
    browser.fill("[name=tasks-quick]", "3");
    browser.await_text(".preview", "1 worker.");
    browser.await_text(".preview .caution", "would lose their memory");
    browser.click("dialog button", "Rebalance");
    browser.await_true("document.querySelector('dialog') === null");
    assert_eq!(tasks("quick"), 3);
    assert_eq!(cluster.status("orders")["workers"].as_array().unwrap().len(), 1);
}

fn pause_resume_and_kill(browser: &mut Browser, cluster: &Cluster) {
    let await_state = |browser: &mut Browser, state: &str| {
        cluster.await_status("orders", state, |it| it["state"] == state);
        wait_for(state, || (browser.texts(".heading .badge") == [state]).then_some(()));
    };
    await_state(browser, "active");
    browser.click(".heading button", "Deactivate");
    await_state(browser, "inactive");
    browser.click(".heading button", "Activate");
    await_state(browser, "active");

    browser.click(".heading button", "Kill");
    browser.click("dialog button", "Cancel");
    browser.await_true("document.querySelector('dialog') === null");
    assert!(!browser.requests().iter().any(|it| it.url.ends_with("/kill")));
    browser.click(".heading button", "Kill");
    browser.click("dialog button", "Kill");
    await_state(browser, "killed");
    super::await_reading(browser, "Throughput", |rate| rate == "–");
}
