//! Fetches pinned jars from Maven Central.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::language::BuildError;
use crate::{cache, console, tools};

const CENTRAL: &str = "https://repo.maven.apache.org/maven2";
const MIRROR_VARIABLE: &str = "GALE_MAVEN_REPOSITORY";
const SILENCE: Duration = Duration::from_secs(60);

/// Returns a folder that has the jars of `list`, whose lines are each a SHA-256 and a path.
pub fn jars(cache: &Path, list: &str) -> anyhow::Result<PathBuf> {
    let folder = cache.join(format!("jars-{}", cache::key(list.as_bytes())));
    tools::install(&folder, |folder| {
        cache::record_use(cache, true);
        console::say("fetching Storm's jars");
        let _spinner = console::spinner("fetching");
        // The caller may be inside a runtime already, in which another cannot wait.
        let fetched = std::thread::scope(|scope| scope.spawn(|| fetch_all(list, folder)).join());
        fetched.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })?;
    Ok(folder)
}

#[tokio::main(flavor = "current_thread")]
async fn fetch_all(list: &str, folder: &Path) -> anyhow::Result<()> {
    gale_proto::tls::provider().install_default().ok();
    let client =
        reqwest::Client::builder().connect_timeout(SILENCE).read_timeout(SILENCE).build()?;
    let mirror = std::env::var(MIRROR_VARIABLE).ok().filter(|it| !it.is_empty());
    let local = std::env::home_dir().unwrap_or_default().join(".m2/repository");
    for (hash, path) in
        list.lines().filter(|it| !it.starts_with('#')).filter_map(|it| it.split_once("  "))
    {
        let name = path.rsplit('/').next().unwrap_or(path);
        let refuse = |cause: String| {
            let help = format!(
                "check the network, or set {MIRROR_VARIABLE} to the URL of a mirror of Maven Central"
            );
            BuildError::new(format!("cannot fetch {name}: {cause}"), help)
        };
        let jar = match fs::read(local.join(path)).ok().filter(|it| gale_storage::hash(it) == hash)
        {
            Some(jar) => jar,
            None => {
                let url = format!(
                    "{}/{path}",
                    mirror.as_deref().unwrap_or(CENTRAL).trim_end_matches('/')
                );
                let fetched =
                    async { client.get(url).send().await?.error_for_status()?.bytes().await };
                // A mirror's URL may hold a password.
                fetched
                    .await
                    .map_err(|it| refuse(format!("{:#}", anyhow::Error::from(it.without_url()))))?
                    .into()
            }
        };
        if gale_storage::hash(&jar) != hash {
            return Err(refuse("its SHA-256 is not the one that Gale expects".into()).into());
        }
        fs::write(folder.join(name), jar)?;
    }
    Ok(())
}
