//! The latest errors of a topology's components, in groups.

use std::collections::BTreeMap;

use gale_proto::{Activity, ErrorGroup, ErrorGroups};

const MAX_COMPONENTS: usize = 1000;

/// The errors of each component, kept apart so that a flood from one component hides no other's
/// errors.
#[derive(Debug, Default)]
pub struct Errors(BTreeMap<String, ErrorGroups>);

impl Errors {
    pub fn add(&mut self, group: ErrorGroup) {
        if self.0.len() < MAX_COMPONENTS || self.0.contains_key(&group.component) {
            self.0.entry(group.component.clone()).or_default().add(group);
        }
    }

    /// Adds a component's last error, which outlasts workers and leaders. The error is not counted,
    /// since its worker may yet report it.
    pub fn recall(&mut self, component: &str, activity: &Activity) {
        let Activity { last_error: Some(text), error_time: time, error_task, .. } = activity else {
            return;
        };
        self.add(ErrorGroup {
            component: component.into(),
            text: text.clone(),
            task: *error_task,
            first: *time,
            last: *time,
            ..ErrorGroup::default()
        });
    }

    pub fn newest_first(&self) -> Vec<ErrorGroup> {
        let mut all = Vec::from_iter(self.0.values().flat_map(ErrorGroups::iter).cloned());
        all.sort_by_key(|group| std::cmp::Reverse(group.last));
        all
    }
}
