//! The expression of a custom grouping, which gives the tasks that get a tuple.

use gale_operator::Problem;
use gale_tuple::{Field, Reader, Token, Type, Value, write};

use crate::eval::Node;
use crate::value::ExprType;
use crate::{Activation, Environment, expression, failed};

/// An expression over a tuple's fields and `tasks`, whose value is a task's index or a list of them.
#[derive(Debug)]
pub struct TaskChooser {
    node: Node,
    text: String,
}

impl TaskChooser {
    pub fn compile(text: &str, fields: &[Field]) -> Result<Self, Problem> {
        let fields = [fields, &[Field::new("tasks", Type::Int)]].concat();
        let env = Environment { fields: &fields, variables: &[] };
        let (node, found, text): (_, ExprType, _) = expression(&Value::from(text), &[], env)?;
        if !found.may_be(Type::Int) && !found.may_be(Type::List) {
            let message =
                format!("`task` must be an int or a list, not of the type {}", found.name());
            return Err(Problem::at(&[], message, "give the index of a task, as in `n % tasks`"));
        }
        Ok(Self { node, text })
    }

    /// Puts the indexes of the row's tasks in `chosen`, each once.
    pub fn choose(&self, row: &[u8], tasks: usize, chosen: &mut Vec<usize>) -> Result<(), String> {
        self.evaluate(row, tasks, chosen).map_err(|error| failed(&self.text, &error))
    }

    fn evaluate(&self, row: &[u8], tasks: usize, chosen: &mut Vec<usize>) -> Result<(), String> {
        let (mut fields, mut extended, mut value) = (Reader::new(row), Vec::new(), Vec::new());
        write::list(&mut extended, fields.list().map_err(|error| error.to_string())? + 1);
        extended.extend_from_slice(fields.rest());
        write::int(&mut extended, tasks as i64);
        self.node.value(&mut Activation::of(&extended))?.write(&mut value, 0)?;

        let mut reader = Reader::new(&value);
        let is_list = matches!(Reader::new(&value).token(), Ok(Token::List(_)));
        for _ in 0..if is_list { reader.list().unwrap_or(0) } else { 1 } {
            match reader.token().map_err(|error| error.to_string())? {
                Token::Int(index) if (0..tasks as i64).contains(&index) => {
                    chosen.push(index as usize)
                }
                Token::Int(index) => {
                    return Err(format!(
                        "there is no task {index}; the tasks are 0 to {}",
                        tasks - 1
                    ));
                }
                other => {
                    let found = other.type_of().map_or("null", Type::name);
                    return Err(format!("expected the index of a task, found {found}"));
                }
            }
        }
        chosen.sort_unstable();
        chosen.dedup();
        Ok(())
    }
}
