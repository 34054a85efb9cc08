//! Packs a component's `resources` folder into an archive that can be sent to a cluster.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use gale_operator::Role;
use gale_proto::Module;
use gale_spec::{Modules, ResolveError};
use gale_storage::MAX_MODULE_BYTES;

#[derive(Clone, Debug)]
pub struct Archive {
    /// The paths whose change makes the archive stale.
    pub inputs: Vec<PathBuf>,
    pub hash: String,
    pub bytes: Bytes,
}

/// Packs each folder once, however many components use it, and passes `code` on to another
/// resolver.
pub struct Packer<'a> {
    /// The folder of the topology file.
    folder: &'a Path,
    code: &'a mut dyn Modules,
    packed: HashMap<String, Result<Archive, ResolveError>>,
    by_component: BTreeMap<String, Archive>,
    pub java: crate::java::JavaPacker,
}

impl<'a> Packer<'a> {
    pub fn new(folder: &'a Path, code: &'a mut dyn Modules) -> Self {
        Self {
            folder,
            code,
            packed: HashMap::new(),
            by_component: BTreeMap::new(),
            java: Default::default(),
        }
    }

    /// The archives, by component id.
    pub fn into_archives(self) -> BTreeMap<String, Archive> {
        self.by_component
    }
}

impl Modules for Packer<'_> {
    fn resolve(&mut self, component: &str, role: Role, code: &str) -> Result<Module, ResolveError> {
        self.code.resolve(component, role, code)
    }

    fn pack(&mut self, component: &str, written: &str) -> Result<String, ResolveError> {
        let packed = self.packed.entry(written.into());
        let archive = packed.or_insert_with(|| pack(self.folder.join(written))).clone()?;
        self.by_component.insert(component.into(), archive.clone());
        Ok(archive.hash)
    }

    fn pack_java(&mut self, component: &gale_spec::JavaComponent) -> Result<String, ResolveError> {
        let unknown =
            || Err(ResolveError::new("its jars have not been packed", "use a topology file"));
        let archive = self.java.0.get(&component.id).cloned().unwrap_or_else(unknown)?;
        self.by_component.insert(component.id.clone(), archive.clone());
        Ok(archive.hash)
    }
}

pub fn pack(folder: PathBuf) -> Result<Archive, ResolveError> {
    if !folder.is_dir() {
        let message = format!("there is no folder `{}`", folder.display());
        return Err(ResolveError::new(message, "`resources` is relative to the topology file"));
    }
    let (bytes, inputs) =
        gale_multilang::pack_resources(&folder, MAX_MODULE_BYTES).map_err(|cause| {
            let message = format!("cannot ship `{}`: {cause}", folder.display());
            ResolveError::new(message, "keep only the command's own files there")
        })?;
    Ok(Archive { hash: gale_storage::hash(&bytes), bytes: bytes.into(), inputs })
}
