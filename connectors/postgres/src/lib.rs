//! The `postgres` bolt, which inserts, upserts and deletes the rows of a table, and the `postgres` spout,
//! which follows the changes of tables.

mod bolt;
mod cells;
mod commit_table;
mod committable;
mod committer;
mod connection;
mod database;
mod delete;
mod errors;
mod insert;
mod server;
mod session;
mod sink;
mod spout;
mod table;
mod tls;
mod url;

use gale_operator::{Catalogue, Role};

pub fn register(catalogue: &mut Catalogue) {
    catalogue.add(Role::Bolt, "postgres", bolt::PostgresBoltKind);
    catalogue.add(Role::Spout, "postgres", spout::PostgresSpoutKind);
}
