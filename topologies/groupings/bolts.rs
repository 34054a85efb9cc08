use gale_sdk::{Bolt, Context, Output, Result, Tuple};

gale_sdk::export!(ByLength, Witness);

/// Sends each line to the task that its length picks.
#[derive(Default)]
struct ByLength {
    tasks: u32,
}

impl Bolt for ByLength {
    fn open(&mut self, context: &Context) -> Result {
        self.tasks = context.direct_tasks().unwrap_or(1);
        Ok(())
    }

    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        let length = tuple.get::<&str>("line")?.chars().count() as u32;
        out.direct(length % self.tasks).emit(tuple)
    }
}

/// Says which task of which component got each line.
#[derive(Default)]
struct Witness {
    component: String,
    task: u32,
}

impl Bolt for Witness {
    fn open(&mut self, context: &Context) -> Result {
        (self.component, self.task) = (context.component().to_owned(), context.task());
        Ok(())
    }

    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        out.emit((&self.component, self.task, tuple.get::<&str>("line")?))
    }
}
