//! Signing in to the web page, and what the read-only token can do there.

use gale_testbed::Browser;

use super::{Guarded, READ_TOKEN, TOKEN};

#[test]
fn over_tls_the_page_shows_nothing_until_one_signs_in_and_a_reader_can_change_nothing() {
    let (mut cluster, mut browser) = (Guarded::start(true, &[]), Browser::start());
    cluster.run_numbers(&[]);
    // The test's own certificate authority signed the certificate, so Chromium does not trust it.
    browser.call("Security.setIgnoreCertificateErrors", serde_json::json!({ "ignore": true }));
    browser.open(&format!("https://{}/#/topologies/numbers", cluster.address));
    let sign_in = |browser: &mut Browser, token| {
        browser.await_text("h1", "Sign in");
        browser.fill("input[name=token]", token);
        browser.click("button", "Sign in");
    };
    browser.await_true("document.activeElement.name === 'token'");
    sign_in(&mut browser, "a-guess");
    browser.await_text("form", "That token is wrong");
    sign_in(&mut browser, READ_TOKEN);
    browser.await_text("h1", "numbers");
    assert_eq!(browser.texts(".heading button:disabled"), ["Deactivate", "Rebalance…", "Kill…"]);

    browser.click("button", "Sign out");
    sign_in(&mut browser, TOKEN);
    browser.click("button", "Deactivate");
    cluster.await_status("numbers", |status| status["state"] == "inactive");
    assert_eq!(browser.eval("document.cookie"), "");
    assert!(browser.requests().iter().all(|request| !request.url.contains("the-token")));
}
