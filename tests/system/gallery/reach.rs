use std::collections::BTreeSet;
use std::net::{SocketAddr, TcpStream};

use gale_testbed::{http, loopback, wait_for};
use serde_json::Value;

use super::{root, text};
use crate::scratch::example;

#[test]
fn it_counts_each_follower_of_a_links_sharers_once() {
    let (scratch, at) = (root(), SocketAddr::from((loopback(), 3774)));
    let _run = scratch.start(&["run", &example("reach"), &format!("--set=listen={at}")]);
    wait_for("the port", || TcpStream::connect(at).ok());
    let ask = |link: &str| http(at, &format!("GET /drpc/reach/{link}"), &[], "").is(200, "").body;
    let followers = scratch.records("topologies/reach/followers.jsonl");
    let list = |value: &Value| value.as_array().unwrap().clone();
    for share in scratch.records("topologies/reach/shares.jsonl") {
        let of_sharers = followers.iter().filter(|it| list(&share["users"]).contains(&it["user"]));
        let all = of_sharers.flat_map(|it| list(&it["followers"])).map(|it| it.to_string());
        assert_eq!(ask(text(&share["link"])), BTreeSet::from_iter(all).len().to_string());
    }
    assert_eq!([ask("example.org/storm"), ask("unknown")], ["8", "0"]);
}
