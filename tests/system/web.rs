//! A web site on loopback, for guests to call.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

pub struct Site {
    pub host: String,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    requests: AtomicUsize,
    meeting: Mutex<usize>,
    arrival: Condvar,
}

impl Site {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Self { host: listener.local_addr().unwrap().to_string(), state: Arc::default() };
        let state = site.state.clone();
        thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let state = state.clone();
                thread::spawn(move || serve(connection, &state));
            }
        });
        site
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.host)
    }

    pub fn requests(&self) -> usize {
        self.state.requests.load(SeqCst)
    }
}

fn serve(mut connection: TcpStream, state: &State) -> io::Result<()> {
    state.requests.fetch_add(1, SeqCst);
    let mut reader = BufReader::new(connection.try_clone()?);
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
    let header = |name| head.iter().find_map(|line| line.strip_prefix(name)).unwrap_or("0");
    let mut body = vec![0; header("content-length: ").parse().unwrap()];
    reader.read_exact(&mut body)?;
    let [method, path, _] = head[0].split(' ').collect::<Vec<_>>()[..] else { panic!("{head:?}") };

    let status = match path[1..].split_once('/').unwrap_or((&path[1..], "")) {
        ("echo", _) => format!("200 OK\r\nX-Answer: {method} {}", header("x-question: ")),
        ("to", url) => format!("302 Found\r\nLocation: {url}"),
        ("large", _) => {
            body = vec![7; 3_000_000];
            "200 OK".into()
        }
        ("meet", count) => {
            let (mut here, count) = (state.meeting.lock().unwrap(), count.parse().unwrap());
            *here += 1;
            state.arrival.notify_all();
            drop(state.arrival.wait_while(here, |here| *here < count));
            "200 OK".into()
        }
        ("after", seconds) => {
            thread::sleep(Duration::from_secs(seconds.parse().unwrap()));
            "200 OK".into()
        }
        ("hang-up", _) => return Ok(()),
        ("cut-short", _) => {
            return write!(connection, "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nab");
        }
        _ => "404 Not Found".into(),
    };
    let length = body.len();
    write!(
        connection,
        "HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n"
    )?;
    connection.write_all(&body)
}
