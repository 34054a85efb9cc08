//! A page from another site cannot use a browser to read or control a Gale on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::{IpAddr, TcpListener};

use gale_testbed::{Browser, Request, loopback, wait_for};
use serde_json::json;

use super::cluster_running;

const QUIET: &str = r#"
name: quiet
spouts: { numbers: { use: rate, with: { per_second: 1 } } }
bolts: { save: { use: file, with: { path: out.jsonl }, inputs: [numbers] } }
"#;

/// Serves an empty page at a free port, and returns its URL.
pub(super) fn serve_page(host: IpAddr) -> String {
    let listener = TcpListener::bind((host, 0)).unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut connection in listener.incoming().flatten() {
            // A browser opens connections that it never uses.
            std::thread::spawn(move || {
                BufReader::new(&connection).lines().map_while(Result::ok).find(String::is_empty);
                connection.write_all(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n<body>")
            });
        }
    });
    url
}

/// Waits for the request whose URL has this `ending` to be done.
#[track_caller]
fn await_request(browser: &mut Browser, ending: &str, is_done: fn(&Request) -> bool) -> Request {
    wait_for(&format!("the request for {ending}"), || {
        browser.requests().into_iter().find(|it| it.url.ends_with(ending) && is_done(it))
    })
}

#[test]
fn another_site_can_neither_read_nor_act() {
    let (cluster, url) = cluster_running(QUIET, &[]);
    let nimbus = cluster.nimbus[0].address;

    // To a browser, another port of Gale's host is another origin, but the same site.
    for host in [loopback().into(), nimbus.ip()] {
        let browser = &mut Browser::start();
        browser.open(&serve_page(host));
        browser.eval(include_str!("other_site.js"));
        let read = browser.eval(&format!("attempt({})", json!(url)));
        assert_eq!(read, json!({ "fetch": null, "script": null, "frame": null }));

        let reads = ["?fetch", "?script", "?frame", "?tap"];
        let acts = ["?bare", "?text", "?form", "?grpc", "?grpc-form"];
        for attempt in reads.into_iter().chain(acts) {
            let request = await_request(browser, attempt, |it| it.status.is_some());
            assert_eq!(request.status, Some(403), "{request:?}");
        }
        // The JSON request is never sent, since Gale refuses the browser's CORS preflight.
        await_request(browser, "?json", |it| it.method == "POST" && it.failure.is_some());
        // Gale's page cannot be framed, which would allow clickjacking.
        let framed = await_request(browser, "?page", |it| it.failure.is_some());
        assert_eq!(framed.failure.unwrap(), "net::ERR_BLOCKED_BY_RESPONSE");
    }

    // DNS rebinding: a name that its owner has pointed at loopback has the same origin as what it
    // reaches.
    let browser = &mut Browser::resolving(&[("rebound.test", &nimbus.ip().to_string())]);
    // The other site's page would have no content security policy, so the policy on Gale's refusal
    // must not stop the script.
    browser.call("Page.setBypassCSP", json!({ "enabled": true }));
    browser.open(&format!("http://rebound.test:{}/?rebound", nimbus.port()));
    assert_eq!(await_request(browser, "?rebound", |it| it.status.is_some()).status, Some(403));
    let read_and_act = "Promise.all([
        fetch('/api/v1/topologies'),
        fetch('/api/v1/topologies/quiet/deactivate',
            { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{}' }),
    ]).then((all) => all.map((it) => it.status))";
    assert_eq!(browser.eval(read_and_act), json!([403, 403]));
    assert_eq!(cluster.status("quiet")["state"], "active");

    // The same requests do work from Gale's own page.
    browser.open(&url);
    assert_eq!(browser.eval(read_and_act), json!([200, 200]));
    cluster.await_status("quiet", "to pause", |it| it["state"] == "inactive");
}
