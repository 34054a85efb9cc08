//! The `select` bolt.

use gale_expr::{Activation, Condition, Environment, Projection};
use gale_operator::{
    Bolt, Fault, Inputs, Op, OpenContext, Options, Output, Problem, StreamKind, Takes, async_trait,
};
use gale_tuple::Field;
use gale_tuple::abi::Offspring;

use crate::builtin::{BoltContext, BuiltinBolt};
use crate::inputs::{all_have_deletes, kind_through};

pub struct Select {
    condition: Option<Condition>,
    projection: Projection,
    has_deletes: bool,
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
        let has_deletes = all_have_deletes(options, context.kinds);
        Some(Self {
            condition,
            has_deletes,
            projection: Projection::read(options, env, &[], context.emits)?,
        })
    }

    fn takes(_: &gale_tuple::Value) -> Vec<Takes> {
        vec![Takes::Changes]
    }

    fn kind(&self, inputs: &[StreamKind]) -> StreamKind {
        kind_through(inputs, |field| self.projection.place_of(field))
    }

    fn emits(&self) -> &[Field] {
        &self.projection.fields
    }

    fn open(self, _: &OpenContext) -> Result<Box<dyn Bolt>, Fault> {
        Ok(Box::new(self))
    }
}

impl Select {
    #[inline(always)]
    fn select(&self, row: &[u8], op: Option<Op>, out: &mut Output) -> Result<u8, String> {
        let (mut activation, start) = (Activation::of(row), out.rows.len());
        if let Some(condition) = &self.condition
            && !condition.holds(&mut activation)?
        {
            return Ok(0);
        }
        if self.projection.is_identity {
            return Ok(Offspring::ITSELF);
        }
        self.projection.write(&mut activation, &mut out.rows)?;
        op.into_iter().for_each(|op| op.append_to(&mut out.rows, start));
        out.ends.push(out.rows.len() as u32);
        Ok(1)
    }
}

#[async_trait]
impl Bolt for Select {
    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
        let mut plain = Vec::new();
        match self.has_deletes {
            false => out.for_each(inputs, |row, out| self.select(row.0, None, out)),
            true => out.for_each(inputs, |row, out| {
                let op = Op::split(row, &mut plain)?;
                self.select(&plain, Some(op), out)
            }),
        }
        Ok(())
    }
}
