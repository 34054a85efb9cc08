//! Whole files in a folder or a bucket, each of which appears all at once or not at all.

mod bucket;
mod folder;
mod options;

use std::fs::File;

use bytes::Bytes;
use gale_operator::{Fault, Gate};
use tokio::task::spawn_blocking;

pub use self::bucket::{Bucket, Object};
use self::folder::Folder;
pub use self::options::{S3Options, is_bucket};

/// A name in a store starts from its root, and has `/` between its parts.
#[derive(Clone)]
pub enum Store {
    Folder(Folder),
    Bucket(Bucket),
}

pub async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Fault> + Send + 'static,
) -> Result<T, Fault> {
    spawn_blocking(work).await.map_err(|error| Fault::Fatal(error.to_string()))?
}

impl Store {
    /// `root` is empty or ends in a slash. Nothing is asked of a bucket yet.
    pub async fn open(root: &str, s3: &S3Options, gate: &Gate) -> Result<Self, Fault> {
        let (root, s3, gate) = (root.to_owned(), s3.clone(), gate.clone());
        off_thread(move || match is_bucket(&root) {
            true => s3.connect(&root, &gate).map(Self::Bucket),
            false => Folder::open(root, gate).map(Self::Folder),
        })
        .await
    }

    pub fn root(&self) -> &str {
        match self {
            Self::Folder(folder) => &folder.root,
            Self::Bucket(bucket) => &bucket.root,
        }
    }

    pub fn server(&self) -> Option<String> {
        if let Self::Bucket(bucket) = self { Some(bucket.host.to_string()) } else { None }
    }

    /// Writes a file unless there is one of that name, and returns whether it did.
    pub async fn put_new(&self, name: &str, bytes: Bytes) -> Result<bool, Fault> {
        match self {
            Self::Folder(folder) => {
                folder.run(name, move |it, name| it.put(name, &bytes, false)).await
            }
            Self::Bucket(bucket) => bucket.put(name, bytes, false).await,
        }
    }
}

/// The calls that only a table makes.
#[cfg_attr(not(feature = "parquet"), expect(dead_code))]
impl Store {
    pub async fn replace(&self, name: &str, bytes: Bytes) -> Result<(), Fault> {
        match self {
            Self::Folder(folder) => {
                folder.run(name, move |it, name| it.put(name, &bytes, true)).await
            }
            Self::Bucket(bucket) => bucket.put(name, bytes, true).await,
        }
        .map(drop)
    }

    /// Reads a small file.
    pub async fn get(&self, name: &str) -> Result<Option<Bytes>, Fault> {
        match self {
            Self::Folder(folder) => folder.run(name, Folder::get).await,
            Self::Bucket(bucket) => bucket.get(name).await,
        }
    }

    pub async fn has(&self, name: &str) -> Result<bool, Fault> {
        Ok(match self {
            Self::Folder(folder) => folder.run(name, Folder::file).await?.is_some(),
            Self::Bucket(bucket) => bucket.head(name).await?.is_some(),
        })
    }

    /// Opens a file, or a temporary copy of an object.
    pub async fn file(&self, name: &str) -> Result<Option<File>, Fault> {
        match self {
            Self::Folder(folder) => folder.run(name, Folder::file).await,
            Self::Bucket(bucket) => Ok(bucket.download(name, None).await?.map(|(file, _)| file)),
        }
    }

    /// A file that is not there counts as deleted.
    pub async fn delete(&self, name: &str) -> Result<(), Fault> {
        match self {
            Self::Folder(folder) => folder.run(name, Folder::delete).await,
            Self::Bucket(bucket) => bucket.delete(name).await,
        }
    }
}
