//! The built-ins that keep a table, and emit the changes to it.

mod aggregate;
mod cell;
mod expiry;
mod gathered;
mod lookup;
mod normalize;
mod rows;
mod sortable;
mod top;

pub use self::aggregate::GroupAggregate;
pub use self::expiry::EXPECTED_EXPIRY;
pub use self::gathered::{Cause, Gathered};
pub use self::lookup::StreamLookup;
pub use self::normalize::Normalize;
pub use self::rows::{NEVER_INSERTED, RowSet, StoredRow};
pub use self::top::{Materialize, Top};
