//! Classifies PostgreSQL's errors: those that one row causes, and those that any row would meet.

use gale_operator::Fault;
use tokio_postgres::error::DbError;

use crate::committable::Target;
use crate::session::{Session, TextParam};
use crate::table::quote;

/// A query for the names of the columns that a constraint reads. A name is null if the value may
/// follow from the inserted row in another way: through an expression, a generated column or a
/// trigger, or because the refusing table is not the target.
const INVOLVED: &str = "
    WITH refuser(id) AS (SELECT to_regclass($2)),
    involved(number) AS (
        SELECT attnum FROM pg_attribute, refuser WHERE attrelid = id AND attname::text = $4
      UNION
        SELECT unnest(conkey) FROM pg_constraint, refuser WHERE conrelid = id AND conname::text = $3
      UNION
        SELECT unnest(indkey::int2[] || CASE WHEN indpred IS NULL THEN indkey[0] ELSE 0::int2 END)
        FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid, refuser
        WHERE indrelid = id AND relname::text = $3
      UNION
        SELECT 0::int2 FROM pg_trigger, refuser WHERE tgrelid = id AND tgtype & 3 = 3
      UNION
        SELECT 0::int2 FROM refuser WHERE to_regclass($1) IS DISTINCT FROM id
            AND to_regclass($1) NOT IN (SELECT pg_partition_ancestors(id))
    )
    SELECT attname::text FROM involved CROSS JOIN refuser
    LEFT JOIN pg_attribute ON attrelid = id AND attnum = number AND attgenerated = ''";

/// These errors pass: connection, rollback, resources, locks, shutdown, system, a standby, and the idle
/// timeouts.
pub fn is_transient(code: &str) -> bool {
    let transient = ["08", "40", "53", "55P03", "55006", "57", "58", "25006", "25P03", "25P04"];
    transient.iter().any(|start| code.starts_with(start))
}

/// Whether the error's code alone says that the table cannot take rows for now.
pub fn affects_whole_table(db_error: &DbError) -> bool {
    let routine = db_error.routine().unwrap_or_default();
    match db_error.code().code() {
        // A sequence is used up.
        "2200H" => true,
        // The server has stopped before wraparound, or the table's file is as large as can be.
        "54000" => matches!(
            routine,
            "GetNewTransactionId" | "GetNewMultiXactId" | "mdextend" | "ExtendBufferedRelShared"
        ),
        // No partition exists yet for the row.
        "23514" => routine == "ExecFindPartition",
        // A sequence has outgrown its column. A row's own number is read from text, and never cast.
        "22003" => matches!(routine, "int84" | "int82") && db_error.where_().is_none(),
        _ => false,
    }
}

pub fn may_be_caused_by_row(db_error: &DbError) -> bool {
    // These classes are: a key twice, bad data, a constraint, a view's check, a limit, and
    // PL/pgSQL.
    let classes = ["21", "22", "23", "44", "54", "P0"];
    // A trigger may raise any code, row security uses the code for privileges, and the input
    // functions of some types use the codes for SQL syntax.
    classes.iter().any(|class| db_error.code().code().starts_with(class))
        || matches!(db_error.routine(), Some("exec_stmt_raise" | "ExecWithCheckOptions"))
        || db_error.where_().is_some_and(|context| context.contains("portal parameter $"))
}

/// Whether the violated constraint reads none of the `columns` that the row has, as when a new
/// column has no default, or a key's sequence is behind the table.
pub async fn is_caused_by_other_columns(
    session: &Session,
    target: &Target,
    columns: &[String],
    db_error: &DbError,
) -> Result<bool, Fault> {
    let (Some(schema), Some(table)) = (db_error.schema(), db_error.table()) else {
        return Ok(false);
    };
    if db_error.constraint().or(db_error.column()).is_none() || db_error.where_().is_some() {
        return Ok(false);
    }
    let [target_table, refusing_table] = [(&*target.schema, &*target.table), (schema, table)]
        .map(|(schema, table)| format!("{}.{}", quote(schema), quote(table)));
    let values =
        [Some(&*target_table), Some(&refusing_table), db_error.constraint(), db_error.column()]
            .map(TextParam);
    let involved = session.query(INVOLVED, &values).await?;
    Ok(involved.iter().all(|row| {
        let name: Option<String> = row.try_get(0).unwrap_or_default();
        name.is_some_and(|name| !columns.contains(&name))
    }))
}

/// The server's message, code and detail, for a dead letter.
pub fn explain(db_error: &DbError) -> String {
    let detail = db_error.detail().map_or(String::new(), |detail| format!(". {detail}"));
    format!("{} ({}){detail}", db_error.message(), db_error.code().code())
}
