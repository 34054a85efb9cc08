//! Looks up the target table in the database, and the column for each field.

use gale_operator::{Fault, Op, suggest};
use gale_tuple::Row;

use crate::cells::{ColumnType, TypeClass};
use crate::committable::{Record, Target};
use crate::insert;
use crate::session::{QueryError, Session, TextParam};

/// A query for each column's name and base type. Domains are resolved, and an array gives the type
/// of its elements.
pub const COLUMNS: &str = "
    WITH RECURSIVE under(number, name, type, is_array) AS (
        SELECT attnum, attname, atttypid, false FROM pg_attribute
        WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
      UNION ALL
        SELECT number, name, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
            is_array OR typtype <> 'd'
        FROM under JOIN pg_type ON oid = type WHERE typtype = 'd' OR typcategory = 'A'
    )
    SELECT under.name::text, typname::text, is_array FROM under JOIN pg_type ON oid = type
    WHERE typtype <> 'd' AND typcategory <> 'A' ORDER BY number";

const NAME: &str = "SELECT nspname::text, relname::text FROM pg_class \
    JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE pg_class.oid = to_regclass($1)";

/// The table and the key as the topology names them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableSpec {
    pub table: String,
    pub key: Vec<String>,
    /// The names of each input's fields.
    pub input_fields: Vec<Vec<String>>,
}

/// The table as the database has it.
pub struct Table {
    pub target: Target,
    /// For each input, the type of each field's column.
    column_type: Vec<Vec<ColumnType>>,
}

impl TableSpec {
    /// Looks up the table and checks that it can be written. Nothing in the database changes.
    pub async fn find(&self, session: &Session) -> Result<Table, Fault> {
        let (shown, quoted) = (&self.table, quote_name(&self.table).unwrap_or_default());
        let unreadable =
            |error| Fault::Fatal(format!("cannot read the layout of `{shown}`: {error}"));
        let names = session.query(NAME, &[TextParam::from(&*quoted)]).await?;
        let name = names.first().ok_or_else(|| no_table(shown))?;
        let (mut columns, mut types) = (Vec::<String>::new(), Vec::new());
        for column in session.query(COLUMNS, &[TextParam::from(&*quoted)]).await? {
            columns.push(column.try_get(0).map_err(unreadable)?);
            let class = TypeClass::of(column.try_get(1).map_err(unreadable)?);
            types.push(ColumnType { class, is_array: column.try_get(2).map_err(unreadable)? });
        }
        let column_index = |field: &String| column_index(shown, &columns, field);
        let mut table = Table { target: Target::default(), column_type: Vec::new() };
        table.target.schema = name.try_get(0).map_err(unreadable)?;
        table.target.table = name.try_get(1).map_err(unreadable)?;
        for field in &self.key {
            table.target.key.push(columns[column_index(field)?].clone());
        }
        for fields in &self.input_fields {
            let indexes = fields.iter().map(column_index);
            let indexes: Vec<usize> = indexes.collect::<Result<_, _>>()?;
            table
                .target
                .input_columns
                .push(indexes.iter().map(|&at| columns[at].clone()).collect());
            table.column_type.push(indexes.iter().map(|&at| types[at]).collect());
        }
        self.check_statements(session, &table.target).await.map(|()| table)
    }

    /// Has the server plan each statement, which reveals a missing privilege or index.
    async fn check_statements(&self, session: &Session, target: &Target) -> Result<(), Fault> {
        for columns in &target.input_columns {
            let sql = format!("EXPLAIN {}", insert::statement(target, columns, 1));
            match session.execute(&sql, &vec![TextParam(None); columns.len()]).await {
                Ok(_) | Err(QueryError::Row(_)) => {}
                Err(QueryError::Session(Fault::Fatal(cause))) => {
                    let key = "; `key` needs a primary key or unique index on just its columns";
                    let help = if cause.ends_with("(42P10)") { key } else { "" };
                    let table = &self.table;
                    return Err(Fault::Fatal(format!("cannot write to `{table}`: {cause}{help}")));
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

impl Table {
    pub fn record(&self, input: usize, row: Row<'_>) -> Result<Record, String> {
        let mut reader = row.seek(0).map_err(|error| error.to_string())?;
        let columns = self.column_type[input].iter().zip(&self.target.input_columns[input]);
        // Only a tuple of a changing input has one more value than there are columns.
        let op = row
            .seek(columns.len())
            .and_then(|mut it| it.token())
            .ok()
            .map(Op::parse)
            .transpose()?;
        let is_delete = op == Some(Op::Delete);
        let cells = columns.map(|(column_type, column)| {
            match is_delete && !self.target.key.contains(column) {
                true => reader.skip().map(|_| None).map_err(|error| error.to_string()),
                false => column_type
                    .cell(&mut reader)
                    .map_err(|cause| format!("the column `{column}` {cause}")),
            }
        });
        Ok(Record { input_index: input, cells: cells.collect::<Result<_, _>>()?, is_delete })
    }
}

pub fn check_name(options: &mut gale_operator::Options<'_>, option: &str, name: &str) {
    if quote_name(name).is_none() {
        let help =
            "write `table` or `schema.table`, with double quotes round a part that has a dot";
        options.refuse(option, "this is not the name of a table", help);
    }
}

/// The index of the column that has a field's name, as it is or else as SQL folds a name without quotes.
pub fn column_index(table: &str, columns: &[String], field: &str) -> Result<usize, Fault> {
    let exact = columns.iter().position(|column| column == field);
    let folded = || columns.iter().position(|it| *it == field.to_ascii_lowercase());
    exact.or_else(folded).ok_or_else(|| {
        Fault::Fatal(format!(
            "the table `{table}` has no column `{field}`: {}",
            suggest(field, columns)
        ))
    })
}

pub fn no_table(name: &str) -> Fault {
    let help = "make it, or check its schema and the case of its name";
    Fault::Fatal(format!("the database has no table `{name}`: {help}"))
}

pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Quotes `table` or `schema.table` for SQL. Each part keeps its case, and may be in double quotes
/// already.
pub fn quote_name(name: &str) -> Option<String> {
    let mut is_in_quotes = false;
    let parts = name.split(|next| {
        is_in_quotes ^= next == '"';
        next == '.' && !is_in_quotes
    });
    let parts =
        parts.map(|part| match part.strip_prefix('"').and_then(|it| it.strip_suffix('"')) {
            Some(inner) => inner.replace("\"\"", "\""),
            None => part.to_owned(),
        });
    let parts: Vec<String> = parts.collect();
    let is_valid = parts.len() <= 2 && parts.iter().all(|it| !it.is_empty() && !it.contains('\0'));
    is_valid.then(|| parts.iter().map(|part| quote(part)).collect::<Vec<_>>().join("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_a_name() {
        assert_eq!(quote_name("Sales.orders").unwrap(), r#""Sales"."orders""#);
        assert_eq!(quote_name(r#""a.""b".c"#).unwrap(), r#""a.""b"."c""#);
        assert_eq!(quote_name(r#"a"; drop table b"#).unwrap(), r#""a""; drop table b""#);
        assert_eq!([quote_name("a.b.c"), quote_name("a."), quote_name("\"\"")], [None, None, None]);
    }
}
