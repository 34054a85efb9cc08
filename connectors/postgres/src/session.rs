//! One connection to PostgreSQL, with a timeout on every request, and what its errors mean for the
//! task.

use std::error::Error as _;
use std::io;
use std::time::Duration;

use bytes::BytesMut;
use gale_operator::Fault;
use tokio::task::AbortHandle;
use tokio::time::timeout;
use tokio_postgres::error::{DbError, Severity};
use tokio_postgres::types::{Format, IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Error, Row, SimpleQueryMessage, SimpleQueryRow};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::errors;
use crate::server::Host;

/// The client waits this much longer than `statement_timeout`, so that the server can report the
/// timeout itself.
const GRACE: Duration = Duration::from_secs(2);

/// Why a statement failed, sorted by what the caller can do about it.
#[derive(Debug)]
pub enum QueryError {
    /// Some row of the statement may be at fault.
    Row(Box<DbError>),
    /// The table would refuse any row that lacks some other column.
    Table(String),
    /// The session is of no more use.
    Session(Fault),
}

impl From<QueryError> for Fault {
    fn from(query_error: QueryError) -> Self {
        match query_error {
            QueryError::Row(db_error) => Self::Fatal(errors::explain(&db_error)),
            QueryError::Table(cause) => Self::Retry(cause),
            QueryError::Session(fault) => fault,
        }
    }
}

impl From<Fault> for QueryError {
    fn from(fault: Fault) -> Self {
        Self::Session(fault)
    }
}

/// A connection. Dropping the session closes the connection, which rolls back whatever is not
/// committed.
pub struct Session {
    client: Client,
    connection: AbortHandle,
    name: String,
    timeout: Duration,
}

impl Session {
    /// Connects, and fails unless the host takes writes.
    pub async fn open(
        Host { name, config }: &Host,
        tls: MakeRustlsConnect,
        connect_timeout: Duration,
        timeout: Duration,
    ) -> Result<Self, Fault> {
        let opening = async {
            let (client, connection) = config.connect(tls).await?;
            let connection = tokio::spawn(connection).abort_handle();
            let session = Self { client, connection, name: name.clone(), timeout };
            let answer = session.client.simple_query("SHOW transaction_read_only").await?;
            Ok((session, answer))
        };
        let (session, answer) = within(name, connect_timeout, opening).await?;
        let is_on = |it: &_| matches!(it, SimpleQueryMessage::Row(row) if row.get(0) == Some("on"));
        if answer.iter().any(is_on) {
            return Err(Fault::Retry(format!("PostgreSQL at {name} is a standby, or read-only")));
        }
        Ok(session)
    }

    pub fn is_closed(&self) -> bool {
        self.client.is_closed()
    }

    /// Begins a transaction. Its settings are local to the transaction, so a connection pooler may
    /// stand in between.
    ///
    /// A task that freezes loses its locks after the timeout. Constraints are checked at each
    /// statement, where the row at fault can be found. A commit is on disk before it is confirmed.
    pub async fn begin(&self) -> Result<(), QueryError> {
        let millis = self.timeout.as_millis().clamp(1, i32::MAX as u128);
        self.run(&format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = {millis}; \
             SET LOCAL idle_in_transaction_session_timeout = {millis}; \
             SET CONSTRAINTS ALL IMMEDIATE; \
             SELECT set_config('synchronous_commit', 'on', true) \
             WHERE current_setting('synchronous_commit') = 'off'"
        ))
        .await
    }

    /// Runs statements that have no parameters.
    pub async fn run(&self, sql: &str) -> Result<(), QueryError> {
        within(&self.name, self.timeout + GRACE, self.client.batch_execute(sql)).await
    }

    /// Runs statements that have no parameters, and returns their rows as the text of each type. With
    /// `may_wait`, they may take any time.
    pub async fn text_rows(
        &self,
        sql: &str,
        may_wait: bool,
    ) -> Result<Vec<SimpleQueryRow>, QueryError> {
        let limit = if may_wait { Duration::MAX } else { self.timeout + GRACE };
        let answer = within(&self.name, limit, self.client.simple_query(sql)).await?.into_iter();
        Ok(answer
            .filter_map(|it| if let SimpleQueryMessage::Row(row) = it { Some(row) } else { None })
            .collect())
    }

    /// Runs one statement, and returns the number of rows that it changed.
    pub async fn execute(&self, sql: &str, values: &[TextParam<'_>]) -> Result<u64, QueryError> {
        let values = untyped(values);
        within(&self.name, self.timeout + GRACE, self.client.execute_typed(sql, &values)).await
    }

    pub async fn query(&self, sql: &str, values: &[TextParam<'_>]) -> Result<Vec<Row>, QueryError> {
        let values = untyped(values);
        within(&self.name, self.timeout + GRACE, self.client.query_typed(sql, &values)).await
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.connection.abort();
    }
}

/// A parameter that the server parses as it would a literal in the same place, whatever the type.
#[derive(Clone, Copy, Debug)]
pub struct TextParam<'a>(pub Option<&'a str>);

impl<'a> From<&'a str> for TextParam<'a> {
    fn from(text: &'a str) -> Self {
        Self(Some(text))
    }
}

impl ToSql for TextParam<'_> {
    fn to_sql(
        &self,
        _: &Type,
        out: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        let Some(text) = self.0 else { return Ok(IsNull::Yes) };
        out.extend_from_slice(text.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

fn untyped<'a>(values: &'a [TextParam<'a>]) -> Vec<(&'a (dyn ToSql + Sync), Type)> {
    values.iter().map(|value| (value as _, Type::UNKNOWN)).collect()
}

async fn within<T>(
    name: &str,
    limit: Duration,
    request: impl Future<Output = Result<T, Error>>,
) -> Result<T, QueryError> {
    let silent = || format!("PostgreSQL at {name} did not answer within {limit:?}");
    let answer = timeout(limit, request).await;
    answer
        .map_err(|_| QueryError::Session(Fault::Retry(silent())))?
        .map_err(|it| classify(name, &it))
}

fn classify(name: &str, error: &Error) -> QueryError {
    let Some(db_error) = error.as_db_error() else {
        let cause = error.source().map_or(error.to_string(), |cause| format!("{error}: {cause}"));
        let message = format!("cannot use PostgreSQL at {name}: {cause}");
        let fault = if is_outage(error) { Fault::Retry(message) } else { Fault::Fatal(message) };
        return QueryError::Session(fault);
    };
    let code = db_error.code().code();
    let message = format!("PostgreSQL at {name} says: {} ({code})", db_error.message());
    // A database says this while its owner has closed it to new connections.
    let is_closed = code == "55000" && db_error.parsed_severity() == Some(Severity::Fatal);
    if is_closed || errors::is_transient(code) || errors::affects_whole_table(db_error) {
        QueryError::Session(Fault::Retry(message))
    } else if errors::may_be_caused_by_row(db_error) {
        QueryError::Row(Box::new(db_error.clone()))
    } else {
        QueryError::Session(Fault::Fatal(message))
    }
}

/// Whether the network caused the error, and not a certificate or a setting.
fn is_outage(error: &Error) -> bool {
    match error.source().map(|cause| cause.downcast_ref::<io::Error>()) {
        Some(Some(cause)) => !cause.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()),
        Some(None) => false,
        None => true,
    }
}
