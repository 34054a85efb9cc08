//! Makes, checks and drops the publication and the replication slot.

use gale_operator::Fault;

use super::Source;
use super::catalog::{Table, cell};
use super::position::{Lsn, Position, TablePosition, show};
use crate::session::{QueryError, Session, TextParam};
use crate::table::quote;

const SLOT: &str = "SELECT (confirmed_flush_lsn - '0/0')::int8, wal_status = 'lost' IS TRUE, \
    (plugin = 'pgoutput' AND database = current_database()) IS TRUE, (pg_current_wal_insert_lsn() - '0/0')::int8 \
    FROM pg_replication_slots WHERE slot_name::text = $1";

/// Columns and filters of a publication came with PostgreSQL 15, and are null before.
const PUBLISHED: &str = "SELECT to_regclass(format('%I.%I', schemaname, tablename))::oid, \
    (to_jsonb(t) ->> 'rowfilter') IS NOT NULL, \
    CASE WHEN jsonb_typeof(to_jsonb(t) -> 'attnames') = 'array' THEN ARRAY(SELECT jsonb_array_elements_text(to_jsonb(t) -> 'attnames')) END \
    FROM pg_publication_tables t WHERE pubname::text = $1";

const PUBLICATION: &str = "SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate FROM pg_publication WHERE pubname::text = $1";

const MEMBERS: &str = "SELECT prrelid, prrelid::regclass::text FROM pg_publication_rel, pg_publication p WHERE p.oid = prpubid AND pubname::text = $1";

const OPTIONS: &str = "WITH (publish_via_partition_root = true)";

/// The publication that Gale makes has the name of its slot.
pub fn publication_of<'a>(source: &'a Source, slot: &'a str) -> &'a str {
    source.own_publication.as_deref().unwrap_or(slot)
}

pub fn name_of<'a>(source: &'a Source, saved: Option<&'a Position>) -> &'a str {
    source.own_slot.as_deref().or(saved.map(|it| &*it.slot)).unwrap_or(&source.usual_name)
}

fn with_help(error: QueryError, help: &str) -> Fault {
    match error.into() {
        Fault::Fatal(cause) if cause.ends_with("(42501)") => {
            Fault::Fatal(format!("{cause}. {help}"))
        }
        Fault::Retry(cause) if cause.ends_with("(53400)") => Fault::Retry(format!(
            "{cause}. Drop a slot that `SELECT * FROM pg_replication_slots;` shows as unused, or raise `max_replication_slots`"
        )),
        other => other,
    }
}

/// Returns the position to go on from, whose `tables` are those that need no snapshot.
pub async fn prepare(
    session: &Session,
    source: &Source,
    tables: &[Table],
    saved: Option<Position>,
) -> Result<Position, Fault> {
    let name = name_of(source, saved.as_ref()).to_owned();
    let found = session.query(SLOT, &[TextParam::from(&*name)]).await?;
    let slot = match found.first() {
        Some(row) if !cell(row, 2)? => {
            return Err(Fault::Fatal(format!(
                "the slot `{name}` is of another database, or not of `pgoutput`. If `url` has changed, run `SELECT \
                 pg_drop_replication_slot('{name}'); DROP PUBLICATION {name};` in the old database, and start it with `--fresh`"
            )));
        }
        Some(row) => Some(Slot {
            confirmed: cell(row, 0)?,
            is_lost: cell(row, 1)?,
            end_of_log: cell(row, 3)?,
        }),
        None => None,
    };
    let is_published =
        session.query(PUBLICATION, &[publication_of(source, &name).into()]).await?.len() == 1;
    let loss = saved.as_ref().and_then(|saved| loss(slot.as_ref(), is_published, saved));
    if let Some(loss) = loss.as_ref().filter(|_| !source.snapshots_after_loss) {
        return Err(Fault::Fatal(format!(
            "the replication slot `{name}` {loss}, so changes are missing. To read the tables again and send only what \
             differs, add `on_lost_slot: snapshot` under `with` and start it with `--resume`; or start it with `--fresh`"
        )));
    }
    loss.iter().for_each(|loss| {
        tracing::warn!("the replication slot `{name}` {loss}; reading the tables again")
    });
    let added = publish(session, source, &name, tables).await?;
    if source.own_publication.is_none() {
        unpublish_others(session, &name, tables).await?;
    }
    let mut position = match saved {
        Some(saved) if loss.is_none() => saved,
        saved => {
            let start = Position::new(name.clone(), renew(session, source, &name, slot).await?);
            Position { clock: saved.map_or(start.clock, |it| it.clock), ..start }
        }
    };
    position.slot = name;
    for (name, known) in std::mem::take(&mut position.tables) {
        if let Some(table) = tables.iter().find(|it| it.wanted.name == name)
            && !added.contains(&table.oid)
            && table.continues(session, &known.layout).await?
        {
            position.tables.insert(name, TablePosition { layout: table.layout.clone(), ..known });
        }
    }
    Ok(position)
}

struct Slot {
    /// `None` while the slot is being made.
    confirmed: Option<Lsn>,
    is_lost: bool,
    end_of_log: Lsn,
}

/// Why the slot cannot go on from a position, if it cannot.
fn loss(slot: Option<&Slot>, is_published: bool, saved: &Position) -> Option<String> {
    Some(match slot {
        None => "is gone".into(),
        Some(Slot { is_lost: true, .. }) => {
            "has been given up by PostgreSQL, as happens past `max_slot_wal_keep_size`".into()
        }
        Some(_) if !is_published => "has lost its publication".into(),
        Some(Slot { confirmed: Some(confirmed), .. }) if *confirmed > saved.lsn => {
            format!("is at {}, past the saved position {}", show(*confirmed), show(saved.lsn))
        }
        Some(Slot { end_of_log, .. }) if *end_of_log < saved.lsn => {
            "is in a database that has gone back in time".into()
        }
        Some(_) => return None,
    })
}

/// Returns the place from which a slot has every change. Gale's own is made anew, to let go of its log.
async fn renew(
    session: &Session,
    source: &Source,
    name: &str,
    slot: Option<Slot>,
) -> Result<Lsn, Fault> {
    let make = format!("pg_create_logical_replication_slot({}, 'pgoutput')", literal(name));
    if source.own_slot.is_some() {
        let help = || {
            Fault::Fatal(format!(
                "there is no usable slot `{name}`. Run `SELECT {make};`, or remove the option `slot`"
            ))
        };
        return slot.filter(|it| !it.is_lost).and_then(|it| it.confirmed).ok_or_else(help);
    }
    let help = "Run `ALTER ROLE .. REPLICATION;` for Gale's user";
    drop_slot(session, name).await.map_err(|error| with_help(error, help))?;
    tracing::info!(
        "making the replication slot `{name}`, once the transactions that are open have ended"
    );
    let made = session
        .text_rows(&format!("SELECT lsn - '0/0' FROM {make}"), true)
        .await
        .map_err(|error| with_help(error, help))?;
    let lsn = made.first().and_then(|row| row.try_get(0).ok()??.parse().ok());
    lsn.ok_or_else(|| {
        Fault::Retry(format!("PostgreSQL did not say where the slot `{name}` begins"))
    })
}

async fn drop_slot(session: &Session, name: &str) -> Result<(), QueryError> {
    let sql = "SELECT pg_drop_replication_slot(slot_name)::text FROM pg_replication_slots \
        WHERE slot_name::text = $1 AND database = current_database()";
    session.query(sql, &[name.into()]).await.map(drop)
}

/// The tables that a publication lacks. The error is for one of which it gives only a part.
pub async fn unpublished<'a>(
    session: &Session,
    publication: &str,
    tables: &'a [Table],
) -> Result<Vec<&'a Table>, Fault> {
    let mut missing = Vec::from_iter(tables);
    for row in session.query(PUBLISHED, &[publication.into()]).await? {
        let (oid, columns): (Option<u32>, Option<Vec<String>>) = (cell(&row, 0)?, cell(&row, 2)?);
        let Some(at) = missing.iter().position(|it| Some(it.oid) == oid) else { continue };
        let Table { name, columns: wanted, .. } = missing.remove(at);
        if cell(&row, 1)? || columns.is_some_and(|all| !wanted.iter().all(|it| all.contains(it))) {
            let fix = format!(
                "ALTER PUBLICATION {0} DROP TABLE {name}; ALTER PUBLICATION {0} ADD TABLE {name};",
                quote(publication)
            );
            return Err(Fault::Fatal(format!(
                "the publication `{publication}` leaves out rows or columns of {name}. Run `{fix}`"
            )));
        }
    }
    Ok(missing)
}

/// Makes sure that the publication has the tables, and returns those that it has had to add.
async fn publish(
    session: &Session,
    source: &Source,
    slot: &str,
    tables: &[Table],
) -> Result<Vec<u32>, Fault> {
    let name = publication_of(source, slot);
    let (found, missing) = (
        session.query(PUBLICATION, &[name.into()]).await?,
        unpublished(session, name, tables).await?,
    );
    let list = |tables: &mut dyn Iterator<Item = &Table>| {
        Vec::from_iter(tables.map(Table::own_rows)).join(", ")
    };
    let (quoted, all, added) =
        (quote(name), list(&mut tables.iter()), list(&mut missing.iter().copied()));
    let sql = match found.first().map(|row| cell(row, 0)).transpose()? {
        None => format!("CREATE PUBLICATION {quoted} FOR TABLE {all} {OPTIONS};"),
        Some(false) => format!(
            "ALTER PUBLICATION {quoted} SET (publish = 'insert, update, delete, truncate');"
        ),
        Some(true) if missing.is_empty() => return Ok(Vec::new()),
        Some(true) => format!("ALTER PUBLICATION {quoted} ADD TABLE {added};"),
    };
    if source.own_publication.is_some() {
        return Err(Fault::Fatal(format!(
            "the publication `{name}` does not give all changes of the tables. Run `{sql}`"
        )));
    }
    // A transaction that has written a table before it joins a publication may leave its later changes out.
    let lock = if found.is_empty() || missing.is_empty() {
        String::new()
    } else {
        format!("LOCK {added} IN SHARE MODE;")
    };
    let help = format!(
        "Have the tables' owner run `CREATE PUBLICATION gale FOR TABLE {all} {OPTIONS};`, and add `publication: gale` under `with`"
    );
    session
        .run(&format!("SET LOCAL lock_timeout = '2s'; {lock} {sql}"))
        .await
        .map_err(|error| with_help(error, &help))?;
    Ok(tables
        .iter()
        .map(|it| it.oid)
        .filter(|oid| missing.is_empty() || missing.iter().any(|it| it.oid == *oid))
        .collect())
}

/// A table that is published takes room in the stream, and refuses updates if it loses its key.
async fn unpublish_others(session: &Session, name: &str, tables: &[Table]) -> Result<(), Fault> {
    for row in session.query(MEMBERS, &[name.into()]).await? {
        let (oid, table): (u32, &str) = (cell(&row, 0)?, cell(&row, 1)?);
        if tables.iter().all(|it| it.oid != oid) {
            let sql = format!("ALTER PUBLICATION {} DROP TABLE ONLY {table}", quote(name));
            session.run(&format!("SET LOCAL lock_timeout = '2s'; {sql}")).await?;
        }
    }
    Ok(())
}

/// Drops the slot and the publication, unless they are the user's own.
pub async fn release(session: &Session, source: &Source, name: &str) -> Result<(), Fault> {
    if source.own_slot.is_none() {
        drop_slot(session, name).await?;
        if !session.query(SLOT, &[name.into()]).await?.is_empty() {
            return Err(Fault::Fatal("it is in another database than `url` names".into()));
        }
    }
    if source.own_publication.is_none() {
        session.run(&format!("DROP PUBLICATION IF EXISTS {}", quote(name))).await?;
    }
    Ok(())
}

/// A string as SQL and the replication protocol both read it, under `standard_conforming_strings`.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
