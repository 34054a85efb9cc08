use std::fmt;

pub type Result<T = ()> = std::result::Result<T, Error>;

/// Why a call failed, and so what Gale does next. `?` turns any standard error into `Fail`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The tuple is replayed with back-off, and is a dead letter after `max_retries`.
    Fail(String),
    /// The tuple can never work: it is a dead letter at once.
    Reject(String),
    /// Something else is down: the same call is made again until it works, and no try is counted.
    Retry(String),
}

impl Error {
    pub fn fail(cause: impl fmt::Display) -> Self {
        Self::Fail(cause.to_string())
    }

    pub fn reject(cause: impl fmt::Display) -> Self {
        Self::Reject(cause.to_string())
    }

    pub fn retry(cause: impl fmt::Display) -> Self {
        Self::Retry(cause.to_string())
    }

    pub fn message(&self) -> &str {
        let (Self::Fail(message) | Self::Reject(message) | Self::Retry(message)) = self;
        message
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        let causes = std::iter::successors(error.source(), |cause| cause.source());
        Self::Fail(causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}")))
    }
}
