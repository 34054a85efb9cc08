//! The `socket` spout.

use std::net::SocketAddr;
use std::sync::Arc;

use gale_operator::units::format_size;
use gale_operator::{
    Declaration, Description, Fault, Kind, Next, Opening, Operator, Options, Output, Positions,
    Spout, async_trait,
};
use gale_tuple::abi::Anchors;
use gale_tuple::{MAX_ROW_BYTES, Type, Value, write};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::task::JoinSet;

use super::lines::{Cut, Cutter};
use crate::format::{Decoder, Decoding, Extras, Format};
use crate::net::greeter::Greeter;
use crate::net::listen::{Listen, Port, accept};
use crate::net::settings;

const EXTRAS: [(&str, Type); 2] = [("peer", Type::String), ("line", Type::Int)];
const MAX_LINE: usize = 1 << 20;
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// What is read at a time, and how many such reads may wait. Past that, TCP holds senders back.
const READ_BYTES: usize = 32 << 10;
const WAITING: usize = 8;

pub struct SocketSpoutKind;

struct Settings {
    listen: Listen,
    format: Format,
    decoding: Decoding,
    max_line: usize,
}

fn read(with: &Value, tasks: u32) -> (Settings, Options<'_>) {
    let mut options = Options::new("socket", with);
    let format = Format::of_messages(&mut options, Format::Lines);
    let settings = Settings {
        listen: Listen::read(&mut options, with, tasks),
        format,
        decoding: Decoding::read(&mut options, format, &EXTRAS),
        max_line: settings::size(&mut options, "max_line", MAX_ROW_BYTES as u64)
            .unwrap_or(MAX_LINE),
    };
    (settings, options)
}

#[async_trait]
impl Kind for SocketSpoutKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        let (Settings { decoding, .. }, mut options) = read(declared.options, declared.tasks);
        let emits = decoding.fields(declared.emits).map_err(|problem| options.add(problem)).ok();
        Description { emits, problems: options.finish(), ..Description::default() }
    }

    async fn open(&self, Opening { setup, gate, .. }: &Opening) -> Result<Operator, Fault> {
        let (Settings { listen, format, decoding, max_line }, options) =
            read(&setup.options, setup.tasks);
        options.finish_opening()?;
        let (sender, arrivals) = channel(WAITING);
        Ok(Operator::Spout(Box::new(SocketSpout {
            port: listen.port(setup, gate).await?,
            decoder: decoding.decoder(&setup.streams[0].fields),
            keeps_blank_lines: matches!(format, Format::Lines),
            max_line,
            sender,
            arrivals,
            first: None,
        })))
    }
}

struct Arrival {
    peer: Arc<str>,
    /// The number of its first line.
    line: u64,
    cut: Cut,
}

impl Extras for (&str, u64) {
    fn write(&self, index: usize, wanted: Type, out: &mut Vec<u8>) -> Result<(), String> {
        match (index, wanted) {
            (0, Type::Bytes) => write::bytes(out, self.0.as_bytes()),
            (0, _) => write::str(out, self.0),
            (_, Type::Float) => write::float(out, self.1 as f64),
            _ => write::int(out, self.1 as i64),
        }
        Ok(())
    }
}

struct SocketSpout {
    port: Port,
    decoder: Decoder,
    keeps_blank_lines: bool,
    max_line: usize,
    sender: Sender<Arrival>,
    arrivals: Receiver<Arrival>,
    /// The one that `ready` waited for.
    first: Option<Arrival>,
}

impl SocketSpout {
    fn take(&mut self) -> Option<Arrival> {
        self.first.take().or_else(|| self.arrivals.try_recv().ok())
    }

    fn emit(&mut self, Arrival { peer, line, cut }: Arrival, out: &mut Output) {
        let place = |line| format!("{peer}, line {line}");
        let lines = match cut {
            Cut::Lines(lines) => lines,
            Cut::TooLong(start) => {
                let most = format_size(self.max_line as u64);
                let cause = format!("the line is longer than {most} (`max_line`)");
                return out.unreadable(&start, place(line), cause);
            }
            Cut::Unfinished(start) => {
                let cause = "the connection broke in the middle of the line";
                return out.unreadable(&start, place(line), cause.into());
            }
        };
        for (number, raw) in (line..).zip(lines.split_inclusive(|byte| *byte == b'\n')) {
            let raw = raw.strip_suffix(b"\n").unwrap_or(raw);
            let text = raw.strip_prefix(BYTE_ORDER_MARK).filter(|_| number == 1).unwrap_or(raw);
            let text = &text[..text.iter().rposition(|byte| *byte != b'\r').map_or(0, |at| at + 1)];
            if !self.keeps_blank_lines && text.iter().all(|byte| *byte == b' ') {
                continue;
            }
            match self.decoder.message(Some(text), &(&*peer, number), &mut out.rows) {
                Ok(()) => out.cover_last_row(0, Anchors::None),
                Err(cause) => out.unreadable(raw, place(number), cause),
            }
        }
    }
}

#[async_trait]
impl Spout for SocketSpout {
    async fn start(&mut self, _saved: &Positions) -> Result<(), Fault> {
        let (sender, max_line) = (self.sender.clone(), self.max_line);
        self.port
            .serve(|listener, greeter, most| serve(listener, greeter, most, max_line, sender))
            .await
    }

    /// What has been read goes out, since the spout may never be asked again.
    async fn pause(&mut self, out: &mut Output) -> Result<(), Fault> {
        for _ in 0..=WAITING {
            self.take().into_iter().for_each(|arrival| self.emit(arrival, out));
        }
        Ok(())
    }

    async fn next(&mut self, max: usize, out: &mut Output) -> Result<Next, Fault> {
        for _ in 0..WAITING {
            let Some(arrival) = self.take() else { return Ok(Next::Idle) };
            self.emit(arrival, out);
            if out.ends.len() >= max {
                break;
            }
        }
        Ok(Next::More)
    }

    async fn ready(&mut self) {
        if self.first.is_none() {
            self.first = self.arrivals.recv().await;
        }
    }
}

/// Connections beyond the `most` wait to be accepted. Ending it closes all.
async fn serve(
    listener: TcpListener,
    greeter: Greeter,
    most: usize,
    max_line: usize,
    sender: Sender<Arrival>,
) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            (stream, peer) = accept(&listener), if connections.len() < most => {
                connections.spawn(receive(stream, peer, greeter.clone(), max_line, sender.clone()));
            }
            Some(_) = connections.join_next() => {}
        }
    }
}

async fn receive(
    stream: TcpStream,
    peer: SocketAddr,
    greeter: Greeter,
    max_line: usize,
    sender: Sender<Arrival>,
) {
    let Some(mut stream) = greeter.greet(stream, peer).await else { return };
    let (peer, mut cutter) = (Arc::<str>::from(peer.to_string()), Cutter::new(max_line));
    let send = |(line, cut)| sender.send(Arrival { peer: peer.clone(), line, cut });
    let mut buffer = vec![0; READ_BYTES];
    let mut is_first = true;
    let is_clean = loop {
        let count = match stream.read(&mut buffer).await {
            Ok(count @ 1..) => count,
            end => break end.is_ok(),
        };
        if std::mem::take(&mut is_first) && is_of_browser(&buffer[..count]) {
            return tracing::warn!(
                "closed the connection from {peer}: a web page may not write to a socket spout"
            );
        }
        for cut in cutter.push(&buffer[..count]) {
            send(cut).await.ok();
        }
    };
    if let Some(cut) = cutter.end(is_clean) {
        send(cut).await.ok();
    }
}

/// Any site can have a browser send a request here, whose lines would pass for data. Its head comes
/// in one piece, unless its path is so long that it has no end yet.
fn is_of_browser(start: &[u8]) -> bool {
    let has = |text: &[u8]| memchr::memmem::find(start, text).is_some();
    let methods = ["GET /", "HEAD /", "POST /", "OPTIONS /"];
    methods.iter().any(|method| start.starts_with(method.as_bytes()))
        && (has(b" HTTP/1.1\r\nHost: ") || (start.len() > 1000 && !has(b"\n")))
}
