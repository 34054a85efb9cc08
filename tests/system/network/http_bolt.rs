use std::process::Command;
use std::time::Duration;

use gale_testbed::Process;
use gale_testbed::certify;

use super::peers::Endpoint;
use super::{CANARY, LETTERS, address, numbers, start};
use crate::scratch::{Scratch, records};

fn sender(guarantee: &str, count: u32, with: &str) -> Scratch {
    Scratch::with_topology(&format!(
        r#"
name: send
guarantee: {guarantee}
retry_backoff: {{ max: 20ms }}
spouts:
  rate: {{ use: rate, with: {{ count: {count} }}, emits: [n] }}
bolts:
  post: {{ use: http, with: {{ {with} }}, inputs: [rate] }}
{LETTERS}"#
    ))
}

#[test]
fn outages_are_waited_out_and_only_guilty_tuples_are_dead_letters() {
    for guarantee in ["at-least-once", "exactly-once"] {
        let endpoint = Endpoint::start(|number, request| {
            let is_guilty = numbers(&records(&request.body)).iter().any(|n| n % 400 == 7);
            let answer = match number % 9 {
                _ if number == 1 => "429 Slow\r\nRetry-After: 1",
                2 => "503 Down",
                5 => "",
                _ if is_guilty => "422 No",
                _ => "200 OK",
            };
            answer.into()
        });
        let url = format!("http://me:${{env:SECRET}}@{}/in?key=${{env:SECRET}}", endpoint.address);
        let with =
            format!("url: '{url}', batch_size: 50, headers: {{ X-Token: '${{env:SECRET}}' }}");
        let scratch = sender(guarantee, 1000, &with);
        let ended = start(&scratch, &[]).wait().ok();
        let innocent: Vec<i64> = (0..1000).filter(|n| n % 400 != 7).collect();
        assert_eq!(numbers(&records(&endpoint.taken())), innocent);

        let all = endpoint.requests("");
        assert!(all[2].at - all[1].at >= Duration::from_secs(1));
        assert_eq!(all.iter().map(|it| it.body.lines().count()).max(), Some(50));
        assert!(all[0].head.contains(&format!("x-token: {CANARY}")));
        let errors = scratch.column("letters.jsonl", "error");
        assert!(
            errors.len() == 3 && errors.iter().all(|it| it.contains("answered 422")),
            "{errors:?}"
        );
        for text in [ended.stderr, scratch.read("letters.jsonl"), scratch.read("stats.json")] {
            // The second is how the password starts in base64.
            assert!(!text.contains(CANARY) && !text.contains("bWU6Y2FuYXJ5"), "{text}");
        }
    }
}

#[test]
fn under_exactly_once_it_sends_at_each_commit_and_claims_at_least_once() {
    let endpoint = Endpoint::start(|_, request| {
        if request.body.contains("{\"n\":3}") { "400 No" } else { "200 OK" }.into()
    });
    let scratch = sender("exactly-once", 1_000_000, &format!("url: 'http://{}'", endpoint.address));
    let paced = scratch.read("topology.yaml").replace("count:", "per_second: 200, count:");
    scratch.write("topology.yaml", paced + "checkpoint_interval: 50ms\n");
    let claim = scratch.gale(&["validate"]).ok();
    assert!((claim.stdout + &claim.stderr).contains("`post` gets at-least-once"));
    let gale = start(&scratch, &[]);
    scratch.wait_for("letters.jsonl", "refused at commit");
    gale.signal(libc::SIGINT);
    gale.wait().ok();
    assert_eq!(scratch.column("letters.jsonl", "raw"), ["eyJuIjozfQo="]);
    let sent = (0..scratch.count("rate", "emitted") as i64).filter(|n| *n != 3);
    assert_eq!(numbers(&records(&endpoint.taken())), sent.collect::<Vec<_>>());
}

#[test]
fn every_record_that_is_refused_in_the_last_commits_is_a_dead_letter() {
    let endpoint = Endpoint::start(|_, request| {
        if request.body.contains("bad") { "400 No" } else { "200 OK" }.into()
    });
    let scratch = sender("exactly-once", 1, &format!("url: 'http://{}'", endpoint.address));
    let topology = scratch.read("topology.yaml");
    let rate = "use: rate, with: { count: 1 }, emits: [n]";
    scratch.write("topology.yaml", topology.replace(rate, "use: file, with: { path: in.txt }"));
    // More than a task stages in memory, so the refused records are in a second piece.
    scratch.write("in.txt", ("x".repeat(1000) + "\n").repeat(9000) + &"bad\n".repeat(1100));
    start(&scratch, &[]).wait().ok();
    assert_eq!(
        (endpoint.taken().lines().count(), scratch.records("letters.jsonl").len()),
        (9000, 1100)
    );
}

#[test]
fn an_answer_about_the_account_or_the_request_blames_no_record() {
    for status in [402, 411, 412, 417, 423, 428, 451] {
        let endpoint = Endpoint::start(move |_, _| format!("{status} No"));
        let scratch = sender("at-least-once", 5, &format!("url: 'http://{}'", endpoint.address));
        let mut gale = start(&scratch, &[]);
        gale.wait_to_say(&format!("answered {status}"));
        if status != 423 {
            gale.wait().with_code(1);
        }
        assert_eq!(std::fs::read_to_string(scratch.path("letters.jsonl")).unwrap_or_default(), "");
    }
}

#[test]
fn no_error_shows_the_path_or_the_query_of_a_url_or_the_value_of_a_header() {
    let endpoint =
        Endpoint::start(|number, _| if number == 0 { "503 No" } else { "400 No" }.into());
    let with = format!(
        "url: 'http://{}/T0/canary1?code=canary2', headers: {{ X-Team: canary3 }}",
        endpoint.address
    );
    let scratch = sender("at-least-once", 1, &with);
    let ran = start(&scratch, &[]).wait().ok();
    let mistaken = sender("at-least-once", 1, &format!("{with}, timeuot: 1s")).gale(&["validate"]);
    let (letters, stats) = (scratch.read("letters.jsonl"), scratch.read("stats.json"));
    assert!(letters.contains("POST ***") && mistaken.stderr.contains("X-Team: *"), "{letters}");
    for text in [ran.stderr, letters, stats, mistaken.stderr] {
        assert!(!text.contains("canary"), "{text}");
    }
}

#[test]
fn each_format_frames_its_batches() {
    let cases = [
        ("format: json", "application/json", "[{\"n\":0}]"),
        ("format: json, batch_size: 1, method: PUT", "PUT / ", "{\"n\":0}\n"),
        ("format: csv", "text/csv", "n\n0\n"),
        ("headers: { Content-Type: text/x-own }", "text/x-own", "{\"n\":0}\n"),
    ];
    for (with, in_head, body) in cases {
        let endpoint = Endpoint::start(|_, _| "200 OK".into());
        let with = format!("url: 'http://{}', {with}", endpoint.address);
        start(&sender("at-least-once", 1, &with), &[]).wait().ok();
        assert_eq!(endpoint.taken(), body);
        assert!(endpoint.requests("")[0].head.contains(in_head));
    }
}

#[test]
fn a_redirect_is_followed_only_within_the_site_and_a_wrong_url_blames_no_tuple() {
    let elsewhere = Endpoint::start(|_, _| "200 OK".into());
    let away = format!("307 Moved\r\nLocation: http://{}/", elsewhere.address);
    let endpoint = Endpoint::start(move |_, request| match request.head.split(' ').nth(1) {
        Some("/near") => "308 Moved\r\nLocation: /here".into(),
        Some("/here") => "200 OK".into(),
        Some("/far") => away.clone(),
        _ => "404 Not Found".into(),
    });
    let run = |path| {
        let scratch =
            sender("at-least-once", 1, &format!("url: 'http://{}/{path}'", endpoint.address));
        start(&scratch, &[]).wait()
    };
    run("near").ok();
    run("far").with_code(1).said("answered 307");
    run("nowhere").with_code(1).said("answered 404 Not Found: check `url`");
    assert_eq!((&*endpoint.taken(), elsewhere.requests("").len()), ("{\"n\":0}\n", 0));
}

#[test]
fn a_secret_that_is_written_out_is_refused() {
    let at = address();
    let cases = [
        format!("url: 'http://me:word@{at}'"),
        format!("url: 'http://word:@{at}'"),
        format!("url: 'http://{at}/?api_key=word'"),
        format!("url: 'http://{at}', headers: {{ Authorization: Bearer word }}"),
    ];
    for with in cases {
        let ended = sender("at-least-once", 1, &with).gale(&["validate"]);
        ended.with_code(2).said("written out").said("${env:NAME}");
    }
}

const HTTPS_SERVER: &str = r#"
import http.server, socketserver, ssl, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        print(self.rfile.read(int(self.headers["Content-Length"])).decode(), end="", flush=True)
        self.send_response(204)
        self.end_headers()
server = socketserver.TCPServer((sys.argv[1], int(sys.argv[2])), Handler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("server.pem", "server.key")
server.socket = context.wrap_socket(server.socket, server_side=True)
print("ready", file=sys.stderr, flush=True)
server.serve_forever()
"#;

#[test]
fn https_needs_a_certificate_that_is_trusted() {
    let (at, folder) = (address(), Scratch::new());
    certify(&folder.path(""), &at.ip().to_string());
    let mut python = Command::new("python3");
    python.args(["-c", HTTPS_SERVER, &at.ip().to_string(), &at.port().to_string()]);
    let mut server = Process::start(python.current_dir(folder.path("")));
    server.wait_to_say("ready");
    let run = |more: &str| {
        start(&sender("at-least-once", 2, &format!("url: 'https://{at}'{more}")), &[]).wait()
    };
    run("").with_code(1).said("invalid peer certificate");
    run(&format!(", ca_file: '{}'", folder.path("ca.pem").display())).ok();
    assert_eq!(server.stdout(), "{\"n\":0}\n{\"n\":1}\n");
}

#[test]
fn a_backlog_is_discarded_only_on_request() {
    let topology = r#"
name: backlog
guarantee: exactly-once
spouts:
  numbers: { use: rate, with: { count: 3 }, emits: [n] }
bolts:
  save: { use: file, with: { path: out.jsonl }, inputs: [numbers] }
"#;
    let post = format!(
        "  post: {{ use: http, with: {{ url: \"http://{}\" }}, inputs: [numbers] }}\n",
        super::address()
    );
    let scratch = Scratch::with_topology(&format!("{topology}{post}"));
    let run = scratch.start(&["run", "--data-dir=state"]);
    scratch.wait_for("out.jsonl", "{\"n\":2}\n");
    drop(run);
    scratch.write("topology.yaml", topology);
    let refused = scratch.run(&["--data-dir=state"]);
    assert_ne!(refused.code, Some(0));
    refused.said("`post` has output that is not committed yet").said("`--drop-state post`");
    scratch.run(&["--data-dir=state", "--drop-state=post"]).ok();
    assert_eq!(scratch.records("out.jsonl").len(), 3);
}
