//! `gale convert`: prints a Storm Flux file as a Gale topology.

use gale_spec::AnyModule;
use gale_spec::flux;
use serde_json::json;

use crate::exit::Usage;
use crate::load::{self, FileArgs};
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    file: FileArgs,
}

pub fn execute(args: &Args) -> anyhow::Result<()> {
    if !args.file.jar.is_empty() {
        let help = "`gale jar APP.jar org.apache.storm.flux.Flux FILE --save DIR` writes both";
        return Err(
            Usage(format!("with Java classes, a topology needs a second file; {help}")).into()
        );
    }
    let source = args.file.read()?;
    if !flux::is_flux(&source.text) {
        let why = "its `spouts` and `bolts` would be lists, with a `className` for each";
        return Err(Usage(format!("{} is not a Flux file: {why}", source.name)).into());
    }
    let topology =
        load::translate_if_flux(source, &gale_catalogue::built_ins(), &mut AnyModule)?.text;
    match args.file.json {
        true => report::print_json(&json!({ "topology": topology })),
        false => report::print(&topology),
    }
}
