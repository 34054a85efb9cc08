//! Runs a bolt that keeps no state.

use gale_operator::testing::{Component, feed};
use gale_operator::{Fault, Role};
use gale_tuple::abi::{Action, Offspring};
use gale_tuple::{Field, Row, Value};

use crate::rig::catalogue;

#[derive(Debug, Default)]
pub struct Outcome {
    pub rows: Vec<Vec<Value>>,
    pub rejected: Vec<String>,
}

/// An error is a mistake in the bolt's options.
pub async fn run(
    kind: &str,
    options: &[(&str, Value)],
    fields: &[Field],
    tuples: &[Vec<Value>],
) -> Result<Outcome, String> {
    let component = Component { input: fields.into(), ..Component::with(options.iter().cloned()) };
    let mut bolt = match component.bolt(&**catalogue().built_in(Role::Bolt, kind).unwrap()).await {
        Err(Fault::Fatal(mistake)) => return Err(mistake),
        other => other.unwrap(),
    };
    let (mut outcome, mut rest) = (Outcome::default(), tuples);
    while !rest.is_empty() {
        let out = feed(&mut *bolt, rest).await.unwrap();
        let mut rows = out.rows_from(0, out.ends.len()).map(|row| Row(row).values().unwrap());
        for action in &out.actions {
            match action {
                Action::Emit(emit) => outcome.rows.extend(rows.by_ref().take(emit.count as usize)),
                Action::Reject(_, error) => outcome.rejected.push(error.to_string()),
                Action::Offspring(offspring) => {
                    for (tuple, &count) in rest.iter().zip(&offspring.counts) {
                        match count {
                            Offspring::ITSELF => outcome.rows.push(tuple.clone()),
                            _ => outcome.rows.extend(rows.by_ref().take(count.into())),
                        }
                    }
                }
                other => panic!("{other:?}"),
            }
        }
        rest = &rest[out.taken.unwrap_or(rest.len())..];
    }
    Ok(outcome)
}
