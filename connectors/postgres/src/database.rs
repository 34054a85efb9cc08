//! The one connection of a task, which its sink and its committer use in turns. With two, a dry run
//! could wait for the locks of the task's own commit.

use std::sync::atomic::{AtomicBool, AtomicI64};
use std::sync::{Arc, PoisonError};

use gale_operator::Fault;
use tokio::sync::Mutex;

use crate::server::Server;
use crate::session::Session;
use crate::table::{Table, TableSpec};

pub struct Database {
    pub spec: TableSpec,
    pub connection: Mutex<Connection>,
    /// The table as it was when the connection was last made.
    table: std::sync::Mutex<Option<Arc<Table>>>,
    /// Whether the last commit or dry run has failed.
    pub is_down: AtomicBool,
    /// The sequence number of the task's last committable that is committed.
    pub committed: AtomicI64,
}

pub struct Connection {
    server: Server,
    /// The session is taken out for each use and put back only on success, so a failure closes the
    /// connection.
    pub session: Option<Session>,
    /// Whether the table of commit markers has been seen in this session.
    pub has_commit_table: bool,
}

impl Database {
    pub fn new(server: Server, spec: TableSpec) -> Self {
        let connection = Mutex::new(Connection { server, session: None, has_commit_table: false });
        let (table, is_down, committed) = Default::default();
        Self { spec, connection, table, is_down, committed }
    }

    /// The table, unless the task has yet to reach the database.
    pub fn table(&self) -> Option<Arc<Table>> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub async fn take_session(
        &self,
        connection: &mut Connection,
    ) -> Result<(Session, Arc<Table>), Fault> {
        let open = connection.session.take().filter(|session| !session.is_closed());
        if let Some(found) = open.zip(self.table()) {
            return Ok(found);
        }
        let session = connection.server.connect().await?;
        let table = Arc::new(self.spec.find(&session).await?);
        *self.table.lock().unwrap_or_else(PoisonError::into_inner) = Some(table.clone());
        connection.has_commit_table = false;
        Ok((session, table))
    }
}
