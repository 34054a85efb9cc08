//! The `mqtt` spout: its options, and what it declares to the engine.
//!
//! Each `task` keeps a lasting `session` with the broker. The session's `ledger` acks a message
//! only once the engine has confirmed a position after it, so the broker sends the rest again after
//! a crash.

mod ledger;
mod session;
mod task;

use std::sync::Arc;
use std::time::Duration;

use gale_formats::{Decoding, Format};
use gale_operator::{
    BestGuarantee, Declaration, Description, Fault, Kind, OpenContext, Operator, Options,
    async_trait,
};
use gale_tuple::Value;
use rumqttc::v5::mqttbytes::valid_filter;

use self::session::Subscription;
use self::task::{EXTRAS, MqttSpout};
use crate::broker::BrokerOptions;

const SESSION_EXPIRY: Duration = Duration::from_secs(7 * 86_400);

pub struct MqttSpoutKind;

struct Settings<'a> {
    broker: BrokerOptions<'a>,
    filters: Vec<&'a str>,
    group: Option<&'a str>,
    client_id: Option<&'a str>,
    expiry: Duration,
    decoding: Decoding,
}

fn read(with: &Value) -> (Settings<'_>, Options<'_>) {
    let mut options = Options::new("mqtt", with);
    options.require("topic");
    let filters = options.typed("topic", "a topic or a filter, or a list of them", |value| {
        gale_connector::lookup::names(value).filter(|it| !it.is_empty())
    });
    let format = Format::of_records(&mut options);
    let settings = Settings {
        broker: BrokerOptions::read(&mut options),
        filters: filters.unwrap_or_default(),

        group: options.text("group"),
        client_id: options.text("client_id"),
        expiry: options.duration("session_expiry").unwrap_or(SESSION_EXPIRY),
        decoding: Decoding::read(&mut options, format, &EXTRAS).with_schema(&mut options),
    };
    for filter in &settings.filters {
        if filter.starts_with("$share/") {
            let help = "write the filter alone, and name the group under `group`";
            options.refuse("topic", "a shared subscription is written in another way", help);
        } else if !valid_filter(filter) || filter.contains('\0') || filter.len() > 60_000 {
            let help = "`+` stands for one whole level, and `#` for all the levels that are left";
            options.refuse("topic", format!("`{filter:.200}` is not a filter"), help);
        }
    }
    if settings.group.is_some_and(|it| it.contains(['/', '+', '#'])) {
        options.refuse("group", "this cannot name a shared subscription", "use no `/`, `+` or `#`");
    }
    (settings, options)
}

#[async_trait]
impl Kind for MqttSpoutKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        let (Settings { broker, decoding, .. }, mut options) = read(declared.options);
        broker.refuse_secrets(&mut options);
        let emits = decoding.fields(declared.emits).map_err(|problem| options.add(problem)).ok();
        let why = "after a crash the broker sends again what it had no ack for, and it keeps no \
                   message of QoS 0";
        let best_guarantee = Some(BestGuarantee::AtLeastOnce(why));
        Description { emits, best_guarantee, problems: options.finish(), ..Description::default() }
    }

    async fn open(&self, OpenContext { setup, gate, .. }: &OpenContext) -> Result<Operator, Fault> {
        let (found, options) = read(&setup.options);
        options.finish_opening()?;
        let usual = format!("gale.{}.{}", setup.topology, setup.component);
        let shared = |filter: &&str| match found.group {
            Some(group) => format!("$share/{group}/{filter}"),
            None => (*filter).into(),
        };
        if setup.task == 1 && found.group.is_none() {
            tracing::warn!(
                "only one task reads, since a subscription is shared only under `group`"
            );
        }
        let subscription = Subscription {
            broker: found.broker.open(gate).await?,
            client_id: found.client_id.unwrap_or(&usual).into(),
            filters: found.filters.iter().map(shared).collect(),
            former_filters: Vec::new(),
            expiry: found.expiry.as_secs().clamp(1, u32::MAX.into()) as u32,
            tasks: if found.group.is_some() { setup.tasks } else { 1 },
        };
        let decoder = found.decoding.decoder(&setup.streams[0].fields);
        Ok(Operator::Spout(Box::new(MqttSpout::new(Arc::new(subscription), setup.task, decoder))))
    }
}
