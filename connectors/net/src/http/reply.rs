//! The `reply` bolt, which answers the callers of a `request` spout from any worker.

use gale_operator::{
    BestGuarantee, Bolt, Declaration, Description, Fault, Inputs, Kind, OpenContext, Operator,
    Options, Output, Problem, ReturnAddress, async_trait,
};
use gale_tuple::abi::{Action, Input};
use gale_tuple::{DecodeError, Field, Row, write};

use super::request::FIELD;

pub struct ReplyKind;

#[async_trait]
impl Kind for ReplyKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        let mut options = Options::new("reply", declared.options);
        for (at, input) in declared.inputs.iter().enumerate() {
            if input.fields.iter().all(|it| it.name != FIELD) {
                let message = format!(
                    "`{}` emits no field `{FIELD}`, so there is no caller to answer",
                    input.source
                );
                let help = format!("pass `{FIELD}` on from the `request` spout, through each bolt");
                options.add(Problem::at(&["inputs", &at.to_string()], message, help));
            }
        }
        Description {
            depends_on_inputs: true,
            best_guarantee: Some(BestGuarantee::AtMostOnce(
                "a caller gets the first reply that comes in time",
            )),
            problems: options.finish(),
            ..Description::default()
        }
    }

    async fn open(&self, opening: &OpenContext) -> Result<Operator, Fault> {
        Ok(Operator::Bolt(Box::new(ReplyBolt(opening.setup.inputs.clone()))))
    }
}

struct ReplyBolt(Vec<Input>);

#[async_trait]
impl Bolt for ReplyBolt {
    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
        for (id, input, row) in inputs.iter() {
            match answer(row, &self.0[input].fields) {
                Ok(reply) => out.replies.push(reply),
                Err(error) => out.actions.push(Action::Reject(id, error.into())),
            }
        }
        Ok(())
    }
}

/// The row's return address, and a map of its other fields.
fn answer(row: Row<'_>, fields: &[Field]) -> Result<(ReturnAddress, Vec<u8>), String> {
    let (mut address, mut answer) = ("", Vec::with_capacity(2 * row.0.len()));
    let in_words = |error: DecodeError| format!("field `{FIELD}`: {error}");
    let mut values = row.seek(0).map_err(in_words)?;
    write::map(&mut answer, fields.len() - 1);
    for field in fields {
        if field.name == FIELD {
            address = values.read().map_err(in_words)?;
        } else {
            write::str(&mut answer, &field.name);
            answer.extend_from_slice(values.skip().map_err(in_words)?);
        }
    }
    Ok((address.parse()?, answer))
}
