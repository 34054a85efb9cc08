//! The `socket` spout, which emits the lines that TCP clients send.

use gale_connector::settings;
use gale_formats::{Decoder, Decoding, Extras, Format};
use gale_operator::units::format_size;
use gale_operator::{
    BestGuarantee, Declaration, Description, Fault, Kind, Next, OpenContext, Operator, Options,
    Output, Positions, Spout, async_trait,
};
use gale_tuple::abi::Anchors;
use gale_tuple::{MAX_ROW_BYTES, Type, Value, write};
use tokio::sync::{mpsc, watch};

use super::lines::Segment;
use super::server::{Received, Server};
use crate::listen::{Listen, Port};

const EXTRAS: [(&str, Type); 2] = [("peer", Type::String), ("line", Type::Int)];
const MAX_LINE: usize = 1 << 20;
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// How many reads may wait for the spout. Beyond that, TCP holds the senders back.
const QUEUED_READS: usize = 8;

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
        let why = "a client gets no acknowledgement, so lines are lost if the spout's worker dies \
                   or a drain runs out of time";
        let best_guarantee = Some(BestGuarantee::AtMostOnce(why));
        Description { emits, best_guarantee, problems: options.finish(), ..Description::default() }
    }

    async fn open(&self, OpenContext { setup, gate, .. }: &OpenContext) -> Result<Operator, Fault> {
        let (Settings { listen, format, decoding, max_line }, options) =
            read(&setup.options, setup.tasks);
        options.finish_opening()?;
        Ok(Operator::Spout(Box::new(SocketSpout {
            port: listen.port(setup, gate).await?,
            decoder: decoding.decoder(&setup.streams[0].fields),
            keeps_blank_lines: matches!(format, Format::Lines),
            max_line,
            keeps_open: None,
            must_listen: false,
            arrivals: mpsc::channel(1).1,
            first: None,
        })))
    }
}

/// Where a line came from: the client's address, and the line's number on its connection.
struct Origin<'a>(&'a str, u64);

impl Extras for Origin<'_> {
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
    /// The server accepts new connections for as long as this sender exists.
    keeps_open: Option<watch::Sender<()>>,
    /// Set if the task must listen again after it stopped, because the plan that moved it was
    /// abandoned.
    must_listen: bool,
    arrivals: mpsc::Receiver<Received>,
    /// The segment that `ready` received, which `next` emits first.
    first: Option<Received>,
}

impl SocketSpout {
    async fn listen(&mut self) -> Result<(), Fault> {
        let ((arrivals, receiver), (keeps_open, is_open), max_line) =
            (mpsc::channel(QUEUED_READS), watch::channel(()), self.max_line);
        (self.arrivals, self.keeps_open, self.must_listen) = (receiver, Some(keeps_open), false);
        let run = |listener, acceptor, most| {
            Server { acceptor, max_line, arrivals, is_open }.run(listener, most)
        };
        self.port.serve(run).await
    }

    fn take(&mut self) -> Option<Received> {
        self.first.take().or_else(|| self.arrivals.try_recv().ok())
    }

    fn emit(&mut self, Received { peer, line, segment }: Received, out: &mut Output) {
        let origin = |line| format!("{peer}, line {line}");
        let lines = match segment {
            Segment::Lines(lines) => lines,
            Segment::TooLong(start) => {
                let most = format_size(self.max_line as u64);
                let cause = format!("the line is longer than {most} (`max_line`)");
                return out.unreadable(&start, origin(line), cause);
            }
            Segment::Unfinished(start) => {
                let cause = "the connection broke in the middle of the line";
                return out.unreadable(&start, origin(line), cause.into());
            }
        };
        for (number, raw) in (line..).zip(lines.split_inclusive(|byte| *byte == b'\n')) {
            let raw = raw.strip_suffix(b"\n").unwrap_or(raw);
            let text = raw.strip_prefix(BYTE_ORDER_MARK).filter(|_| number == 1).unwrap_or(raw);
            let text = &text[..text.iter().rposition(|byte| *byte != b'\r').map_or(0, |at| at + 1)];
            if !self.keeps_blank_lines && text.iter().all(|byte| *byte == b' ') {
                continue;
            }
            match self.decoder.message(Some(text), &Origin(&peer, number), &mut out.rows) {
                Ok(()) => out.cover_last_row(0, Anchors::None),
                Err(cause) => out.unreadable(raw, origin(number), cause),
            }
        }
    }
}

#[async_trait]
impl Spout for SocketSpout {
    async fn start(&mut self, _saved: &Positions) -> Result<(), Fault> {
        self.listen().await
    }

    fn leave(&mut self) -> bool {
        (self.keeps_open, self.must_listen) = (None, false);
        true
    }

    fn unpause(&mut self) {
        self.must_listen = self.keeps_open.is_none();
    }

    async fn next(&mut self, max: usize, out: &mut Output) -> Result<Next, Fault> {
        if self.first.is_none() && self.arrivals.is_closed() && self.arrivals.is_empty() {
            if !self.must_listen {
                return Ok(Next::Ended);
            }
            self.listen().await?;
        }
        for _ in 0..QUEUED_READS {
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
