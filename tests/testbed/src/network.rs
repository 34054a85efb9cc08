//! Unique loopback addresses, and a TCP proxy that can simulate a partition.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::thread::{sleep, spawn};
use std::time::Duration;

const POLL: Duration = Duration::from_millis(5);

/// A loopback address that nothing else has, so that fixed ports cannot clash.
pub fn loopback() -> Ipv4Addr {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let (own, taken) = (1 + std::process::id() % 16_000, TAKEN.fetch_add(1, Ordering::Relaxed));
    Ipv4Addr::from_bits(127 << 24 | own << 10 | (1 + taken % 1000))
}

/// A TCP proxy. While it is blocked it delivers nothing and closes nothing, as in a partition.
#[derive(Default)]
pub struct Proxy(Arc<ProxyState>);

#[derive(Default)]
struct ProxyState {
    is_blocked: AtomicBool,
    is_gone: AtomicBool,
    /// The number of resets so far. Each connection closes when this number changes.
    resets: AtomicU32,
}

impl Proxy {
    pub fn forward(&self, from: SocketAddr, to: SocketAddr) {
        forward(self.0.clone(), from, to);
    }

    /// Forwards every port that is listened on at `to`, now or later, from the same port at `from`.
    pub fn mirror(&self, from: Ipv4Addr, to: Ipv4Addr) {
        let (state, mut known) = (self.0.clone(), BTreeSet::new());
        spawn(move || {
            while !state.is_gone.load(Ordering::Relaxed) {
                for port in ports_at(to).into_iter().filter(|port| known.insert(*port)) {
                    forward(state.clone(), (from, port).into(), (to, port).into());
                }
                sleep(POLL * 20);
            }
        });
    }

    pub fn set_blocked(&self, is_blocked: bool) {
        self.0.is_blocked.store(is_blocked, Ordering::Relaxed);
    }

    /// Closes every connection, and loses what was on its way.
    pub fn reset(&self) {
        self.0.resets.fetch_add(1, Ordering::Relaxed);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.0.is_gone.store(true, Ordering::Relaxed);
        self.reset();
    }
}

fn forward(state: Arc<ProxyState>, from: SocketAddr, to: SocketAddr) {
    let listener = TcpListener::bind(from).unwrap();
    listener.set_nonblocking(true).unwrap();
    spawn(move || {
        while !state.is_gone.load(Ordering::Relaxed) {
            let Ok((client, _)) = listener.accept() else {
                sleep(POLL * 4);
                continue;
            };
            let Ok(server) = TcpStream::connect(to) else { continue };
            for (input, output) in [(&client, &server), (&server, &client)] {
                let (input, output, state) =
                    (input.try_clone().unwrap(), output.try_clone().unwrap(), state.clone());
                spawn(move || copy(&state, input, output));
            }
        }
    });
}

fn copy(state: &ProxyState, mut input: TcpStream, mut output: TcpStream) {
    let (resets, mut buffer) = (state.resets.load(Ordering::Relaxed), vec![0; 64 << 10]);
    let is_reset = || state.resets.load(Ordering::Relaxed) != resets;
    output.set_nodelay(true).ok();
    loop {
        let count = input.read(&mut buffer).unwrap_or(0);
        while state.is_blocked.load(Ordering::Relaxed) && !is_reset() {
            sleep(POLL);
        }
        if count == 0 || is_reset() || output.write_all(&buffer[..count]).is_err() {
            return [input, output].iter().for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
        }
    }
}

fn ports_at(address: Ipv4Addr) -> Vec<u16> {
    const LISTENING: &str = "0A";
    let table = std::fs::read_to_string("/proc/net/tcp").unwrap();
    let prefix = format!("{:08X}:", u32::from_ne_bytes(address.octets()));
    let port = |line: &str| {
        let columns: Vec<&str> = line.split_whitespace().collect();
        u16::from_str_radix(columns[1].strip_prefix(&prefix)?, 16)
            .ok()
            .filter(|_| columns[3] == LISTENING)
    };
    table.lines().filter_map(port).collect()
}
