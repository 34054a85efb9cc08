//! Why a request fails, and the gRPC status that each failure becomes.

use gale_storage::StorageError;
use tonic::Status;

/// Why a request was not carried out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequestError {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Invalid(String),
    /// The request does not fit the current state of the topology or the cluster.
    #[error("{0}")]
    Conflict(String),
    /// The request does not fit the current state, but will if it is made again a little later.
    #[error("{0}")]
    Busy(String),
}

impl From<RequestError> for Status {
    fn from(error: RequestError) -> Self {
        match error {
            RequestError::NotFound(message) => Self::not_found(message),
            RequestError::Invalid(message) => Self::invalid_argument(message),
            RequestError::Conflict(message) => Self::failed_precondition(message),
            RequestError::Busy(message) => Self::aborted(message),
        }
    }
}

pub fn storage_status(error: StorageError) -> Status {
    match error {
        StorageError::Missing(_) => Status::not_found(error.to_string()),
        StorageError::Damaged(..) => Status::data_loss(error.to_string()),
        StorageError::Unusable { .. } | StorageError::Store(_) | StorageError::TimedOut(_) => {
            Status::unavailable(error.to_string())
        }
    }
}
