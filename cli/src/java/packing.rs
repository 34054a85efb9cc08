//! Packs the jars of `java` components, and asks their classes what they declare.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use gale_catalogue::built_ins;
use gale_spec::{JavaComponent, JavaFiles, ResolveError, Source};
use gale_toolchains::cache;
use gale_toolchains::java::{self, LocatedFiles, Runtime};

use crate::resources::{self, Archive};

/// The archive of each `java` component, or what is wrong with the component.
#[derive(Default)]
pub struct JavaPacker(pub BTreeMap<String, Result<Archive, ResolveError>>);

impl JavaPacker {
    /// Fills in `source.java`. Components that have the same files share an archive, and so a JVM.
    pub fn prepare(source: &mut Source) -> anyhow::Result<Self> {
        let components = gale_spec::java_components(source, &built_ins());
        let (mut groups, mut packer) =
            (HashMap::<&JavaFiles, Vec<&JavaComponent>>::new(), Self::default());
        components.iter().for_each(|it| groups.entry(&it.files).or_default().push(it));
        let folder = Path::new(&source.name).parent().unwrap_or(Path::new("")).to_owned();
        for (files, members) in groups {
            let cache = cache::folder()?;
            let located = java::locate(&folder, files, &cache);
            let packed = located.and_then(|it| pack(&it, &members, &cache, source));
            for (at, member) in members.iter().enumerate() {
                let own = packed.as_ref().map_err(Clone::clone).and_then(|it| it[at].clone());
                packer.0.insert(member.id.clone(), own);
            }
        }
        Ok(packer)
    }
}

fn pack(
    files: &LocatedFiles,
    members: &[&JavaComponent],
    cache: &Path,
    source: &mut Source,
) -> Result<Vec<Result<Archive, ResolveError>>, ResolveError> {
    let runtime = Runtime::install(cache)?;
    let folder = runtime.lay_out(files).map_err(|error| {
        ResolveError::new(format!("cannot pack its jars: {error}"), "check TMPDIR")
    })?;
    let archive = resources::pack(folder.path().into()).map_err(|error| ResolveError {
        message: error
            .message
            .replace(&format!("`{}`", folder.path().display()), "its jars, with Storm's"),
        help: "leave `storm-client` out of the jar, with the scope `provided`".into(),
    })?;
    let archive = Archive { inputs: files.inputs.clone(), ..archive };
    if files.captured.is_some() {
        return Ok(vec![Ok(archive); members.len()]);
    }
    let declared = runtime.inspect((files, &archive.hash), members)?;
    let results = members.iter().zip(declared).map(|(member, declared)| {
        let help = "check `java` and `args`, and that the jar has been built since";
        source
            .java
            .insert(member.id.clone(), declared.map_err(|error| ResolveError::new(error, help))?);
        Ok(archive.clone())
    });
    Ok(results.collect())
}
