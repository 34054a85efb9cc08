//! What every SDK must do. sdk/conformance has the guests.

pub mod batches;
pub mod bolts;
pub mod http;
pub mod spouts;
pub mod state;
pub mod values;

use gale_testbed::Ended;

use crate::scratch::{Scratch, checkout};

/// Makes a test of each check, for the guest at this path under sdk/conformance.
macro_rules! suite {
    ($guest:literal) => {
        mod conformance {
            crate::conformance::suite!($guest:
                values::every_value_at_its_edges_is_understood_and_comes_back_whole,
                bolts::named_and_direct_streams_reach_their_readers,
                bolts::an_error_drops_what_was_emitted_and_keeps_the_instance,
                bolts::a_wrong_emit_is_an_error_that_says_what_is_wrong,
                bolts::a_failure_downstream_replays_every_anchor,
                bolts::held_inputs_are_settled_later,
                bolts::ticks_run_with_no_input_and_survive_an_error,
                bolts::a_task_has_its_log_clock_variables_folders_and_own_random_numbers,
                bolts::an_error_in_open_stops_the_topology,
                bolts::a_bolt_reads_changes_and_emits_them,
                bolts::memory_is_flat_over_a_long_run,
                batches::a_batch_is_due_at_its_size_and_at_the_end,
                batches::a_batch_that_does_not_fill_is_due_after_its_wait,
                batches::only_the_guilty_inputs_of_a_batch_are_charged,
                batches::an_emit_descends_from_the_whole_batch_unless_it_names_anchors,
                spouts::a_spout_hears_of_its_ids_and_goes_on_from_its_position,
                state::it_does_as_a_model_does_through_failures_restarts_and_rescaling,
                state::decimals_keep_their_digits_in_keys_and_through_a_checkpoint,
                state::timers_fire_by_the_clock_or_at_the_end_and_state_expires,
                state::timers_in_event_time_fire_by_the_watermark_and_outlast_a_stop,
                state::shared_state_is_changed_by_one_input_and_read_by_every_task,
                state::using_it_wrongly_is_an_error_that_names_the_fix,
                state::it_may_be_large_and_asked_for_without_end,
                http::requests_reach_allowed_hosts_only,
                http::one_task_has_many_requests_under_way,
                http::tasks_wait_on_the_network_side_by_side,
            );
        }
    };
    ($guest:literal: $($area:ident::$check:ident,)*) => {$(
        #[test]
        fn $check() {
            crate::conformance::$area::$check(crate::conformance::Guest($guest));
        }
    )*};
}
pub(crate) use suite;

#[derive(Clone, Copy)]
pub struct Guest(pub &'static str);

/// `obey` does what the lines of a file say, and `picked` reads its direct stream.
const OBEY: &str = r#"
name: conformance
max_retries: 1
message_timeout: 10m
retry_backoff: { max: 20ms }
variables: { input: in.txt, greeting: hello, tick: ~, tasks: 1, grouping: shuffle }
spouts:
  lines: { use: file, with: { path: "${input}", format: lines }, emits: [line] }
bolts:
  obey: &obey
    code: "GUEST:Obey"
    with: { greeting: "${greeting}" }
    limits: { tuple: 10m }
    allow: { dirs: [open], env: [SHOWN], http: [localhost] }
    parallelism: ${tasks}
    tick: ${tick}
    inputs: [{ from: lines, grouping: "${grouping}" }]
    emits: [line]
    streams: { side: [line], picked: [line], typed: { n: int } }
  picked: { <<: *obey, parallelism: 3, tick: ~, inputs: [{ from: obey.picked, grouping: direct }] }
  save: { use: file, with: { path: out.jsonl, if_exists: append }, inputs: [obey, picked] }
  aside: { use: file, with: { path: side.jsonl, if_exists: append }, inputs: [obey.side] }
  letters: { use: file, with: { path: letters.jsonl, if_exists: append }, inputs: [dead-letters] }
"#;

impl Guest {
    /// In `topology`, `GUEST` stands for this guest and `PROBES` for the probes.
    fn scratch(self, topology: &str) -> Scratch {
        let path = |name| checkout().join("sdk/conformance").join(name).display().to_string();
        let scratch = Scratch::new();
        let topology = topology.replace("GUEST", &path(self.0));
        scratch.write("topology.yaml", topology.replace("PROBES", &path("probes.rs")));
        scratch.write("open/note.txt", "a note");
        scratch
    }

    fn run(self, topology: &str, lines: &[&str], args: &[&str]) -> (Scratch, Ended) {
        let scratch = self.scratch(topology);
        scratch.write("in.txt", lines.join("\n"));
        let ended = scratch.run(args).ok();
        (scratch, ended)
    }
}

fn said(scratch: &Scratch) -> Vec<String> {
    scratch.column("out.jsonl", "line")
}

/// The failing line, the reason and the error of each dead letter, sorted.
fn letters(scratch: &Scratch) -> Vec<[String; 3]> {
    let parts = |letter: serde_json::Value| {
        [&letter["record"]["line"], &letter["reason"], &letter["error"]]
            .map(|part| part.as_str().unwrap_or_default().to_owned())
    };
    let mut letters: Vec<_> = scratch.records("letters.jsonl").into_iter().map(parts).collect();
    letters.sort();
    letters
}

#[track_caller]
fn assert_letters(scratch: &Scratch, expected: &[[&str; 3]]) {
    let found = letters(scratch);
    let fits = |(found, expected): (&[String; 3], &[&str; 3])| {
        found[..2] == expected[..2] && found[2].contains(expected[2])
    };
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(fits), "{found:#?}");
}
