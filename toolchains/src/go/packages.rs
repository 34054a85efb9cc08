//! The packages that a Go source imports, from `go list`.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use walkdir::WalkDir;

use super::module::{Module, SDK_PATH};
use super::toolchain;
use crate::fingerprint;
use crate::language::BuildError;

const FIELDS: &str = "-json=ImportPath,Name,Dir,Standard,DepOnly,Module,Imports,GoFiles,CgoFiles,\
                      IgnoredGoFiles,SFiles,HFiles,EmbedPatterns,EmbedFiles";

/// A source's own package and all that it imports, without the standard library.
pub struct Packages(Vec<Package>);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Package {
    import_path: String,
    name: String,
    dir: PathBuf,
    standard: bool,
    dep_only: bool,
    module: Option<ModuleInfo>,
    imports: Vec<String>,
    go_files: Vec<PathBuf>,
    cgo_files: Vec<PathBuf>,
    ignored_go_files: Vec<PathBuf>,
    s_files: Vec<PathBuf>,
    h_files: Vec<PathBuf>,
    embed_patterns: Vec<String>,
    embed_files: Vec<PathBuf>,
}

/// The module that a package is from.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct ModuleInfo {
    path: String,
    /// `None` for the main module, and for a local folder that replaces a module.
    version: Option<String>,
    replace: Option<Box<ModuleInfo>>,
    dir: PathBuf,
}

impl Packages {
    /// Lists the packages, and downloads any that are missing. Errors in them are left for the
    /// build to report.
    pub fn list(module: &Module) -> anyhow::Result<Self> {
        Self::list_with(module, "0")
    }

    /// The packages that have parts in C, which the build leaves out.
    pub fn with_cgo(module: &Module) -> anyhow::Result<Vec<String>> {
        let packages = Self::list_with(module, "1")?.0.into_iter();
        Ok(packages.filter(|it| !it.cgo_files.is_empty()).map(|it| it.import_path).collect())
    }

    fn list_with(module: &Module, cgo: &str) -> anyhow::Result<Self> {
        let mut list = module.command("list");
        list.args(["-e", "-deps", FIELDS]).arg(&module.target).env("CGO_ENABLED", cgo);
        let listed = toolchain::run(&mut list, "fetching dependencies")?;
        let listed = listed.or_fail("Go cannot settle its dependencies")?.stdout;
        let packages = serde_json::Deserializer::from_str(&listed).into_iter();
        let mut packages: Vec<Package> = packages.collect::<Result<_, _>>()?;
        packages.retain(|package| !package.standard);
        Ok(Self(packages))
    }

    /// Refuses a package that is not `main`, and an import that the go.mod does not require.
    pub fn check(&self, module: &Module) -> Result<(), BuildError> {
        let root = self.0.iter().find(|it| !it.dep_only && !it.name.is_empty());
        if let Some(root) = root.filter(|root| root.name != "main") {
            return Err(BuildError::new(
                format!("it is `package {}`", root.name),
                "make it `package main`, with an empty `func main() {}`",
            ));
        }
        // For a module that is not required, Go would take the latest release, which may differ
        // tomorrow.
        let own = self.0.iter().filter(|it| it.is_of_main_module());
        let mut imported = own.flat_map(|it| &it.imports).filter_map(|path| self.find(path));
        let is_required = |it: &ModuleInfo| module.required.contains(&it.path);
        let stray = imported
            .find(|it| !it.is_of_main_module() && !it.module.as_ref().is_some_and(is_required));
        let Some(Package { import_path: path, .. }) = stray else { return Ok(()) };
        Err(match &module.own_manifest {
            Some(manifest) => BuildError::new(
                format!("{} requires no module that has `{path}`", manifest.display()),
                format!("run `go get {path}`"),
            ),
            None => BuildError::new(
                format!("it imports `{path}`, but has no go.mod"),
                format!("run `go mod init bolts && go get {path}` in its folder"),
            ),
        })
    }

    pub fn has_sdk(&self) -> bool {
        self.find(SDK_PATH).is_some()
    }

    pub fn is_root(&self, path: &str) -> bool {
        self.find(path).is_some_and(|package| !package.dep_only)
    }

    pub fn is_fetched(&self, path: &str) -> bool {
        self.find(path).is_some_and(Package::is_fetched)
    }

    pub fn name_of<'a>(&'a self, path: &'a str) -> &'a str {
        self.find(path).map_or(path, |package| &package.name)
    }

    /// Returns the user's source files, and the paths to watch in order to notice new ones.
    pub fn local_files(&self) -> (Vec<PathBuf>, Vec<PathBuf>) {
        let (mut sources, mut manifests) = (Vec::new(), Vec::new());
        for package in self.0.iter().filter(|it| !it.is_fetched() && !it.is_of_sdk()) {
            let Package { dir, go_files, ignored_go_files, s_files, h_files, embed_files, .. } =
                package;
            // An ignored file is included, since an edit to its build constraint can bring it in.
            let files = [go_files, ignored_go_files, s_files, h_files, embed_files];
            let files = files.into_iter().flatten().filter(|it| !is_test(it));
            sources.extend(files.map(|file| dir.join(file)));
            if package.import_path != "command-line-arguments" {
                manifests.push(dir.clone());
            }
            // The fingerprint needs an embedded folder's listing, and `--watch` needs the folder
            // itself.
            manifests.extend(
                package.embedded_folders().flat_map(|it| [fingerprint::listing_of(&it), it]),
            );
            manifests.extend(package.module.iter().map(|origin| origin.dir.join("go.mod")));
        }
        (sources, manifests)
    }

    fn find(&self, path: &str) -> Option<&Package> {
        self.0.iter().find(|package| package.import_path == path)
    }
}

impl Package {
    /// A lone file has no module, and nor has a package that was not found.
    fn is_of_main_module(&self) -> bool {
        self.module.as_ref().is_none_or(|origin| origin.version.is_none())
    }

    fn is_fetched(&self) -> bool {
        self.module.as_ref().is_some_and(|it| it.replace.as_deref().unwrap_or(it).version.is_some())
    }

    fn is_of_sdk(&self) -> bool {
        self.module.as_ref().is_some_and(|origin| origin.path == SDK_PATH)
    }

    /// The folders in which a new file could match one of the package's `//go:embed` patterns.
    fn embedded_folders(&self) -> impl Iterator<Item = PathBuf> {
        let patterns = self.embed_patterns.iter().map(|it| it.trim_start_matches("all:"));
        patterns.filter(|pattern| !self.dir.join(pattern).is_file()).flat_map(|pattern| {
            let is_fixed = |part: &&str| !part.contains(['*', '?', '[']);
            let top: PathBuf = pattern.split('/').take_while(is_fixed).collect();
            // A folder that has no match yet counts too, however deep the pattern may reach.
            let wild = pattern.split('/').count() - top.components().count();
            let within = WalkDir::new(self.dir.join(&top))
                .max_depth(wild.checked_sub(1).unwrap_or(usize::MAX));
            let within = within.into_iter().flatten().filter(|it| it.file_type().is_dir());
            let above = self.embed_files.iter().flat_map(|file| file.ancestors().skip(1));
            let above = above.filter(move |it| it.starts_with(&top)).map(|it| self.dir.join(it));
            above.chain(within.map(walkdir::DirEntry::into_path))
        })
    }
}

fn is_test(file: &Path) -> bool {
    file.to_string_lossy().ends_with("_test.go")
}
