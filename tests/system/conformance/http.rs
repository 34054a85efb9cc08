use gale_testbed::Process;

use super::{Guest, OBEY, said};
use crate::web::Site;

pub fn requests_reach_allowed_hosts_only(guest: Guest) {
    let (site, other) = (Site::start(), Site::start());
    let topology = OBEY.replace("localhost", &format!("'{}'", site.host));
    let orders = [
        format!("get {}", site.url("/echo")),
        format!("post {}", site.url("/echo")),
        format!("get {}", site.url("/absent")),
        format!("get {}", site.url("/large")),
        format!("get {}", site.url(&format!("/to/{}", site.url("/echo")))),
        format!("get {}", other.url("/echo")),
        format!("get {}", site.url(&format!("/to/{}", other.url("/echo")))),
        format!("get {}", site.url("/hang-up")),
        format!("get {}", site.url("/cut-short")),
        format!("hurry {}", site.url("/meet/2")),
    ];
    let (scratch, _) = guest.run(&topology, &orders.each_ref().map(String::as_str), &[]);
    let lines = said(&scratch);
    let large = "200 none 3000000 21000000";
    let answered =
        ["200 GET why 0 0", "200 POST why 3 383", "404 none 0 0", large, "200 GET why 0 0"];
    assert_eq!(lines[..5], answered);
    let refusal = format!("{} is not in this component's `allow.http`", other.host);
    assert!(
        lines[5..7].iter().all(|it| it.starts_with("refused: ") && it.contains(&refusal)),
        "{lines:?}"
    );
    assert!(
        lines.len() == 10 && lines[7..].iter().all(|it| it.starts_with("unanswered: ")),
        "{lines:?}"
    );
    assert_eq!((other.requests(), scratch.count("obey", "restarts")), (0, 0));
}

/// The site answers none of the 40 until all are waiting. Before them comes one that is given up on,
/// and one that is refused.
pub fn one_task_has_many_requests_under_way(guest: Guest) {
    let site = Site::start();
    let topology = OBEY.replace("localhost", &format!("'{}'", site.host));
    let (scratch, _) = guest.run(&topology, &[&format!("gather {}", site.url("/meet/40"))], &[]);
    assert_eq!(said(&scratch), [format!("-{}", "+".repeat(40))]);
}

/// The site answers none of them until all are waiting, and there is one thread between them.
pub fn tasks_wait_on_the_network_side_by_side(guest: Guest) {
    let site = Site::start();
    let scratch = guest.scratch(&OBEY.replace("localhost", &format!("'{}'", site.host)));
    scratch.write("in.txt", format!("get {}", site.url("/meet/4")));
    let mut gale = scratch.command(&["run", "--set=tasks=4", "--set=grouping=all"]);
    Process::start(gale.env("TOKIO_WORKER_THREADS", "1")).end_input().ok();
    assert_eq!(said(&scratch), ["200 none 0 0"; 4]);
}

#[test]
fn a_wait_on_the_network_does_not_count_against_the_time_limit() {
    let site = Site::start();
    let topology =
        OBEY.replace("localhost", &format!("'{}'", site.host)).replace("tuple: 10m", "tuple: 2s");
    let (scratch, _) =
        Guest("rust/guest.rs").run(&topology, &[&format!("get {}", site.url("/after/4"))], &[]);
    assert_eq!(
        (said(&scratch), scratch.count("obey", "restarts")),
        (vec!["200 none 0 0".into()], 0)
    );
}
