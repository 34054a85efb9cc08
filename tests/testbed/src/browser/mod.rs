//! Headless Chromium, with the steps that the tests of the web page take in it.

mod session;

use serde_json::{Value, json};

use self::session::Session;
use crate::wait_for;

/// One tab of a browser of its own, which can reach only loopback.
pub struct Browser {
    session: Session,
    /// The DevTools events so far. ChromeDriver hands out each log entry only once.
    events: Vec<Value>,
    console_problems: Vec<String>,
}

/// An HTTP request that a page made.
#[derive(Debug)]
pub struct Request {
    pub method: String,
    pub url: String,
    /// What the server answered, even if the browser hid the response from the page.
    pub status: Option<u64>,
    /// Chromium's error, if the request failed or was blocked.
    pub failure: Option<String>,
}

impl Browser {
    pub fn start() -> Self {
        Self::resolving(&[])
    }

    /// Starts a browser that resolves each host name in `names` to the address beside it.
    pub fn resolving(names: &[(&str, &str)]) -> Self {
        Self { session: Session::start(names), events: Vec::new(), console_problems: Vec::new() }
    }

    /// Runs a DevTools command, for what WebDriver cannot do.
    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        match self.session.devtools(method, params) {
            Ok(result) => result,
            Err(error) => panic!("{method}: {error}"),
        }
    }

    /// Goes to `url`, and returns once the page has loaded.
    #[track_caller]
    pub fn open(&mut self, url: &str) {
        if let Err(error) = self.session.run(async |client| client.goto(url).await) {
            panic!("{url}: {error}");
        }
        // Chromium's own error pages also count as loaded.
        assert_eq!(self.eval("location.protocol.startsWith('http')"), true, "{url} did not load");
    }

    /// Returns once the new document has loaded.
    #[track_caller]
    pub fn reload(&mut self) {
        self.session.run(async |client| client.refresh().await).unwrap();
    }

    /// The value of a JavaScript expression, or the value that it resolves to if it is a promise.
    #[track_caller]
    pub fn eval(&mut self, expression: &str) -> Value {
        let params =
            json!({ "expression": expression, "returnByValue": true, "awaitPromise": true });
        let outcome = self.call("Runtime.evaluate", params);
        assert!(outcome["exceptionDetails"].is_null(), "{expression}: {outcome:#}");
        outcome["result"]["value"].clone()
    }

    #[track_caller]
    pub fn await_true(&mut self, expression: &str) {
        wait_for(expression, || (self.eval(expression) == true).then_some(()));
    }

    /// The text of each visible element that matches `selector`.
    #[track_caller]
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let texts = self.eval(&format!("{}.map((it) => it.textContent)", visible(selector)));
        serde_json::from_value(texts).unwrap()
    }

    /// Waits for a visible element to have `part` in its text, and returns the whole text.
    #[track_caller]
    pub fn await_text(&mut self, selector: &str, part: &str) -> String {
        wait_for(&format!("`{part}` in `{selector}`"), || {
            self.texts(selector).into_iter().find(|text| text.contains(part))
        })
    }

    /// Clicks a visible element once it has `part` in its text, is enabled, and is not covered.
    ///
    /// One script both checks and clicks. WebDriver's own click takes several steps, and a page
    /// that refreshes itself can move or replace the element between them.
    #[track_caller]
    pub fn click(&mut self, selector: &str, part: &str) {
        let (all, part) = (visible(selector), json!(part));
        self.await_true(&format!(
            "(() => {{
                const target = {all}.find((it) => it.textContent.includes({part}) && !it.disabled);
                if (!target) return false;
                target.scrollIntoView({{ block: 'nearest' }});
                const {{ x, y, width, height }} = target.getBoundingClientRect();
                const top = document.elementFromPoint(x + width / 2, y + height / 2);
                if (!target.contains(top)) return false;
                target.focus({{ preventScroll: true }});
                top.dispatchEvent(new MouseEvent('click', {{ bubbles: true, cancelable: true }}));
                return true;
            }})()"
        ));
    }

    /// Replaces the text of an input field in one edit, as pasting does.
    #[track_caller]
    pub fn fill(&mut self, selector: &str, text: &str) {
        self.click(selector, "");
        self.eval("document.activeElement.select()");
        self.call("Input.insertText", json!({ "text": text }));
    }

    /// Presses and releases a key. `key` is named as in a `KeyboardEvent`, such as `ArrowRight`.
    pub fn press(&mut self, key: &str) {
        for kind in ["keyDown", "keyUp"] {
            self.call("Input.dispatchKeyEvent", json!({ "type": kind, "key": key }));
        }
    }

    /// Emulates a system whose colour scheme is `light` or `dark`.
    pub fn prefer(&mut self, scheme: &str) {
        let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
        self.call("Emulation.setEmulatedMedia", json!({ "features": features }));
    }

    /// Every request so far.
    pub fn requests(&mut self) -> Vec<Request> {
        for entry in self.session.take_log("performance") {
            let mut logged: Value =
                serde_json::from_str(entry["message"].as_str().unwrap()).unwrap();
            self.events.push(logged["message"].take());
        }
        let about = |method, sent: &Value| {
            self.events_named(method).find(|it| it["requestId"] == sent["requestId"])
        };
        let request = |sent: &Value| Request {
            method: sent["request"]["method"].as_str().unwrap().into(),
            url: sent["request"]["url"].as_str().unwrap().into(),
            status: about("Network.responseReceivedExtraInfo", sent)
                .and_then(|it| it["statusCode"].as_u64()),
            failure: about("Network.loadingFailed", sent)
                .and_then(|it| Some(it["errorText"].as_str()?.into())),
        };
        self.events_named("Network.requestWillBeSent").map(request).collect()
    }

    /// The uncaught exceptions, errors and warnings in the console so far.
    pub fn console_problems(&mut self) -> Vec<String> {
        let entries = self.session.take_log("browser");
        self.console_problems.extend(entries.iter().map(Value::to_string));
        self.console_problems.clone()
    }

    fn events_named(&self, method: &'static str) -> impl Iterator<Item = &Value> {
        self.events.iter().filter(move |it| it["method"] == method).map(|it| &it["params"])
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let text = json!({ "expression": "document.body.innerText" });
            let answer = self.session.devtools("Runtime.evaluate", text).unwrap_or_default();
            let shown = answer["result"]["value"].as_str().unwrap_or_default();
            eprintln!("--- the page showed:\n{shown:.4000}");
        }
    }
}

/// A JavaScript expression for the visible elements that match `selector`.
fn visible(selector: &str) -> String {
    format!(
        "[...document.querySelectorAll({})].filter((it) => it.checkVisibility())",
        json!(selector)
    )
}
