//! The table `gale_commits`, which holds the commit markers under `exactly-once`.
//!
//! The table is in the schema of the target table. It is a stored format: statements name their
//! columns, so that more can be added.

use gale_operator::Fault;

use crate::committable::{Committable, Target};
use crate::session::{Session, TextParam};
use crate::table::quote;

const COMMITS: &str = "gale_commits";
const COLUMNS: &str = "writer text PRIMARY KEY, sequence bigint NOT NULL, topology text NOT NULL, \
    component text NOT NULL, committed_at timestamptz NOT NULL DEFAULT now()";

/// How long a marker is kept after it is last needed, in case a frozen task wakes up and commits
/// again.
const RETENTION: &str = "30 days";

/// "gale" in ASCII.
const ADVISORY_LOCK: i64 = 0x6761_6c65;

/// Reads and writes the commit markers of one bolt.
#[derive(Clone)]
pub struct CommitTable {
    pub topology: String,
    pub component: String,
}

impl CommitTable {
    /// Creates the table if it is missing. If the table exists, the user needs no privilege to
    /// create tables.
    pub async fn prepare(session: &Session, target: &Target) -> Result<(), Fault> {
        let (table, find) = (table_of(target), "SELECT 1 WHERE to_regclass($1) IS NOT NULL");
        if !session.query(find, &[TextParam::from(&*table)]).await?.is_empty() {
            return Ok(());
        }
        session.begin().await?;
        // `IF NOT EXISTS` alone fails when two tasks do this at once.
        let make = format!(
            "SELECT pg_advisory_xact_lock({ADVISORY_LOCK}); \
             CREATE TABLE IF NOT EXISTS {table} ({COLUMNS}); COMMIT"
        );
        session.run(&make).await.map_err(|query_error| match query_error.into() {
            Fault::Fatal(cause) => {
                Fault::Fatal(format!("`exactly-once` needs the table {table}: {cause}"))
            }
            other => other,
        })
    }

    /// Writes the committable's marker, and returns false if the marker was there already. The
    /// marker's row stays locked, so another task with the same committable waits for this
    /// transaction to end.
    ///
    /// A marker that was there counts as new again, since a checkpoint still needs it.
    pub async fn claim(&self, session: &Session, committable: &Committable) -> Result<bool, Fault> {
        let table = table_of(&committable.target);
        let sql = format!(
            "INSERT INTO {table} AS marker (writer, sequence, topology, component) \
             VALUES ($1, $2, $3, $4) ON CONFLICT (writer) \
             DO UPDATE SET sequence = excluded.sequence, committed_at = now() \
             WHERE marker.sequence < excluded.sequence"
        );
        let sequence = committable.sequence.to_string();
        let values =
            [&*committable.writer, &sequence, &self.topology, &self.component].map(TextParam::from);
        let is_new = session.execute(&sql, &values).await? > 0;
        if !is_new {
            let renew = format!("UPDATE {table} SET committed_at = now() WHERE writer = $1");
            session.execute(&renew, &values[..1]).await?;
        }
        Ok(is_new)
    }

    /// Deletes this bolt's expired markers. Call this only once the bolt's tasks have claimed the
    /// committables that they restored.
    pub async fn prune(&self, session: &Session, target: &Target) -> Result<(), Fault> {
        let sql = format!(
            "DELETE FROM {0} WHERE writer IN (SELECT writer FROM {0} WHERE topology = $1 \
             AND component = $2 AND committed_at < now() - interval '{RETENTION}' FOR UPDATE SKIP LOCKED)",
            table_of(target)
        );
        session.execute(&sql, &[&*self.topology, &self.component].map(TextParam::from)).await?;
        Ok(())
    }
}

fn table_of(target: &Target) -> String {
    format!("{}.{COMMITS}", quote(&target.schema))
}
