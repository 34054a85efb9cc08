use std::collections::BTreeMap;

use gale_proto::Activity;

/// So that one component's flood hides no other's errors.
const PER_COMPONENT: usize = 10;
const MAX_COMPONENTS: usize = 1000;

/// Times are in microseconds since the Unix epoch.
#[derive(Clone, Debug)]
pub struct TaskError {
    pub component: String,
    pub task: u32,
    pub text: String,
    pub first: u64,
    pub last: u64,
}

/// The latest distinct errors, as far as workers' reports have shown them.
#[derive(Debug, Default)]
pub struct Errors(BTreeMap<String, Vec<TaskError>>);

impl Errors {
    pub fn note(&mut self, component: &str, activity: &Activity) {
        let Activity { last_error: Some(text), error_time: time, error_task: task, .. } = activity
        else {
            return;
        };
        if self.0.len() >= MAX_COMPONENTS && !self.0.contains_key(component) {
            return;
        }
        let (all, time, task) = (self.0.entry(component.into()).or_default(), *time, *task);
        match all.iter_mut().find(|error| error.text == *text) {
            Some(known) if known.last >= time => return,
            Some(known) => (known.last, known.task) = (time, task),
            None => all.push(TaskError {
                component: component.into(),
                task,
                text: text.clone(),
                first: time,
                last: time,
            }),
        }
        all.sort_by_key(|error| std::cmp::Reverse(error.last));
        all.truncate(PER_COMPONENT);
    }

    pub fn newest_first(&self) -> Vec<TaskError> {
        let mut all = Vec::from_iter(self.0.values().flatten().cloned());
        all.sort_by_key(|error| std::cmp::Reverse(error.last));
        all
    }
}
