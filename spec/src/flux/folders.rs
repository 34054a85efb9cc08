//! Where a Storm project keeps the files that its jar would carry.

use std::path::{Path, PathBuf};

const BUILD_FILES: [&str; 5] =
    ["pom.xml", "project.clj", "build.gradle", "build.gradle.kts", "build.sbt"];

/// The folders that builds put in a jar as `resources/`, in the order in which they are tried.
const RESOURCES: [&str; 4] = [
    "multilang/resources",
    "src/main/multilang/resources",
    "src/main/resources/resources",
    "resources",
];

/// The folder in which Storm would run shell components, relative to the Flux file.
pub fn resources(file: &Path) -> Option<String> {
    let folder = folder_of(file);
    let roots = [PathBuf::new()].into_iter().chain(way_to_project(folder));
    let mut places = roots.flat_map(|root| RESOURCES.map(|place| root.join(place)));
    places.find(|place| folder.join(place).is_dir()).map(|place| place.display().to_string())
}

/// Flux looks for a file from the current folder, and for a resource on the class path.
pub fn included(file: &Path, name: &str, is_resource: bool) -> Option<PathBuf> {
    let folder = folder_of(file);
    if !is_resource {
        return [name.into(), folder.join(name)].into_iter().find(|path| path.is_file());
    }
    let project = way_to_project(folder).map(|way| folder.join(way));
    let class_path = project.iter().flat_map(|project| {
        ["src/main/resources", "src/test/resources", "resources"].map(|part| project.join(part))
    });
    let roots = class_path.chain([folder.into()]);
    roots.map(|root| root.join(name.trim_start_matches('/'))).find(|path| path.is_file())
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(Path::new(""))
}

/// The relative path, made of `..`, to the nearest folder with a build file.
fn way_to_project(folder: &Path) -> Option<PathBuf> {
    let real = Path::new(".").join(folder).canonicalize().ok()?;
    let is_project = |folder: &Path| BUILD_FILES.iter().any(|name| folder.join(name).is_file());
    Some(std::iter::repeat_n("..", real.ancestors().position(is_project)?).collect())
}
