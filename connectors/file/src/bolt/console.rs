//! The `console` bolt: JSON Lines on standard output, or aligned columns on a terminal.

use std::io::{IsTerminal, stdout};

use gale_formats::{Columns, JsonLines, Writer};
use gale_operator::{
    Declaration, Description, Fault, Kind, OpenContext, Operator, Options, async_trait,
};

use super::text_sink::{Stdout, TextSink};

pub struct ConsoleKind;

#[async_trait]
impl Kind for ConsoleKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        let problems = Options::new("console", declared.options).finish();
        Description {
            problems,
            commits_once: Some(false),
            takes: vec![gale_operator::Takes::Changes],
            ..Description::default()
        }
    }

    async fn open(
        &self,
        OpenContext { setup, stages, .. }: &OpenContext,
    ) -> Result<Operator, Fault> {
        let writer: Box<dyn Writer> = match stdout().is_terminal() {
            true => Box::new(Columns::new(&setup.inputs)),
            false => Box::new(JsonLines::new(&setup.inputs)),
        };
        Ok(Operator::Bolt(Box::new(TextSink::new(writer, Stdout::default(), *stages))))
    }
}
