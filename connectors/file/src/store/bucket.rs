//! A store in an S3 bucket, and what its errors mean.

use std::error::Error as _;
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use futures_util::TryStreamExt;
use gale_operator::{Fault, Hosts};
use object_store::aws::AmazonS3;
use object_store::path::Path;
use object_store::{Error, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use tokio::io::AsyncWriteExt;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The most that a file which is read into memory may have.
pub const SMALL_BYTES: u64 = 64 << 20;

#[derive(Clone)]
pub struct Bucket {
    client: Arc<AmazonS3>,
    pub root: Arc<str>,
    prefix: Arc<str>,
    pub host: Hosts,
    /// Until a request has worked, a refusal is taken for a mistake in the topology.
    has_worked: Arc<AtomicBool>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    pub name: String,
    pub size: u64,
    /// A hash that changes with the contents, and is never 0.
    pub version: u64,
}

impl Bucket {
    pub fn new(client: AmazonS3, root: &str, prefix: &str, host: Hosts) -> Self {
        Self {
            client: client.into(),
            root: root.into(),
            prefix: prefix.into(),
            host,
            has_worked: Arc::default(),
        }
    }

    pub async fn put(&self, name: &str, bytes: Bytes, replaces: bool) -> Result<bool, Fault> {
        let mode = if replaces { PutMode::Overwrite } else { PutMode::Create };
        let put = match self.client.put_opts(&self.path(name)?, bytes.into(), mode.into()).await {
            // S3 also answers so while another write of the name is under way, which may yet fail.
            Err(error @ Error::AlreadyExists { .. }) => match self.head(name).await? {
                Some(_) => Ok(false),
                None => Err(error),
            },
            put => put.map(|_| true),
        };
        self.checked("write", name, put)
    }

    pub async fn get(&self, name: &str) -> Result<Option<Bytes>, Fault> {
        let Some(found) = self.if_present(name, self.client.get(&self.path(name)?).await)? else {
            return Ok(None);
        };
        if found.meta.size > SMALL_BYTES {
            return Err(Fault::Fatal(format!("{}{name} is too large", self.root)));
        }
        self.checked("read", name, found.bytes().await).map(Some)
    }

    pub async fn head(&self, name: &str) -> Result<Option<Object>, Fault> {
        Ok(self
            .if_present(name, self.client.head(&self.path(name)?).await)?
            .map(|it| self.object(&it)))
    }

    /// Copies an object, or its first `most` bytes, into a temporary file that has no name.
    pub async fn download(
        &self,
        name: &str,
        most: Option<u64>,
    ) -> Result<Option<(File, Object)>, Fault> {
        let options =
            GetOptions { range: most.map(|most| (0..most).into()), ..GetOptions::default() };
        let Some(found) =
            self.if_present(name, self.client.get_opts(&self.path(name)?, options).await)?
        else {
            return Ok(None);
        };
        let no_room = |error| {
            Fault::Retry(format!(
                "cannot copy {}{name} to {}: {error}",
                self.root,
                std::env::temp_dir().display()
            ))
        };
        let (object, mut file) = (
            self.object(&found.meta),
            tokio::fs::File::from(tempfile::tempfile().map_err(no_room)?),
        );
        let mut chunks = found.into_stream();
        while let Some(chunk) = self.checked("read", name, chunks.try_next().await)? {
            file.write_all(&chunk).await.map_err(no_room)?;
        }
        file.flush().await.map_err(no_room)?;
        Ok(Some((file.into_std().await, object)))
    }

    /// The objects under `folder`, at any depth, that `is_wanted` takes.
    pub async fn list(
        &self,
        folder: &str,
        is_wanted: impl Fn(&Object) -> bool,
    ) -> Result<Vec<Object>, Fault> {
        let (mut all, mut wanted) = (self.client.list(Some(&self.path(folder)?)), Vec::new());
        while let Some(found) = self.checked("list", folder, all.try_next().await)? {
            wanted.extend(Some(self.object(&found)).filter(&is_wanted));
        }
        Ok(wanted)
    }

    /// Fails if the bucket is missing or the keys are unknown. Keys that may only write do pass.
    pub async fn check(&self) -> Result<(), Fault> {
        match self.client.get(&self.path(".gale-check")?).await {
            Err(error) if error.to_string().contains("<Code>AccessDenied<") => Ok(()),
            found => self.if_present("", found).map(drop),
        }
    }

    pub async fn delete(&self, name: &str) -> Result<(), Fault> {
        match self.client.delete(&self.path(name)?).await {
            Err(Error::NotFound { .. }) => Ok(()),
            deleted => self.checked("delete", name, deleted),
        }
    }

    fn path(&self, name: &str) -> Result<Path, Fault> {
        let refused =
            |error| Fault::Fatal(format!("{}{name} cannot name an object: {error}", self.root));
        Path::parse(format!("{}{name}", self.prefix)).map_err(refused)
    }

    fn object(&self, found: &ObjectMeta) -> Object {
        let (name, tag) = (found.location.as_ref(), found.e_tag.as_deref().unwrap_or_default());
        let version = xxh3_64_with_seed(tag.trim_matches('"').as_bytes(), found.size).max(1);
        Object {
            name: name.strip_prefix(&*self.prefix).unwrap_or(name).into(),
            size: found.size,
            version,
        }
    }

    fn if_present<T>(&self, name: &str, result: Result<T, Error>) -> Result<Option<T>, Fault> {
        match result {
            Err(error @ Error::NotFound { .. }) if !error.to_string().contains("NoSuchBucket") => {
                Ok(None)
            }
            result => self.checked("read", name, result).map(Some),
        }
    }

    fn checked<T>(&self, verb: &str, name: &str, result: Result<T, Error>) -> Result<T, Fault> {
        let error = match result {
            Ok(found) => {
                self.has_worked.store(true, Relaxed);
                return Ok(found);
            }
            Err(error) => error,
        };
        // The innermost cause is the server's answer or the system's, without the request.
        let cause = std::iter::successors(error.source(), |it| (*it).source())
            .last()
            .unwrap_or(&error)
            .to_string();
        let between = |start, end| Some(cause.split_once(start)?.1.split_once(end)?.0);
        let status = between("status code: ", ":").unwrap_or_default();
        let (is_refused, code) = (
            ["301", "400", "401", "403", "404"].iter().any(|it| status.starts_with(it)),
            between("<Code>", "<"),
        );
        let why = match code {
            Some("NoSuchBucket") => "there is no such bucket".into(),
            _ if is_refused => format!(
                "it answered {status} {}; check the keys, their rights and the `region`",
                code.unwrap_or("")
            )
            .replace(" ;", ";"),
            _ if !status.is_empty() => format!("it answered {status} {}", code.unwrap_or("")),
            _ => format!("{cause:.300}"),
        };
        let message =
            format!("cannot {verb} {}{name} at {}: {}", self.root, self.host, why.trim_end());
        let is_mistake =
            is_refused && code != Some("RequestTimeout") && !self.has_worked.load(Relaxed);
        Err(if is_mistake { Fault::Fatal(message) } else { Fault::Retry(message) })
    }
}
