//! The `postgres` bolt, which inserts or upserts tuples as the rows of a table.

mod cells;
mod commit_table;
mod committable;
mod committer;
mod database;
mod errors;
mod insert;
mod server;
mod session;
mod sink;
mod table;
mod tls;
mod url;

use std::time::Duration;

use gale_connector::sink::SinkBolt;
use gale_connector::{secret, settings};
use gale_operator::{
    Catalogue, Declaration, Description, Fault, Kind, OpenContext, Operator, Options, Role,
    async_trait, suggest,
};
use gale_tuple::Value;
use gale_tuple::abi::Input;

use self::sink::PostgresSink;
use self::table::TableSpec;
use self::url::ConnectionUrl;

const TIMEOUT: Duration = Duration::from_secs(30);

pub fn register(catalogue: &mut Catalogue) {
    catalogue.add(Role::Bolt, "postgres", PostgresKind);
}

struct PostgresKind;

struct Settings<'a> {
    url: Option<&'a str>,
    password: Option<&'a str>,
    table: &'a str,
    key: Vec<String>,
    timeout: Duration,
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
        url: options.required_text("url"),
        password: options.text("password"),
        table: options.required_text("table").unwrap_or("table"),
        key: options.typed("key", "a field, or a list of fields", names).unwrap_or_default(),
        timeout: settings::duration(&mut options, "timeout").unwrap_or(TIMEOUT),
    };
    if table::quote_name(settings.table).is_none() {
        let help =
            "write `table` or `schema.table`, with double quotes round a part that has a dot";
        options.refuse("table", "this is not the name of a table", help);
    }
    for input in inputs {
        let fields: Vec<&str> = input.fields.iter().map(|field| &*field.name).collect();
        for name in settings.key.iter().filter(|name| !fields.contains(&name.as_str())) {
            let message = format!("`{}` emits no field `{name}`", input.source);
            options.refuse("key", message, suggest(name, &fields));
        }
    }
    (settings, options)
}

#[async_trait]
impl Kind for PostgresKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        let (Settings { url, password, key, .. }, mut options) =
            read(declared.options, declared.inputs);
        secret::refuse_in_url(&mut options, "url", url);
        secret::refuse_written(&mut options, "password", password);
        if let Some(Err(cause)) =
            url.and_then(secret::without_env).map(|it| ConnectionUrl::parse(&it))
        {
            options.refuse("url", cause, url::FORM);
        }
        let problems = options.finish();
        Description {
            problems,
            commits_once: Some(true),
            upsert_key: key,
            ..Description::default()
        }
    }

    async fn open(
        &self,
        OpenContext { setup, gate, stages, .. }: &OpenContext,
    ) -> Result<Operator, Fault> {
        let (Settings { url, password, table, key, timeout }, options) =
            read(&setup.options, &setup.inputs);
        options.finish_opening()?;
        let address = ConnectionUrl::parse(url.unwrap_or_default())
            .map_err(|cause| Fault::Fatal(format!("{cause}: {}", url::FORM)))?;
        let (gate, password) = (gate.clone(), password.map(String::from));
        let server = settings::off_thread(move || address.admit(&gate, password, timeout)).await?;
        let names = |input: &Input| input.fields.iter().map(|it| it.name.clone()).collect();
        let input_fields = setup.inputs.iter().map(names).collect();
        let spec = TableSpec { table: table.into(), key, input_fields };
        let mut sink = PostgresSink::new(server, spec, setup, *stages);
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
