//! Headless Chromium, driven by the DevTools protocol over a pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Process, wait_for};

const ANSWER_DEADLINE: Duration = Duration::from_secs(120);

/// Chromium reads commands from descriptor 3 and answers on 4.
const LAUNCH: &str = r#"exec chromium "$@" 3<&0 4>&1 < /dev/null > /dev/null"#;

const FLAGS: &[&str] = &[
    "--headless",
    "--remote-debugging-pipe",
    "--window-size=1440,1000",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
];

/// One tab of a browser of its own, which can reach only loopback.
pub struct Browser {
    process: Process,
    messages: Receiver<Value>,
    session: Option<String>,
    last_id: u64,
    /// All that the tab has reported while a command waited for its answer.
    events: Vec<Value>,
    _profile: TempDir,
}

#[derive(Debug)]
pub struct Request {
    pub method: String,
    pub url: String,
    /// What the server answered, even if the page was not let see it.
    pub status: Option<u64>,
    /// Why the browser gave it up.
    pub failure: Option<String>,
}

impl Browser {
    pub fn start() -> Self {
        Self::resolving(&[])
    }

    /// Each of `names` is a host name, and the address that it stands for.
    pub fn resolving(names: &[(&str, &str)]) -> Self {
        let profile = TempDir::new().unwrap();
        let mut rules = Vec::from_iter(names.iter().map(|(name, to)| format!("MAP {name} {to}")));
        rules.push("MAP * ~NOTFOUND, EXCLUDE 127.*".into());
        let mut command = Command::new("sh");
        command.args(["-c", LAUNCH, "chromium"]).args(FLAGS);
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        command.arg(format!("--host-resolver-rules={}", rules.join(", ")));
        // SAFETY: it takes no pointers.
        if unsafe { libc::geteuid() } == 0 {
            command.arg("--no-sandbox");
        }
        let mut process = Process::start_with(&mut command, Some(Stdio::piped())).unheard();

        let (output, (sender, messages)) = (process.child.stdout.take().unwrap(), channel());
        std::thread::spawn(move || {
            let messages = BufReader::new(output).split(0).map_while(Result::ok);
            messages.flat_map(|it| serde_json::from_slice(&it)).try_for_each(|it| sender.send(it))
        });
        let mut browser = Self {
            process,
            messages,
            session: None,
            last_id: 0,
            events: vec![],
            _profile: profile,
        };
        browser.open_tab();
        browser
    }

    fn open_tab(&mut self) {
        let target = self.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attach = json!({ "targetId": target["targetId"], "flatten": true });
        let attached = self.call("Target.attachToTarget", attach);
        self.session = attached["sessionId"].as_str().map(String::from);
        for domain in ["Runtime", "Log", "Network"] {
            self.call(&format!("{domain}.enable"), json!({}));
        }
    }

    /// Any command of the protocol.
    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let answer = self.ask(method, params).unwrap_or_else(|| {
            panic!("Chromium did not answer; `make test` fetches it:\n{}", self.process.stderr())
        });
        assert!(answer["error"].is_null(), "{method}: {answer}");
        answer["result"].clone()
    }

    fn ask(&mut self, method: &str, params: Value) -> Option<Value> {
        self.last_id += 1;
        let mut command = json!({ "id": self.last_id, "method": method, "params": params });
        if let Some(session) = &self.session {
            command["sessionId"] = session.as_str().into();
        }
        self.process.child.stdin.as_mut()?.write_all(format!("{command}\0").as_bytes()).ok()?;
        loop {
            let message = self.messages.recv_timeout(ANSWER_DEADLINE).ok()?;
            if message["id"] == self.last_id {
                return Some(message);
            }
            self.events.push(message);
        }
    }

    #[track_caller]
    pub fn open(&mut self, url: &str) {
        let outcome = self.call("Page.navigate", json!({ "url": url }));
        assert!(outcome["errorText"].is_null(), "{url}: {outcome}");
        self.await_true(
            "location.protocol.startsWith('http') && document.readyState === 'complete'",
        );
    }

    /// Returns once the new document has taken the place of the old one.
    pub fn reload(&mut self) {
        self.eval("window.isOld = true");
        self.call("Page.reload", json!({}));
        wait_for("the page to load again", || {
            let check =
                json!({ "expression": "!window.isOld && document.readyState === 'complete'" });
            (self.ask("Runtime.evaluate", check)?["result"]["result"]["value"] == true)
                .then_some(())
        });
    }

    /// The value of a JavaScript expression, or of the promise that it gives.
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

    /// The text of each element that matches and is drawn.
    #[track_caller]
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let texts = self.eval(&format!("{}.map((it) => it.textContent)", drawn(selector)));
        serde_json::from_value(texts).unwrap()
    }

    /// Waits for such an element to have `part` in its text, and returns all of that.
    #[track_caller]
    pub fn await_text(&mut self, selector: &str, part: &str) -> String {
        wait_for(&format!("`{part}` in `{selector}`"), || {
            self.texts(selector).into_iter().find(|text| text.contains(part))
        })
    }

    /// Clicks such an element once it has `part` in its text, is enabled, and nothing covers it.
    ///
    /// The check and the click are one step, since a live page can shift between two.
    #[track_caller]
    pub fn click(&mut self, selector: &str, part: &str) {
        let (all, part) = (drawn(selector), json!(part));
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

    /// Types over what a field holds.
    #[track_caller]
    pub fn fill(&mut self, selector: &str, text: &str) {
        self.click(selector, "");
        self.eval("document.activeElement.select()");
        self.call("Input.insertText", json!({ "text": text }));
    }

    /// `key` is as in a `KeyboardEvent`, such as `ArrowRight`.
    pub fn press(&mut self, key: &str) {
        for kind in ["keyDown", "keyUp"] {
            self.call("Input.dispatchKeyEvent", json!({ "type": kind, "key": key }));
        }
    }

    /// Has the system prefer `light` or `dark`.
    pub fn prefer(&mut self, scheme: &str) {
        let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
        self.call("Emulation.setEmulatedMedia", json!({ "features": features }));
    }

    /// Every request so far.
    pub fn requests(&mut self) -> Vec<Request> {
        self.eval("'hear what is new'");
        let about = |method, sent: &Value| {
            self.reported(method).find(|it| it["requestId"] == sent["requestId"])
        };
        let request = |sent: &Value| Request {
            method: sent["request"]["method"].as_str().unwrap().into(),
            url: sent["request"]["url"].as_str().unwrap().into(),
            status: about("Network.responseReceivedExtraInfo", sent)
                .and_then(|it| it["statusCode"].as_u64()),
            failure: about("Network.loadingFailed", sent)
                .and_then(|it| Some(it["errorText"].as_str()?.into())),
        };
        self.reported("Network.requestWillBeSent").map(request).collect()
    }

    /// The exceptions, errors and warnings in the console so far.
    pub fn complaints(&mut self) -> Vec<String> {
        self.eval("'hear what is new'");
        let is_grave = |level: &Value| level == "error" || level == "warning";
        let logged = self.reported("Log.entryAdded").filter(|it| is_grave(&it["entry"]["level"]));
        let printed = self.reported("Runtime.consoleAPICalled").filter(|it| is_grave(&it["type"]));
        let thrown = self.reported("Runtime.exceptionThrown");
        thrown.chain(logged).chain(printed).map(Value::to_string).collect()
    }

    fn reported(&self, method: &'static str) -> impl Iterator<Item = &Value> {
        self.events.iter().filter(move |it| it["method"] == method).map(|it| &it["params"])
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let text = json!({ "expression": "document.body.innerText" });
            let answer = self.ask("Runtime.evaluate", text).unwrap_or_default();
            let shown = answer["result"]["result"]["value"].as_str().unwrap_or_default();
            eprintln!("--- the page showed:\n{shown:.4000}");
        }
        // If it were killed, its children could write to the profile after that is deleted.
        self.session = None;
        if self.ask("Browser.close", json!({})).is_some() {
            self.process.child.wait().ok();
        }
    }
}

/// An expression for the elements that match and are drawn.
fn drawn(selector: &str) -> String {
    format!(
        "[...document.querySelectorAll({})].filter((it) => it.checkVisibility())",
        json!(selector)
    )
}
