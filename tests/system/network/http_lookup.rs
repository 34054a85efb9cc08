//! `http-lookup` against a server that answers many requests at once.

use std::io::Write;
use std::net::TcpListener;
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::peers::Message;
use super::{CANARY, LETTERS, address, numbers, start};
use crate::scratch::Scratch;

/// The target of each request so far, and when it came.
type Seen = Arc<(Mutex<Vec<(String, Instant)>>, Condvar)>;

/// Runs a lookup for each id. `answer` has the request, its target and all those so far.
fn look_up(
    ids: &[Value],
    (guarantee, with): (&str, &str),
    answer: impl Fn(&Message, &str, &Seen) -> (&'static str, String) + Send + Sync + 'static,
) -> (Scratch, Vec<(String, Instant)>, gale_testbed::Ended) {
    let (address, seen, answer) = (address(), Seen::default(), Arc::new(answer));
    let (listener, all) = (TcpListener::bind(address).unwrap(), seen.clone());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let (seen, answer) = (all.clone(), answer.clone());
            std::thread::spawn(move || {
                while let Ok(request) = Message::read(&stream) {
                    let target = request.head.split(' ').nth(1).unwrap();
                    seen.0.lock().unwrap().push((target.into(), request.at));
                    seen.1.notify_all();
                    let (status, body) = answer(&request, target, &seen);
                    stream
                        .write_all(
                            format!(
                                "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}",
                                body.len()
                            )
                            .as_bytes(),
                        )
                        .ok();
                }
            });
        }
    });
    let scratch = Scratch::with_topology(&format!(
        r#"
name: ask
guarantee: {guarantee}
spouts:
  rows: {{ use: file, with: {{ path: in.jsonl }}, emits: [n, id] }}
bolts:
  ask:
    use: http-lookup
    with: {{ url: "http://{address}/users/{{id}}", headers: {{ Authorization: "Bearer ${{env:SECRET}}" }}, {with} }}
    inputs: [rows]
  save: {{ use: file, with: {{ path: out.jsonl }}, inputs: [ask] }}
{LETTERS}"#
    ));
    scratch.write(
        "in.jsonl",
        String::from_iter(
            ids.iter().enumerate().map(|(n, id)| format!("{}\n", json!({ "n": n, "id": id }))),
        ),
    );
    let ended = start(&scratch, &[]).end_input();
    let seen = seen.0.lock().unwrap().clone();
    (scratch, seen, ended)
}

/// The server answers none of the first 50 until all have come, and then the earlier ones later.
#[test]
fn requests_are_under_way_together_tuples_keep_their_order_and_answers_are_shared() {
    for guarantee in ["at-least-once", "exactly-once"] {
        let ids = Vec::from_iter((0..1000).map(|n| json!(n % 200)));
        let with = "fields: { double: int }, pick: { double: a.b }, concurrency: 50, cache: 1h";
        let (scratch, seen, ended) = look_up(&ids, (guarantee, with), |_, target, seen| {
            drop(seen.1.wait_while(seen.0.lock().unwrap(), |all| all.len() < 50));
            let id: u64 = target["/users/".len()..].parse().unwrap();
            std::thread::sleep(Duration::from_millis(50 - id % 50));
            ("200 OK", json!({ "a": { "b": id * 2 } }).to_string())
        });
        ended.ok();
        let expected = Vec::from_iter(
            (0..1000).map(|n| json!({ "n": n, "id": n % 200, "double": n % 200 * 2 })),
        );
        assert_eq!((scratch.records("out.jsonl"), seen.len()), (expected, 200));
    }
}

#[test]
fn a_value_cannot_leave_its_place_in_the_url_or_the_body() {
    let ids = [json!("a/b?c=d#e é%"), json!(".."), json!(null), json!(""), json!("\"}")];
    let with = "fields: [sent], body: { n: '{n}', text: 'id {id}' }, missing: keep";
    let (scratch, mut seen, ended) = look_up(&ids, ("at-least-once", with), |request, _, _| {
        ("200 OK", format!("{{\"sent\":{}}}", request.body))
    });
    ended.ok();
    seen.sort();
    assert_eq!(
        Vec::from_iter(seen.iter().map(|it| &it.0)),
        ["/users/%22%7D", "/users/a%2Fb%3Fc%3Dd%23e%20%C3%A9%25"]
    );
    let sent = Vec::from_iter(scratch.records("out.jsonl").iter().map(|it| it["sent"].clone()));
    assert_eq!(
        sent,
        [
            json!({ "n": 0, "text": "id a/b?c=d#e é%" }),
            json!(null),
            json!(null),
            json!({ "n": 4, "text": "id \"}" })
        ]
    );
    assert!(scratch.column("letters.jsonl", "error")[0].contains("lead elsewhere"));
}

#[test]
fn a_busy_server_is_waited_for_and_only_a_tuple_that_fails_alone_is_blamed() {
    let ids = ["busy", "good", "poison", "absent", "html", "invalid", "last"].map(Value::from);
    let (scratch, seen, ended) =
        look_up(&ids, ("at-least-once", "fields: [a], attempts: 2"), |request, target, seen| {
            let tries = seen.0.lock().unwrap().iter().filter(|it| it.0 == target).count();
            match &target["/users/".len()..] {
                "busy" if tries == 1 => ("429 Too Many Requests\r\nRetry-After: 2", String::new()),
                "busy" if tries < 5 => ("503 Service Unavailable", String::new()),
                "poison" => ("500 Internal Server Error", request.head.clone()),
                "absent" => ("404 Not Found", String::new()),
                "html" => ("200 OK", "<html>".into()),
                "invalid" => ("400 Bad Request", "no such field".into()),
                _ => ("200 OK", "{\"a\":1}".into()),
            }
        });
    assert!(!ended.ok().said("answered 429").stderr.contains(CANARY));
    assert_eq!(numbers(&scratch.records("out.jsonl")), [0, 1, 6]);
    let busy = Vec::from_iter(seen.iter().filter(|it| it.0 == "/users/busy").map(|it| it.1));
    assert!(busy[1] - busy[0] >= Duration::from_secs(2));
    let errors = scratch.column("letters.jsonl", "error");
    let causes = [
        "failed 2 times while other requests worked",
        "has nothing for id=\"absent\"",
        "bad JSON: expected value at column 1; 127",
        "no such field",
    ];
    assert!(
        errors.len() == 4 && errors.iter().zip(causes).all(|(error, cause)| error.contains(cause)),
        "{errors:?}"
    );
    assert!(!scratch.read("letters.jsonl").contains(CANARY));

    let (.., ended) = look_up(&ids, ("at-least-once", "fields: [a]"), |_, _, _| {
        ("401 Unauthorized", String::new())
    });
    ended.with_code(1).said("answered 401 Unauthorized; check `url`");
}

/// Nothing else is ever asked here, so nothing can show that the server is sound.
#[test]
fn a_first_request_that_always_fails_does_not_stop_the_stream() {
    let (scratch, seen, ended) =
        look_up(&["poison".into()], ("exactly-once", "fields: [a], attempts: 2"), |_, _, _| {
            ("500 Internal Server Error", String::new())
        });
    ended.ok();
    assert!(
        seen.len() == 4
            && scratch.column("letters.jsonl", "error")[0].contains("the task's first request")
    );
}
