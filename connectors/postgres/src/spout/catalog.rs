//! Checks that the server can give changes, and looks up the tables. Nothing here changes the database.

use gale_operator::Fault;
use gale_tuple::Type;
use tokio_postgres::Row;
use tokio_postgres::types::FromSql;

use super::values::ColumnReader;
use super::{Source, WantedTable};
use crate::session::{Session, TextParam};
use crate::table::{self, COLUMNS, quote, quote_name};

const SERVER: &str = "SELECT current_setting('wal_level'), current_setting('server_version_num')::int, current_user::text";

/// The identity is the index whose columns the log has for a delete. With `REPLICA IDENTITY FULL` the log
/// has all columns, so the primary key will do.
const TABLE: &str = "
SELECT c.oid, format('%I.%I', nspname, relname), relkind::text, relpersistence::text,
  ARRAY(SELECT attname::text FROM pg_index, unnest(indkey::int2[]) WITH ORDINALITY AS part(number, place), pg_attribute
    WHERE indrelid = c.oid AND indimmediate AND indisvalid AND place <= indnkeyatts AND attrelid = c.oid AND attnum = number
    AND CASE relreplident WHEN 'i' THEN indisreplident WHEN 'n' THEN false ELSE indisprimary END ORDER BY place),
  (SELECT indimmediate FROM pg_index WHERE indrelid = c.oid AND indisprimary)
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass($1)";

/// `ALTER COLUMN .. USING` and renaming a value of an enum change the rows but not the log. The first changes
/// the column's `xmin`.
const DETAILS: &str = "SELECT format('%s %s %s', attnum, xmin, (SELECT md5(string_agg(enumlabel, ',' ORDER BY e.oid)) \
    FROM pg_enum e, pg_type t WHERE t.oid = atttypid AND enumtypid IN (t.oid, typelem, typbasetype))), \
    format_type(atttypid, atttypmod), \
    attgenerated <> '', has_column_privilege(attrelid, attnum, 'SELECT') \
    FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum";

/// `pg_partition_tree` would wait for each partition's lock. Truncating a partition gives it a new file.
const PARTITIONS: &str = "WITH RECURSIVE tree(oid) AS \
    (SELECT to_regclass($1)::oid UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid) \
    SELECT oid, relfilenode FROM pg_class JOIN tree USING (oid) WHERE relkind = 'r' AND relispartition ORDER BY oid";

/// A partition that has its first file, and nothing in that, has never had a row.
const IS_UNUSED: &str = "SELECT FROM pg_class WHERE oid = $1::text::oid AND relfilenode = oid AND pg_relation_size(oid) = 0";

const PARTITION: &str = "partition #";

/// A table as the database has it now.
#[derive(Clone)]
pub struct Table {
    pub wanted: WantedTable,
    pub oid: u32,
    /// With its schema, and quoted where it must be.
    pub name: String,
    pub is_partitioned: bool,
    /// The columns of the wanted fields, and then those of the key.
    pub columns: Vec<String>,
    pub readers: Vec<ColumnReader>,
    /// For each field, what tells its column from any other that has had its name, and how it is read.
    /// Then comes the same for the table and its key, and for each partition.
    pub layout: Vec<String>,
    pub partitions: Vec<u32>,
}

pub fn cell<'a, T: FromSql<'a>>(row: &'a Row, index: usize) -> Result<T, Fault> {
    row.try_get(index)
        .map_err(|error| Fault::Fatal(format!("cannot read PostgreSQL's catalog: {error}")))
}

pub async fn connect_and_check(source: &mut Source) -> Result<(Session, Vec<Table>), Fault> {
    let session = source.server.connect().await?;
    for row in session.query(SERVER, &[]).await? {
        let (level, version): (&str, i32) = (cell(&row, 0)?, cell(&row, 1)?);
        if version < 130_000 {
            return Err(Fault::Fatal("the `postgres` spout needs PostgreSQL 13 or later".into()));
        } else if level != "logical" {
            return Err(Fault::Fatal(format!(
                "PostgreSQL's `wal_level` is `{level}`, so its log lacks the changed rows. Run `ALTER SYSTEM SET \
                 wal_level = logical;` and restart the server"
            )));
        }
    }
    let tables = find_all(&session, &source.tables).await?;
    Ok((session, tables))
}

pub async fn find_all(session: &Session, wanted: &[WantedTable]) -> Result<Vec<Table>, Fault> {
    let mut tables = Vec::<Table>::new();
    for wanted in wanted {
        let table = find(session, wanted).await?;
        if tables.iter().any(|it| it.oid == table.oid) {
            return Err(Fault::Fatal(format!("`tables` names {} twice", table.name)));
        }
        tables.push(table);
    }
    Ok(tables)
}

async fn find(session: &Session, wanted: &WantedTable) -> Result<Table, Fault> {
    let quoted = quote_name(&wanted.name).unwrap_or_default();
    let parameters = &[TextParam::from(&*quoted)];
    let found = session.query(TABLE, parameters).await?;
    let row = found.first().ok_or_else(|| table::no_table(&wanted.name))?;
    let (oid, name, kind, key): (u32, String, &str, Vec<String>) =
        (cell(row, 0)?, cell(row, 1)?, cell(row, 2)?, cell(row, 4)?);
    let refusal = match (kind, cell(row, 3)?) {
        ("r" | "p", "p") if !key.is_empty() => None,
        // A published table with no identity would refuse its own users' updates.
        ("r" | "p", "p") if cell::<Option<bool>>(row, 5)? == Some(false) => Some(
            "has a DEFERRABLE primary key, by which the log cannot tell its rows apart. Make it anew without that".into(),
        ),
        ("r" | "p", "p") if cell::<Option<bool>>(row, 5)?.is_some() => Some(format!(
            "has no replica identity. Run `ALTER TABLE {name} REPLICA IDENTITY DEFAULT;`"
        )),
        ("r" | "p", "p") => Some(format!(
            "has no key by which to tell which row has changed. Run `ALTER TABLE {name} ADD PRIMARY KEY (..);`, or for a \
             unique index on columns that are NOT NULL, `ALTER TABLE {name} REPLICA IDENTITY USING INDEX ..;`"
        )),
        ("r" | "p", _) => {
            Some(format!("is not in PostgreSQL's log. Run `ALTER TABLE {name} SET LOGGED;`"))
        }
        _ => Some(
            "is not a table, so it has no changes of its own. Name the tables that it is made of"
                .into(),
        ),
    };
    refusal.map_or(Ok(()), |why| Err(Fault::Fatal(format!("`{}` {why}", wanted.name))))?;
    let (types, details) =
        (session.query(COLUMNS, parameters).await?, session.query(DETAILS, parameters).await?);
    if types.len() != details.len() {
        return Err(Fault::Retry(format!("the columns of {name} are being changed")));
    }
    let names = types.iter().map(|it| cell(it, 0)).collect::<Result<Vec<String>, _>>()?;
    let (columns, readers, layout, partitions) = Default::default();
    let mut table = Table {
        wanted: wanted.clone(),
        oid,
        name,
        is_partitioned: kind == "p",
        columns,
        readers,
        layout,
        partitions,
    };
    let all = wanted
        .fields
        .iter()
        .map(|it| (&it.name, it.holds))
        .chain(key.iter().map(|it| (it, Type::String)));
    for (field, holds) in all {
        let index = table::column_index(&wanted.name, &names, field)?;
        let (column, details, name) = (&names[index], &details[index], &table.name);
        let refuse = |why: String| Fault::Fatal(format!("the column `{column}` of {name} {why}"));
        if cell(details, 2)? {
            return Err(refuse(
                "is generated, and the log lacks such columns. Compute it with a `select`".into(),
            ));
        } else if !cell::<bool>(details, 3)? {
            return Err(refuse(format!(
                "cannot be read by Gale's user. Run `GRANT SELECT ON {name} TO ..;`"
            )));
        }
        let reader = ColumnReader::new(cell(&types[index], 1)?, cell(&types[index], 2)?, holds);
        let type_name: &str = cell(details, 1)?;
        table.readers.push(reader.map_err(|own| {
            refuse(format!("is {type_name}, which {holds} cannot hold. Write `{field}: {own}`"))
        })?);
        table.layout.push(format!("{field} {holds} {}", cell::<&str>(details, 0)?));
        table.columns.push(column.clone());
    }
    let of_key = table.layout.split_off(wanted.fields.len()).join(", ");
    table.layout.push(format!("{oid} by {of_key}"));
    if table.is_partitioned {
        for row in session.query(PARTITIONS, parameters).await? {
            let (oid, file): (u32, u32) = (cell(&row, 0)?, cell(&row, 1)?);
            table.layout.push(format!("{PARTITION}{oid} {file}"));
            table.partitions.push(oid);
        }
    }
    check_primary_key(&table).map(|()| table)
}

/// Readers rely on `primary_key` to tell the rows apart.
fn check_primary_key(table: &Table) -> Result<(), Fault> {
    let (key, WantedTable { primary_key, name, .. }) = (table.key_columns(), &table.wanted);
    let is_covered = |named: &Vec<usize>| {
        key.iter().all(|column| named.iter().any(|&at| table.columns[at] == *column))
    };
    match primary_key.as_ref().is_none_or(is_covered) {
        true => Ok(()),
        false => Err(Fault::Fatal(format!(
            "the key of `{name}` is [{}], which `primary_key` must have",
            key.join(", ")
        ))),
    }
}

impl Table {
    pub fn key_columns(&self) -> &[String] {
        &self.columns[self.wanted.fields.len()..]
    }

    /// Whether the log has all that has become of the rows since the table had the layout `known`. It says
    /// nothing when a partition is truncated, attached, detached or dropped.
    pub async fn continues(&self, session: &Session, known: &[String]) -> Result<bool, Fault> {
        let (own, partitions) = self.layout.split_at(self.layout.len() - self.partitions.len());
        let is_lost = |it: &String| it.starts_with(PARTITION) && !self.layout.contains(it);
        if !own.iter().all(|it| known.contains(it)) || known.iter().any(is_lost) {
            return Ok(false);
        }
        for (oid, _) in self.partitions.iter().zip(partitions).filter(|it| !known.contains(it.1)) {
            if session.query(IS_UNUSED, &[TextParam::from(&*oid.to_string())]).await?.is_empty() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The table in a statement that must reach its partitions, but not the tables that inherit from it.
    pub fn own_rows(&self) -> String {
        format!("{}{}", if self.is_partitioned { "" } else { "ONLY " }, self.name)
    }

    pub fn quoted_columns(&self) -> String {
        Vec::from_iter(self.columns.iter().map(|it| quote(it))).join(", ")
    }
}
