//! Nimbus's decision for a large topology on many simulated supervisors.

use std::time::Instant;

use anyhow::ensure;
use gale_nimbus::Cluster;
use gale_operator::Catalogue;
use gale_proto::change_request::Action;
use gale_proto::{ChangeRequest, Offer, Submission, Submit, SupervisorReport};

use crate::{spread, verdict, with_range};

const SUPERVISORS: usize = 1000;

/// Ten components of 1,000 tasks. Half of them ask for a label that one supervisor in four has.
fn topology() -> String {
    let bolt = |index| {
        let placement = if index % 2 == 1 {
            format!("placement: {{ zone: z{} }}, ", index % 4)
        } else {
            String::new()
        };
        format!("  b{index}: {{ use: console, parallelism: 1000, {placement}inputs: [source] }}\n")
    };
    let bolts: String = (1..10).map(bolt).collect();
    format!(
        "name: large\nworkers: {SUPERVISORS}\nspouts:\n  source: {{ use: rate, parallelism: 1000 }}\nbolts:\n{bolts}"
    )
}

pub fn measure(rounds: u32) -> anyhow::Result<()> {
    let millis = spread((0..rounds).map(|_| plan()).collect::<anyhow::Result<Vec<_>>>()?);
    verdict(
        "10,000 tasks on 1,000 supervisors",
        with_range(millis, 0, " ms"),
        "under 1000 ms",
        millis[1] < 1e3,
    );
    Ok(())
}

/// From the submitted file to a record that is ready to store.
fn plan() -> anyhow::Result<f64> {
    let (mut cluster, mut catalogue) = (Cluster::default(), Catalogue::default());
    gale_builtins::register(&mut catalogue);
    gale_file::register(&mut catalogue);
    for index in 0..SUPERVISORS {
        let labels = [("zone".into(), format!("z{}", index % 4))].into();
        let offer =
            Some(Offer { supervisor: format!("s{index}"), slots: 4, labels, ..Offer::default() });
        cluster.handle_supervisor_report(
            1,
            SupervisorReport { offer, ..SupervisorReport::default() },
        )?;
    }
    let submission = Some(Submission { source: topology(), ..Submission::default() });
    let action = Some(Action::Submit(Submit { submission, ..Submit::default() }));

    let start = Instant::now();
    cluster.change(
        ChangeRequest { name: "large".into(), action, ..ChangeRequest::default() },
        &catalogue,
    )?;
    cluster.take_writes();
    let millis = start.elapsed().as_secs_f64() * 1e3;

    let tasks: Vec<usize> =
        cluster.topology("large")?.workers().map(|worker| worker.tasks.len()).collect();
    ensure!((tasks.len(), tasks.iter().sum()) == (SUPERVISORS, 10_000), "the plan is not whole");
    Ok(millis)
}
