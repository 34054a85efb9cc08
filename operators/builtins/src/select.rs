//! The `select` bolt.

use gale_expr::{Activation, Condition, Environment, Projection};
use gale_operator::{Bolt, Fault, Inputs, OpenContext, Options, Output, Problem, async_trait};
use gale_tuple::Field;
use gale_tuple::abi::Offspring;

use crate::builtin::{BoltContext, BuiltinBolt};

pub struct Select {
    condition: Option<Condition>,
    projection: Projection,
}

impl BuiltinBolt for Select {
    const NAME: &'static str = "select";

    fn read(options: &mut Options<'_>, context: &BoltContext<'_>) -> Option<Self> {
        if !["where", "fields", "add"].iter().any(|name| options.has(name)) {
            let message = "`select` needs the option `where`, `fields` or `add`";
            options.add(Problem::at(&["with"], message, "add `where: price > 10` under `with`"));
        }
        let env = Environment { fields: &context.fields(options), variables: &[] };
        let condition = Condition::read(options, env);
        Some(Self { condition, projection: Projection::read(options, env, &[], context.emits)? })
    }

    fn emits(&self) -> &[Field] {
        &self.projection.fields
    }

    fn open(self, _: &OpenContext) -> Result<Box<dyn Bolt>, Fault> {
        Ok(Box::new(self))
    }
}

#[async_trait]
impl Bolt for Select {
    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
        out.for_each(inputs, |row, out| {
            let mut activation = Activation::of(row.0);
            if let Some(condition) = &self.condition
                && !condition.holds(&mut activation)?
            {
                return Ok(0);
            }
            if self.projection.is_identity {
                return Ok(Offspring::ITSELF);
            }
            self.projection.write(&mut activation, &mut out.rows)?;
            out.ends.push(out.rows.len() as u32);
            Ok(1)
        });
        Ok(())
    }
}
