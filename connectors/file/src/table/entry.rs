//! One entry of a table's log: Delta Lake's actions, and Gale's state among them.

use gale_tuple::{Field, Type};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

pub const VERSION: u32 = 1;

/// What Gale knows of a table, under `gale` in each entry's `commitInfo`. This is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub version: u32,
    pub id: String,
    /// When the table was made, in Unix milliseconds.
    pub created: i64,
    /// Each column's name and its type in Gale.
    pub columns: Vec<(String, String)>,
    pub decimal_scale: u8,
    /// The columns by which rows are kept in order.
    pub key: Vec<String>,
    /// The watermark of each of the writer's tasks, in microseconds. The list is empty if the writer
    /// has no event time.
    pub watermarks: Vec<Option<i64>>,
    /// The columns that have held a time before their row's event time, so that the watermark says
    /// nothing of them.
    pub untimed: Vec<String>,
    /// The entries before this one have expired.
    pub first: u64,
    /// The name of the piece that this entry commits, if it commits one.
    pub piece: String,
}

#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub version: u64,
    /// In Unix milliseconds.
    pub time: i64,
    /// `None` if another program wrote the entry.
    pub state: Option<State>,
    pub adds: Vec<Json>,
    pub removes: Vec<Json>,
    /// The entry's `metaData` and `protocol`, if it has them.
    pub metadata: Option<Json>,
    pub protocol: Option<Json>,
}

impl Entry {
    pub fn parse(version: u64, bytes: &[u8]) -> Result<Self, String> {
        let mut entry = Self { version, ..Self::default() };
        for action in
            serde_json::Deserializer::from_slice(bytes).into_iter::<serde_json::Map<String, Json>>()
        {
            for (kind, mut action) in action.map_err(|error| error.to_string())? {
                match &*kind {
                    "add" => entry.adds.push(action),
                    "remove" => entry.removes.push(action),
                    "metaData" => entry.metadata = Some(action),
                    "protocol" => entry.protocol = Some(action),
                    "commitInfo" if action.is_object() => {
                        entry.time = action["timestamp"].as_i64().unwrap_or(0);
                        if action["gale"]["version"].as_u64() > Some(VERSION.into()) {
                            return Err("a later release of Gale wrote it".into());
                        }
                        entry.state = serde_json::from_value(action["gale"].take())
                            .map_err(|error| error.to_string())?;
                    }
                    _ => {}
                }
            }
        }
        Ok(entry)
    }

    pub fn encode(&self) -> Vec<u8> {
        let operation = if self.removes.is_empty() { "STREAMING UPDATE" } else { "DELETE" };
        let info = json!({
            "timestamp": self.time,
            "operation": operation,
            "operationParameters": {},
            "isBlindAppend": self.removes.is_empty(),
            "engineInfo": concat!("Gale/", env!("CARGO_PKG_VERSION")),
            "gale": self.state,
        });
        let once = [
            ("commitInfo", Some(&info)),
            ("protocol", self.protocol.as_ref()),
            ("metaData", self.metadata.as_ref()),
        ];
        let actions = once.into_iter().filter_map(|(kind, it)| Some((kind, it?)));
        let actions = actions
            .chain(self.removes.iter().map(|it| ("remove", it)))
            .chain(self.adds.iter().map(|it| ("add", it)));
        String::from_iter(actions.map(|(kind, action)| format!("{}\n", json!({ kind: action }))))
            .into()
    }

    /// Why the rows of this entry and of later ones are not simply those of the files that they add.
    pub fn obstacle(&self) -> Option<&'static str> {
        let changes_data = |action: &Json| action["dataChange"] != false;
        let metadata = self.metadata.as_ref().unwrap_or(&Json::Null);
        let is_mapped = metadata["configuration"]["delta.columnMapping.mode"]
            .as_str()
            .is_some_and(|it| it != "none");
        let is_partitioned =
            |it: &Json| it["partitionValues"].as_object().is_some_and(|it| !it.is_empty());
        if self.state.is_none() && self.removes.iter().any(changes_data) {
            Some("another program has deleted or changed rows")
        } else if self.adds.iter().any(is_partitioned) {
            Some("it has partition columns")
        } else if is_mapped || self.adds.iter().any(|it| !it["deletionVector"].is_null()) {
            Some("it has column mapping or deletion vectors")
        } else {
            None
        }
    }
}

/// The name below the table's root of the file that an action adds or removes. `None` if the action
/// points elsewhere, since a log must not lead a reader, or a deletion, out of its table.
pub fn file_of(action: &Json) -> Option<String> {
    let name = percent_encoding::percent_decode_str(action["path"].as_str()?).decode_utf8().ok()?;
    name.split('/').all(|it| !["", ".", ".."].contains(&it)).then(|| name.into())
}

impl State {
    /// The lowest watermark of the writer's tasks, for readers that take event time from `column`.
    /// It is `None` if the table says nothing of that column.
    pub fn watermark(&self, column: &str) -> Option<i64> {
        let is_timed =
            self.columns.iter().any(|(name, holds)| name == column && holds == Type::Time.name());
        let lowest = self
            .watermarks
            .iter()
            .min()
            .filter(|_| is_timed && self.untimed.iter().all(|it| it != column));
        lowest.map(|it| it.unwrap_or(i64::MIN))
    }

    /// Adds the fields that the table lacks, and refuses one that it has with another type.
    pub fn add_columns(&mut self, fields: &[Field], decimal_scale: u8) -> Result<(), String> {
        if self.columns.iter().all(|(_, holds)| holds != Type::Decimal.name()) {
            self.decimal_scale = decimal_scale;
        }
        for Field { name, holds } in fields {
            match self.columns.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)) {
                Some((own, _)) if own != name => {
                    return Err(format!("`{name}` differs from its column `{own}` only in case"));
                }
                Some((_, own)) if own != holds.name() => {
                    return Err(format!(
                        "its column `{name}` is of the type `{own}`, and the field of the type `{holds}`"
                    ));
                }
                _ if *holds == Type::Decimal && self.decimal_scale != decimal_scale => {
                    return Err(format!(
                        "it was made with `decimal_scale: {}`",
                        self.decimal_scale
                    ));
                }
                Some(_) => {}
                None => self.columns.push((name.clone(), holds.name().into())),
            }
        }
        Ok(())
    }

    pub fn protocol() -> Json {
        json!({ "minReaderVersion": 1, "minWriterVersion": 2 })
    }

    pub fn metadata(&self) -> Json {
        let column = |(name, holds): &(String, String)| {
            let kind = match Type::from_name(holds) {
                Some(Type::Bool) => "boolean".into(),
                Some(Type::Int) => "long".into(),
                Some(Type::Float) => "double".into(),
                Some(Type::Bytes) => "binary".into(),
                Some(Type::Time) => "timestamp".into(),
                Some(Type::Decimal) => format!("decimal(38,{})", self.decimal_scale),
                _ => "string".into(),
            };
            json!({ "name": name, "type": kind, "nullable": true, "metadata": {} })
        };
        let schema =
            json!({ "type": "struct", "fields": Vec::from_iter(self.columns.iter().map(column)) });
        json!({
            "id": self.id,
            "format": { "provider": "parquet", "options": {} },
            "schemaString": schema.to_string(),
            "partitionColumns": [],
            "configuration": {},
            "createdTime": self.created,
        })
    }
}
