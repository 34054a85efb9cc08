//! Builds a Go package or a `.go` file, with the standard compiler.

mod component;
mod module;
mod packages;
mod sdk;
mod toolchain;
mod workspace;

use std::fs;
use std::path::Path;

use self::module::Module;
use self::packages::Packages;
use self::toolchain::Toolchain;
use super::language::{BuildError, BuildJob, BuildOutput, Language};
use crate::console;

pub static GO: Language = Language { name: "go", sdk: sdk::SDK, build };

const USE_SHELL: &str = "use a pure Go package instead, or run this component natively, with \
                         `shell:` in place of `code:`";

/// Parts of Go's error messages that mean the code needs an operating system.
const SIGNS_OF_A_SYSTEM: [&str; 5] = [
    "undefined: syscall.",
    "undefined: unix.",
    "syscall.SysProcAttr",
    "build constraints exclude all Go files",
    "missing function body",
];

fn build(job: &BuildJob<'_>) -> anyhow::Result<BuildOutput> {
    let go = Toolchain::find(job.folder)?;
    let module = Module::prepare(go, job)?;
    let packages = Packages::list(&module)?;
    packages.check(&module)?;

    let (core, component) = (job.folder.join("core.wasm"), job.folder.join("component.wasm"));
    let mut command = module.command("build");
    command.args(["-buildmode=c-shared", "-o"]).arg(&core).arg(&module.target);
    let compiled = toolchain::run(&mut command, "compiling")?;
    let with_cgo = Packages::with_cgo(&module)?;
    if !compiled.is_success {
        console::say(&located(&compiled.stderr, &module.folder));
        return Err(diagnose(&compiled.stderr, &packages, &with_cgo).into());
    }
    if !packages.has_sdk() {
        let help = "import \"gale\", and call `gale.RegisterBolt` from `init`";
        return Err(BuildError::new("it has no bolt or spout", help).into());
    }
    // This is only a warning, because some cgo packages have a fallback in Go. Others have a stub
    // that fails when it is called.
    for package in with_cgo {
        console::say(&format!(
            "warning: `{package}` was built without its cgo parts; if it needs them, {USE_SHELL}"
        ));
    }
    fs::write(&component, component::wrap(&fs::read(&core)?)?)?;

    let (sources, mut manifests) = packages.local_files();
    manifests.extend(module.manifests);
    Ok(BuildOutput::new(component, sources, manifests))
}

/// Explains a failed build, telling code that can never run in the sandbox from an ordinary
/// mistake.
fn diagnose(messages: &str, packages: &Packages, with_cgo: &[String]) -> BuildError {
    let mut failed = messages.lines().filter_map(|line| line.strip_prefix("# "));
    let is_blamed = |package: &&String| {
        messages.contains(package.as_str())
            || messages.contains(&format!("undefined: {}.", packages.name_of(package)))
            || packages.is_root(package)
    };
    let cause = if let Some(package) = with_cgo.iter().find(is_blamed) {
        format!("`{package}` needs cgo, which the sandbox lacks")
    } else if let Some(package) = failed.find(|package| packages.is_fetched(package)) {
        format!("`{package}` does not build for the sandbox (GOOS=wasip1)")
    } else if SIGNS_OF_A_SYSTEM.iter().any(|sign| messages.contains(sign)) {
        "it needs parts of an operating system that the sandbox (GOOS=wasip1) lacks".into()
    } else {
        return BuildError::new("Go failed", "its messages are above");
    };
    BuildError::new(cause, USE_SHELL)
}

/// Rewrites the paths in Go's messages, which are relative to `folder`, for the user's current
/// folder.
fn located(messages: &str, folder: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let locate = |line: &str| match line.split_once(".go:") {
        Some((file, rest)) if !line.starts_with(char::is_whitespace) => {
            let Ok(file) = folder.join(format!("{file}.go")).canonicalize() else {
                return line.to_owned();
            };
            format!("{}:{rest}", file.strip_prefix(&here).unwrap_or(&file).display())
        }
        _ => line.to_owned(),
    };
    let lines = messages.lines().filter(|line| !line.starts_with("# "));
    lines.map(locate).collect::<Vec<_>>().join("\n")
}
