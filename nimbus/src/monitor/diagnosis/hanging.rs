//! Finds a task whose calls do not return. Such a task looks as busy as an overloaded task.

use gale_operator::units::format_micros;
use gale_proto::diagnosis::Cause;
use gale_proto::{Component, Diagnosis};

use crate::lifecycle::Lifecycle;
use crate::monitor::rates::{TaskRates, TopologyRates};

pub fn find(lifecycle: &Lifecycle, rates: &TopologyRates) -> Option<Diagnosis> {
    let topology = lifecycle.topology();
    let all = topology.components.iter().zip(&rates.components);
    let (component, task) = all
        .flat_map(|(component, measured)| measured.tasks.iter().map(move |task| (component, task)))
        .find(|(_, task)| task.is_hanging)?;
    let (id, name) = (&component.id, &topology.name);
    let trace = (!component.is_spout).then(|| format!("gale trace {name} --failed"));
    Some(Diagnosis {
        cause: Cause::Hanging.into(),
        component: Some(id.clone()),
        task: Some(task.index),
        worker: Some(lifecycle.planned()[task.worker].name()),
        text: format!(
            "`{id}` hangs: {} More tasks would not help. {}",
            what(component, task),
            help(component)
        ),
        commands: trace.into_iter().chain([format!("gale logs {name}")]).collect(),
        ..Diagnosis::default()
    })
}

fn what(component: &Component, task: &TaskRates) -> String {
    let (index, calls) = (task.index, task.totals.calls.unwrap_or_default());
    match component.call_limit_micros().filter(|limit| calls.last_crashed >= *limit) {
        Some(limit) => format!(
            "calls of task {index} run until `limits.tuple` ends them after {}.",
            format_micros(limit as f64)
        ),
        None => format!("task {index} has been in one call for {} s.", calls.present / 1_000_000),
    }
}

fn help(component: &Component) -> &'static str {
    match component.is_users_own() {
        true => "Look for an endless loop, or a call to something that does not answer.",
        false => "Look at the server or the disk that it uses.",
    }
}
