use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{JoinHandle, sleep, spawn};
use std::time::Duration;

use gale_testbed::loopback;

use super::sinks::{self, Sink};
use super::sources::{self, Offer, Source};
use super::{Fault, Peer, numbers};

const POLL: Duration = Duration::from_millis(2);

#[test]
fn the_socket_bolt_keeps_the_contract() {
    sinks::hold_to_contract(&mut Listener::default());
}

#[test]
fn the_socket_spout_keeps_the_contract() {
    sources::hold_to_contract(&mut Client::new("socket", "format: jsonl", "{\"n\":", send));
}

/// What the threads of a [`Listener`] share with it.
#[derive(Default)]
pub struct Switches {
    is_up: AtomicBool,
    is_frozen: AtomicBool,
    pub refuses_all: AtomicBool,
    pub taken: Mutex<String>,
}

impl Switches {
    pub fn wait_while_frozen(&self) {
        while self.is_frozen.load(Ordering::Relaxed) {
            sleep(POLL);
        }
    }
}

/// A TCP server, with a thread for each connection. The default takes lines.
pub struct Listener {
    pub address: SocketAddr,
    pub switches: Arc<Switches>,
    serve: fn(&TcpStream, &Switches),
    acceptor: Option<JoinHandle<()>>,
}

impl Default for Listener {
    fn default() -> Self {
        Self::new(|stream, switches| {
            let (mut reader, mut line) = (BufReader::new(stream), String::new());
            while reader.read_line(&mut line).is_ok() && line.ends_with('\n') {
                switches.wait_while_frozen();
                switches.taken.lock().unwrap().push_str(&std::mem::take(&mut line));
            }
        })
    }
}

impl Listener {
    pub fn new(serve: fn(&TcpStream, &Switches)) -> Self {
        let address = (loopback(), 18080).into();
        let mut listener = Self { address, switches: Arc::default(), serve, acceptor: None };
        listener.heal(Fault::Down);
        listener
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.inflict(Fault::Down);
    }
}

impl Peer for Listener {
    fn faults(&self) -> &'static [Fault] {
        &[Fault::Down, Fault::Frozen, Fault::Replaced]
    }

    fn begin(&mut self) -> String {
        self.switches.taken.lock().unwrap().clear();
        format!("use: socket, with: {{ connect: '{}' }}", self.address)
    }

    fn inflict(&mut self, fault: Fault) {
        match fault {
            Fault::Down => {
                self.switches.is_up.store(false, Ordering::Relaxed);
                self.acceptor.take().map(JoinHandle::join);
            }
            Fault::Frozen => self.switches.is_frozen.store(true, Ordering::Relaxed),
            Fault::RefusesAll => self.switches.refuses_all.store(true, Ordering::Relaxed),
            Fault::Replaced => self.suffer(Fault::Down),
        }
    }

    fn heal(&mut self, fault: Fault) {
        self.switches.is_frozen.store(false, Ordering::Relaxed);
        self.switches.refuses_all.store(false, Ordering::Relaxed);
        if fault != Fault::Down {
            return;
        }
        let (listener, switches, serve) =
            (TcpListener::bind(self.address).unwrap(), self.switches.clone(), self.serve);
        listener.set_nonblocking(true).unwrap();
        switches.is_up.store(true, Ordering::Relaxed);
        self.acceptor = Some(spawn(move || {
            let mut open: Vec<(Arc<TcpStream>, JoinHandle<()>)> = Vec::new();
            while switches.is_up.load(Ordering::Relaxed) {
                open.retain(|(_, thread)| !thread.is_finished());
                let Ok((stream, _)) = listener.accept() else {
                    sleep(POLL);
                    continue;
                };
                let (stream, switches) = (Arc::new(stream), switches.clone());
                open.push((stream.clone(), spawn(move || serve(&stream, &switches))));
            }
            open.iter().for_each(|(stream, _)| drop(stream.shutdown(Shutdown::Both)));
        }));
    }

    fn allowances(&self) -> Vec<String> {
        vec![format!("--allow-net={}", self.address)]
    }
}

impl Sink for Listener {
    fn received(&mut self) -> Vec<i64> {
        numbers(&self.switches.taken.lock().unwrap())
    }

    fn can_refuse_one(&self) -> bool {
        false
    }
}

/// The clients of a spout that listens.
pub struct Client {
    address: SocketAddr,
    keys: String,
    /// What a client has sent when it freezes or crashes.
    half: &'static str,
    send: fn(TcpStream, &str) -> std::io::Result<Offer>,
    frozen: Option<TcpStream>,
}

impl Client {
    pub fn new(
        kind: &str,
        with: &str,
        half: &'static str,
        send: fn(TcpStream, &str) -> std::io::Result<Offer>,
    ) -> Self {
        let address = (loopback(), 18080).into();
        let keys = format!("use: {kind}, with: {{ listen: '{address}', {with} }}");
        Self { address, keys, half, send, frozen: None }
    }
}

impl Peer for Client {
    fn faults(&self) -> &'static [Fault] {
        &[Fault::Down, Fault::Frozen]
    }

    fn begin(&mut self) -> String {
        self.frozen = None;
        self.keys.clone()
    }

    fn inflict(&mut self, fault: Fault) {
        let Ok(mut stream) = TcpStream::connect(self.address) else { return };
        stream.write_all(self.half.as_bytes()).unwrap();
        if fault == Fault::Frozen {
            self.frozen = Some(stream);
        }
    }

    /// A frozen client stays so, and must hold up neither the others nor a stop.
    fn heal(&mut self, _: Fault) {}

    fn allowances(&self) -> Vec<String> {
        vec![format!("--allow-net={}", self.address.ip())]
    }
}

impl Source for Client {
    fn offer(&mut self, lines: &str) -> Offer {
        let sent = TcpStream::connect(self.address).and_then(|stream| (self.send)(stream, lines));
        sent.unwrap_or(Offer::Failed)
    }
}

/// A connection that the spout never accepted is reset, and one that it has read is closed.
fn send(mut stream: TcpStream, lines: &str) -> std::io::Result<Offer> {
    stream.write_all(lines.as_bytes())?;
    stream.shutdown(Shutdown::Write)?;
    stream.read(&mut [0]).map(|_| Offer::Taken)
}
