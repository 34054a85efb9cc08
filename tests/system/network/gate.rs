use std::net::TcpListener;

use gale_testbed::{Cluster, Layout};

use super::address;
use crate::scratch::gale;

#[test]
fn a_supervisor_lets_no_connector_reach_an_address_that_it_does_not_allow() {
    let (at, allowed) = (address(), address());
    let listener = TcpListener::bind(at).unwrap();
    let mut cluster = Cluster::start(&gale(), Layout { supervisors: 0, ..Layout::SMALL });
    cluster.add_supervisor("a", &["--slots=5", &format!("--allow-net={allowed}")]);
    let (rate, console) = ("use: rate, emits: [n]".to_owned(), "use: console".to_owned());
    let by_address = format!("postgres://me@{allowed}/db?hostaddr={}", at.ip());
    let cases = [
        (format!("use: http, with: {{ listen: '{at}' }}, emits: [n]"), console.clone()),
        (format!("use: socket, with: {{ listen: '{at}' }}"), console),
        (rate.clone(), format!("use: http, with: {{ url: 'http://{at}/' }}")),
        (rate.clone(), format!("use: socket, with: {{ connect: '{at}' }}")),
        (rate, format!("use: postgres, with: {{ url: '{by_address}', table: t }}")),
    ];
    for (index, (spout, bolt)) in cases.iter().enumerate() {
        let parts =
            format!("spouts: {{ a: {{ {spout} }} }}\nbolts: {{ b: {{ {bolt}, inputs: [a] }} }}");
        std::fs::write(cluster.path("topology.yaml"), format!("name: t{index}\n{parts}\n"))
            .unwrap();
        cluster.gale(&["submit"]).with_code(1).said(&format!("--allow-net {at}"));
    }
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}
