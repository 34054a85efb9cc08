//! `gale test`: runs the `tests` of a topology file, and reports the results.

use anyhow::bail;
use gale_formats::printable;
use serde_json::json;

use crate::exit::Usage;
use crate::load::FileArgs;
use crate::report::{self, counted};
use crate::{process, test_runner};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    file: FileArgs,
    /// Run only the tests whose names contain this text
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    only: String,
}

const EXAMPLE: &str = "  help: add some, such as

tests:
  a line is split:
    feed: { into: split, tuples: [{ line: to be }] }
    expect: { from: split, tuples: [{ word: to }, { word: be }] }";

pub fn execute(Args { file, only }: &Args) -> anyhow::Result<()> {
    let loaded = file.load()?;
    let (name, mut cases) =
        (&loaded.source.name, gale_spec::test_cases(&loaded.source, &loaded.topology)?);
    if cases.is_empty() {
        return Err(Usage(format!("{name} has no `tests`\n{EXAMPLE}")).into());
    }
    cases.retain(|case| case.name.contains(only));
    if cases.is_empty() {
        return Err(Usage(format!("no test in {name} has `{only}` in its name")).into());
    }

    let (mut results, mut failed) = (Vec::new(), 0);
    for case in &cases {
        let ran = process::runtime()?.block_on(test_runner::run(&loaded, case));
        let problems = ran.unwrap_or_else(|error| vec![format!("{error:#}")]);
        failed += usize::from(!problems.is_empty());
        if !file.json {
            let verdict = if problems.is_empty() { "ok    " } else { "FAILED" };
            let lines = problems.iter().flat_map(|problem| problem.lines());
            let lines: String =
                lines.map(|line| format!("        {}\n", printable(line))).collect();
            report::print(&format!("{verdict}  {}\n{lines}", printable(&case.name)))?;
        }
        results.push(
            json!({ "name": case.name, "passed": problems.is_empty(), "problems": problems }),
        );
    }
    process::close_jvms(&Ok(()))?;
    if file.json {
        report::print_json(&json!({ "passed": failed == 0, "tests": results }))?;
    }
    if failed > 0 {
        bail!("{failed} of {} failed", counted(cases.len() as u64, "test"));
    }
    Ok(())
}
