//! A Kafka source's lag, and the watermarks of its partitions.

use gale_testbed::{Browser, Kafka};

use super::await_reading;
use crate::scratch::Scratch;

#[test]
fn lag_and_the_partition_that_windows_wait_for_are_shown() {
    let kafka = Kafka::start();
    kafka.admin(&["create events 2"]);
    let lines = |minute: u32, count| {
        format!("{{\"at\":\"2024-05-01T12:{minute:02}:00Z\"}}\n").repeat(count)
    };
    kafka.produce("events", &["-p0"], &lines(0, 1));
    kafka.produce("events", &["-p1"], &lines(30, 1));
    let scratch = Scratch::with_topology(&format!(
        r#"
name: events
spouts:
  in:
    use: kafka
    with: {{ brokers: "{}", topic: events }}
    emits: {{ at: time }}
    event_time: {{ field: at, lag: 1s }}
bolts:
  count: {{ use: window, inputs: [in], with: {{ size: 1m, aggregates: {{ n: count() }} }} }}
"#,
        kafka.address()
    ));
    let mut gale = scratch.start(&["run", "--ui", "--listen", "127.0.0.1:0"]);
    gale.wait_to_say("the page is at http://");
    let said = gale.stderr();
    let url = said.split_whitespace().find(|it| it.starts_with("http://")).unwrap();
    let browser = &mut Browser::start();
    browser.open(&format!("{url}#/topologies/events?component=in"));

    browser.await_text(".finding > p", "the split events/0 of in[0] has been silent");
    let rows = browser.texts(".splits tbody tr");
    assert!(rows[0].contains("events/0 of in[0]2024-05-01 11:59:59 UTC"), "{rows:?}");
    assert!(rows[1].contains("events/1 of in[0]2024-05-01 12:29:59 UTC"), "{rows:?}");

    browser.click(".heading button", "Deactivate");
    browser.await_text(".heading .badge", "inactive");
    kafka.produce("events", &["-p0"], &lines(40, 500));
    await_reading(browser, "Lag", |lag| lag == "500");
    browser.click(".heading button", "Activate");
    await_reading(browser, "Lag", |lag| lag == "0");
    browser.await_text(".splits tbody tr:first-child", "events/1");
}
