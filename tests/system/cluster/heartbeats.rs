//! A worker in this process, whose one thread a built-in blocks, under a real Nimbus.

use std::sync::{Arc, Barrier};

use gale_operator::{
    Declaration, Description, Fault, Gate, Kind, OpenContext, Operator, Role, async_trait,
};
use gale_proto::{Access, Locator, Offer, Verdict, WorkerSlot};
use gale_supervisor::{Supervisor, Workers};
use gale_testbed::{Layout, loopback};
use gale_worker::Worker;
use tokio::runtime::{Builder, Handle};

use super::{is_waiting_for, start, write};

/// Opens as its kind does, once the barrier lets it.
struct Blocked(Arc<dyn Kind>, Arc<Barrier>);

#[async_trait]
impl Kind for Blocked {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        self.0.describe(declared)
    }

    async fn open(&self, opening: &OpenContext) -> Result<Operator, Fault> {
        self.1.wait();
        self.0.open(opening).await
    }
}

/// Starts only the first worker that it is asked for, so a lost one is never replaced.
struct OneWorker(Option<Worker>, Handle);

impl Workers for OneWorker {
    fn reconcile(&mut self, wanted: Option<&[WorkerSlot]>) {
        if let Some([worker_slot]) = wanted
            && let Some(worker) = self.0.take()
        {
            self.1.spawn(Worker { worker_slot: worker_slot.clone(), ..worker }.run());
        }
    }

    async fn changed(&mut self) {
        std::future::pending().await
    }
}

#[test]
fn a_step_that_blocks_every_thread_for_longer_than_a_lease_does_not_lose_the_worker() {
    let cluster = start(Layout { supervisors: 0, ..Layout::SMALL });
    let (mut catalogue, barrier) = (gale_catalogue::built_ins(), Arc::new(Barrier::new(2)));
    let console = catalogue.built_in(Role::Bolt, "console").unwrap().clone();
    catalogue.add(Role::Bolt, "console", Blocked(console, barrier.clone()));

    // Leaked, since dropping a runtime whose thread is blocked would hang a test that fails.
    let [tasks, control] = [(); 2].map(|()| {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
        Box::leak(Box::new(runtime.unwrap())).handle().clone()
    });
    let nimbus = Locator::new(vec![cluster.nimbus[0].address.to_string()], Access::default());
    let worker = Worker {
        state_folder: Default::default(),
        worker_slot: WorkerSlot::default(),
        nimbus: nimbus.separate(),
        catalogue,
        gate: Gate::default(),
        listen: loopback().into(),
        advertise: None,
        tls: None,
        control: control.clone(),
    };
    let supervisor = Supervisor {
        offer: Offer { supervisor: "own".into(), slots: 1, ..Offer::default() },
        nimbus,
        check_need: Arc::new(|_| Verdict::default()),
        is_connected: Arc::default(),
    };
    let supervising = control.spawn(async move {
        supervisor.run(&mut OneWorker(Some(worker), tasks), std::future::pending()).await
    });

    let slow = "{ name: slow, spouts: { n: { use: rate, with: { count: 1 } } }, bolts: { show: { use: console, inputs: [n] } } }";
    write(&cluster, "topology.yaml", slow);
    cluster.gale(&["submit", "--detach"]).ok();
    cluster.await_status("slow", "to outlast a lease", |status| {
        (7..60)
            .any(|seconds| is_waiting_for(status, &format!("busy with one step for {seconds} s")))
    });
    barrier.wait();
    let status = cluster.gale(&["wait", "slow", "--json"]).ok().json();
    assert_eq!((&status["state"], &status["epoch"]), (&"finished".into(), &1.into()));
    supervising.abort();
}
