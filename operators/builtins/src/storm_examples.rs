//! Stand-ins for the Java classes that Storm's own Flux examples use.

use std::collections::HashMap;

use gale_operator::RateLimiter;
use gale_operator::{
    Bolt, Declaration, Description, Fault, Inputs, Kind, Next, OpenContext, Operator, Options,
    Output, Problem, Spout, async_trait,
};
use gale_tuple::abi::{Action, Anchors};
use gale_tuple::{Field, Type};

const WORDS: [&str; 5] = ["nathan", "mike", "jackson", "golda", "bertels"];
const WORDS_PER_SECOND: f64 = 10.0;

fn describe(kind: &'static str, declared: &Declaration<'_>, emits: Vec<Field>) -> Description {
    let mut problems = Options::new(kind, declared.options).finish();
    if declared.emits.is_some() {
        let message = format!("the fields of `{kind}` are fixed");
        problems.push(Problem::at(&["emits"], message, "remove `emits`").in_key());
    }
    Description { emits: Some(emits), problems, ..Description::default() }
}

/// Storm's `TestWordSpout`.
pub struct TestWordsKind;

#[async_trait]
impl Kind for TestWordsKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        describe("test-words", declared, vec![Field::new("word", Type::String)])
    }

    async fn open(&self, _: &OpenContext) -> Result<Operator, Fault> {
        Ok(Operator::Spout(Box::new(TestWords(RateLimiter::new(Some(WORDS_PER_SECOND))))))
    }
}

struct TestWords(RateLimiter);

#[async_trait]
impl Spout for TestWords {
    fn unpause(&mut self) {
        self.0.restart();
    }

    async fn next(&mut self, max: usize, out: &mut Output) -> Result<Next, Fault> {
        let due = self.0.due_count(max);
        (0..due).for_each(|_| out.emit(0, Anchors::None, (WORDS[fastrand::usize(..WORDS.len())],)));
        self.0.count_sent(due);
        Ok(if due < max { Next::Idle } else { Next::More })
    }

    async fn ready(&mut self) {
        self.0.wait().await;
    }
}

/// Storm's `TestWordCounter`.
pub struct TestWordCounterKind;

#[async_trait]
impl Kind for TestWordCounterKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        let emits = vec![Field::new("word", Type::String), Field::new("count", Type::Int)];
        describe("test-word-counter", declared, emits)
    }

    async fn open(&self, _: &OpenContext) -> Result<Operator, Fault> {
        Ok(Operator::Bolt(Box::new(TestWordCounter(HashMap::new()))))
    }
}

struct TestWordCounter(HashMap<String, i64>);

#[async_trait]
impl Bolt for TestWordCounter {
    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
        for (id, _, row) in inputs.iter() {
            match row.get::<&str>(0) {
                Ok(word) => {
                    let count = self.0.entry(word.into()).or_default();
                    *count += 1;
                    out.emit(0, Anchors::One(id), (word, *count));
                }
                Err(error) => {
                    let error = format!("its first field is not a word: {error}");
                    out.actions.push(Action::Reject(id, error.into()));
                }
            }
        }
        Ok(())
    }
}
