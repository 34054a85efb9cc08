//! The options of the `postgres` bolt.

use gale_connector::sink::SinkBolt;
use gale_operator::changes::without_op;
use gale_operator::{
    Declaration, Description, Fault, Kind, OpenContext, Operator, Options, Takes, async_trait,
    suggest,
};
use gale_tuple::Value;
use gale_tuple::abi::Input;

use crate::connection::ConnectionOptions;
use crate::sink::PostgresSink;
use crate::table::{self, TableSpec};

pub struct PostgresBoltKind;

struct Settings<'a> {
    connection: ConnectionOptions<'a>,
    table: &'a str,
    key: Vec<String>,
}

fn read<'a>(with: &'a Value, inputs: &[Input]) -> (Settings<'a>, Options<'a>) {
    let mut options = Options::new("postgres", with);
    let names = |value: &Value| match value {
        Value::List(names) if !names.is_empty() => {
            names.iter().map(|name| name.as_str().map(String::from)).collect()
        }
        name => Some(vec![name.as_str()?.into()]),
    };
    let settings = Settings {
        connection: ConnectionOptions::read(&mut options),
        table: options.required_text("table").unwrap_or("table"),
        key: options.typed("key", "a field, or a list of fields", names).unwrap_or_default(),
    };
    table::check_name(&mut options, "table", settings.table);
    for input in inputs {
        let fields: Vec<&str> = input.fields.iter().map(|field| &*field.name).collect();
        for name in settings.key.iter().filter(|name| !fields.contains(&name.as_str())) {
            let message = format!("`{}` emits no field `{name}`", input.source);
            options.refuse("key", message, suggest(name, &fields));
        }
    }
    (settings, options)
}

/// What to write, if a changing input has no `key`.
fn advice(declared: &Declaration<'_>) -> String {
    let keys = declared
        .inputs
        .iter()
        .zip(declared.groupings)
        .filter_map(|(input, it)| Some((input, it.kind.key()?)));
    match keys.map(|(input, key)| Vec::from_iter(key.iter().map(|&at| &*input.fields[at].name))).next() {
        Some(key) if key.is_empty() => "its one row needs a key: add a field such as `id: 1` with a `select`, and name that under `key`".into(),
        key => format!("add `key: [{}]` under `with`, for the columns by which to find a row", key.map_or("id".into(), |it| it.join(", "))),
    }
}

#[async_trait]
impl Kind for PostgresBoltKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        let (Settings { connection, key, .. }, mut options) =
            read(declared.options, &without_op(declared.inputs, &declared.kinds()));
        connection.check(&mut options);
        let takes = vec![if key.is_empty() {
            Takes::Appends(Some(advice(declared)))
        } else {
            Takes::Upserts(key.clone())
        }];
        Description {
            problems: options.finish(),
            commits_once: Some(true),
            upsert_key: key,
            takes,
            ..Description::default()
        }
    }

    async fn open(
        &self,
        OpenContext { setup, gate, stages, input_kinds, .. }: &OpenContext,
    ) -> Result<Operator, Fault> {
        let inputs = without_op(&setup.inputs, input_kinds);
        let (Settings { connection, table, key }, options) = read(&setup.options, &inputs);
        options.finish_opening()?;
        let names = |input: &Input| input.fields.iter().map(|it| it.name.clone()).collect();
        let spec = TableSpec {
            table: table.into(),
            key,
            input_fields: inputs.iter().map(names).collect(),
        };
        let mut sink = PostgresSink::new(connection.admit(gate).await?, spec, setup, *stages);
        // Connecting changes nothing in the database. A mistake in the options stops the plan
        // before it starts, and an outage does not.
        match sink.connect().await {
            Ok(_) | Err(Fault::Retry(_)) => {
                Ok(Operator::Bolt(Box::new(SinkBolt::new(sink, *stages))))
            }
            Err(fault) => Err(fault),
        }
    }
}
