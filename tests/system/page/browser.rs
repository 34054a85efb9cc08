//! The browser reports what the other tests assert to be absent, so that they cannot pass blindly.

use gale_testbed::{Browser, loopback, wait_for};

use super::other_sites::serve_page;

#[test]
fn console_problems_and_failed_requests_are_reported() {
    let browser = &mut Browser::start();
    let url = serve_page(loopback().into());
    browser.open(&url);
    let requests = browser.requests();
    assert!(requests.iter().all(|it| it.url.starts_with(&url)), "{requests:#?}");
    browser.eval(
        "console.log('harmless');
         console.warn('a warning');
         console.error('an error');
         setTimeout(() => { throw new Error('an exception'); });
         Promise.reject(new Error('a rejection'));
         fetch('http://unknown.test/').catch(() => null)",
    );
    let wanted = ["a warning", "an error", "an exception", "a rejection", "ERR_NAME_NOT_RESOLVED"];
    for text in wanted {
        wait_for(text, || browser.console_problems().into_iter().find(|it| it.contains(text)));
    }
    assert!(!browser.console_problems().concat().contains("harmless"));

    let failed = wait_for("the failed request", || {
        browser.requests().into_iter().find(|it| it.failure.is_some())
    });
    assert_eq!(failed.url, "http://unknown.test/");
    assert!(browser.requests().iter().any(|it| it.url == url && it.status == Some(200)));
}
