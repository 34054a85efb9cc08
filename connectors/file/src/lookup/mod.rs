//! The `lookup` bolt, which adds to each tuple the columns of its row in a table that is read from
//! a file.

mod bolt;
mod deferred;
mod disk_join;
mod load;
mod matches;
mod settings;
mod table;
mod watch;

use std::sync::Arc;

use gale_operator::{
    Declaration, Description, Fault, FileUse, Kind, OpenContext, Operator, Options, async_trait,
};

use self::bolt::LookupBolt;
use self::settings::Settings;

pub struct LookupKind;

#[async_trait]
impl Kind for LookupKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        let mut options = Options::new("lookup", declared.options);
        let settings = Settings::read(&mut options, declared.inputs);
        crate::store::S3Options::check_declared(&mut options);
        let mut found = Description {
            depends_on_inputs: true,
            takes: vec![gale_operator::Takes::Appends(Some(
                "read the file with a `file` spout, and use `join` with no interval".into(),
            ))],
            problems: options.finish(),
            ..Description::default()
        };
        if let Some(Settings { file, emits, .. }) = settings {
            let used = |task| FileUse { path: file.path.clone(), task, writes: false };
            found.files = (0..declared.tasks)
                .filter(|_| !crate::store::is_bucket(&file.path))
                .map(used)
                .collect();
            found.problems.extend(declared.disagreement(&emits));
            found.emits = Some(emits);
        }
        found
    }

    async fn open(&self, OpenContext { setup, gate, .. }: &OpenContext) -> Result<Operator, Fault> {
        let mut options = Options::new("lookup", &setup.options);
        let settings = Settings::read(&mut options, &setup.inputs);
        options.finish_opening()?;
        let settings = Arc::new(settings.ok_or_else(|| Fault::Fatal("it has no input".into()))?);
        Ok(Operator::Bolt(match watch::open(settings.clone(), gate.clone()).await {
            Err(Fault::Retry(_)) => {
                Box::new(deferred::DeferredLookup { settings, gate: gate.clone(), loaded: None })
            }
            tables => Box::new(LookupBolt::new(settings, tables?)),
        }))
    }
}
