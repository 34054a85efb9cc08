//! The `postgres` spout, which emits a snapshot of some tables and then their changes, as a
//! [log](gale_operator::changes::log) for each table.
//!
//! The slot is made first, and a table's snapshot is read at any time after that. A transaction that the
//! snapshot has seen is then left out of the log. So a snapshot can be read again with the same slot: after
//! a crash halfway, or when a table's columns have changed. The bolt that reads the log passes on only
//! what differs from the rows that it has.

mod catalog;
mod log_writer;
mod pgoutput;
mod position;
mod probe;
mod reader;
mod replication;
mod slot;
mod snapshot;
mod task;
mod values;

use gale_operator::changes::{self, log};
use gale_operator::{
    Declaration, Description, Fault, Kind, OpenContext, Operator, Options, Problem, StreamKind,
    async_trait,
};
use gale_tuple::abi::{Setup, Stream};
use gale_tuple::{Field, Value};
use xxhash_rust::xxh3::xxh3_64;

use self::task::{PostgresSpout, Release};
use crate::connection::ConnectionOptions;
use crate::server::Server;
use crate::table;

pub struct PostgresSpoutKind;

/// All that a task knows of its source before it connects.
#[derive(Clone)]
struct Source {
    server: Server,
    tables: Vec<WantedTable>,
    /// The name of the slot and the publication that Gale makes, unless a position has another.
    usual_name: String,
    /// The slot and the publication that the user has made.
    own_slot: Option<String>,
    own_publication: Option<String>,
    snapshots_after_loss: bool,
    /// The field under `event_time`, unless that is the time of the commit.
    time_field: Option<String>,
}

#[derive(Clone)]
struct WantedTable {
    /// As the topology has it.
    name: String,
    stream: u32,
    fields: Vec<Field>,
    primary_key: Option<Vec<usize>>,
}

struct Settings<'a> {
    connection: ConnectionOptions<'a>,
    tables: Vec<WantedTable>,
    slot: Option<&'a str>,
    publication: Option<&'a str>,
    snapshots_after_loss: bool,
}

/// Reads the names of tables, each after the name of its stream.
fn table_names(value: &Value) -> Option<Vec<(&str, &str)>> {
    let all: Option<Vec<_>> = match value {
        Value::Map(all) => {
            all.iter().map(|(stream, table)| Some((&**stream, table.as_str()?))).collect()
        }
        _ => {
            let names =
                value.as_list().unwrap_or(std::slice::from_ref(value)).iter().map(Value::as_str);
            names.map(|name| Some((name?.rsplit('.').next()?.trim_matches('"'), name?))).collect()
        }
    };
    all.filter(|it| !it.is_empty())
}

/// `streams` start with the default stream, and have the fields of the tables.
fn read<'a>(with: &'a Value, streams: &[Stream]) -> (Settings<'a>, Options<'a>) {
    let mut options = Options::new("postgres", with);
    let connection = ConnectionOptions::read(&mut options);
    options.require("tables");
    let names = options
        .typed("tables", "a table, a list of them, or a table for each stream", table_names)
        .unwrap_or_default();
    let keys = options.typed("primary_key", "", Some);
    let mut tables = Vec::<WantedTable>::new();
    for &(stream, name) in &names {
        table::check_name(&mut options, "tables", name);
        let named = streams.iter().skip(1).position(|it| it.name == stream).map(|at| at + 1);
        let Some(index) =
            named.or((names.len() == 1).then_some(0)).filter(|&at| !streams[at].fields.is_empty())
        else {
            let place = if names.len() == 1 {
                "emits".into()
            } else {
                format!("streams: {{ {stream}: .. }}")
            };
            let help = format!(
                "list the columns to read under `{place}`, as in `{{ id: int, name: string }}`"
            );
            options.refuse("tables", format!("`{name}` has no fields"), help);
            continue;
        };
        if tables.iter().any(|it| it.stream == index as u32 || it.name == name) {
            let help = "name each table once, after a stream of its own, as in `{ eu: eu.orders, us: us.orders }`";
            options.refuse("tables", format!("`{name}` would share its stream or its table"), help);
        }
        let fields = streams[index].fields.clone();
        changes::check_table_fields(&fields).into_iter().for_each(|it| options.add(it));
        let key = keys.and_then(|it| {
            if matches!(it, Value::Map(_)) { it.get(stream).or(it.get(name)) } else { Some(it) }
        });
        let primary_key = key.and_then(|key| changes::primary_key(key, &fields, &mut options));
        tables.push(WantedTable { name: name.into(), stream: index as u32, fields, primary_key });
    }
    let is_unused = |(at, it): &(u32, &Stream)| {
        !it.fields.is_empty() && tables.iter().all(|table| table.stream != *at)
    };
    if let Some((at, stream)) = (0..)
        .zip(streams)
        .find(is_unused)
        .filter(|_| !names.is_empty() && tables.len() == names.len())
    {
        let path = if at == 0 { &["emits"][..] } else { &["streams", &stream.name] };
        options.add(
            Problem::at(
                path,
                "no table has these fields",
                "add the table under `tables`, or remove them",
            )
            .in_key(),
        );
    }
    let is_plain = |name: &&str| {
        (1..64).contains(&name.len())
            && name.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'_'))
    };
    let slot = options.typed("slot", "up to 63 of a-z, 0-9 and `_`", |it| {
        it.as_str().filter(|it| is_plain(it) || it.contains("${"))
    });
    let publication = options.text("publication");
    if slot.is_some() && publication.is_none() {
        options.refuse(
            "slot",
            "a slot can only read a publication that is older than itself",
            "name yours under `publication`",
        );
    }
    let snapshots_after_loss =
        options.choice("on_lost_slot", &[("fail", false), ("snapshot", true)]) == Some(true);
    (Settings { connection, tables, slot, publication, snapshots_after_loss }, options)
}

/// Slots have short names of few characters. The hash keeps apart the names that this would confuse.
fn usual_name(Setup { topology, component, .. }: &Setup) -> String {
    let plain = format!("{topology}_{component}")
        .to_ascii_lowercase()
        .replace(|it: char| !it.is_ascii_alphanumeric(), "_");
    format!("gale_{plain:.48}_{:08x}", xxh3_64(format!("{topology}/{component}").as_bytes()) as u32)
}

#[async_trait]
impl Kind for PostgresSpoutKind {
    fn declares_streams(&self) -> bool {
        true
    }

    fn describe(&self, declared: &Declaration<'_>) -> Description {
        let default = Stream::new(Stream::DEFAULT, declared.emits.unwrap_or_default().into());
        let mut streams = [&[default], declared.streams].concat();
        let (Settings { connection, tables, slot, publication, .. }, mut options) =
            read(declared.options, &streams);
        connection.check(&mut options);
        if declared.tasks > 1 {
            options.add(Problem::at(
                &["parallelism"],
                "a database has one log, which one task reads",
                "remove `parallelism`",
            ));
        }
        let mut kinds = vec![StreamKind::Append; streams.len()];
        for WantedTable { stream, fields, primary_key, .. } in tables {
            (streams[stream as usize].fields, kinds[stream as usize]) =
                (log::fields(&fields), StreamKind::Log(primary_key));
        }
        let problems = options.finish();
        Description {
            emits: Some(streams.remove(0).fields).filter(|_| problems.is_empty()),
            streams,
            kinds,
            event_time_field: Some(log::TIME),
            needs_release: slot.is_none() || publication.is_none(),
            problems,
            ..Description::default()
        }
    }

    async fn open(
        &self,
        OpenContext { setup, gate, event_time_field, releases, .. }: &OpenContext,
    ) -> Result<Operator, Fault> {
        let mut streams = setup.streams.clone();
        streams
            .iter_mut()
            .for_each(|it| it.fields.truncate(it.fields.len().saturating_sub(log::HIDDEN.len())));
        let (Settings { connection, tables, slot, publication, snapshots_after_loss }, options) =
            read(&setup.options, &streams);
        options.finish_opening()?;
        let mut source = Source {
            server: connection.admit(gate).await?,
            tables,
            usual_name: usual_name(setup),
            own_slot: slot.map(Into::into),
            own_publication: publication.map(Into::into),
            snapshots_after_loss,
            time_field: event_time_field.clone().filter(|it| it != log::TIME),
        };
        if *releases {
            return Ok(Operator::Spout(Box::new(Release::new(source))));
        }
        // A mistake stops the plan before it starts, and an outage does not.
        match catalog::connect_and_check(&mut source).await {
            Ok(_) | Err(Fault::Retry(_)) => {
                Ok(Operator::Spout(Box::new(PostgresSpout::new(source))))
            }
            Err(fault) => Err(fault),
        }
    }
}
