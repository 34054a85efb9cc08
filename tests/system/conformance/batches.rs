use super::{Guest, assert_letters, said};

const BATCHES: &str = r#"
name: batches
max_retries: 1
max_pending: 100
message_timeout: 2h
retry_backoff: { max: 20ms }
variables: { input: in.txt, wait: 3600000 }
spouts:
  lines: { use: file, with: { path: "${input}", format: lines }, emits: [line] }
bolts:
  batches:
    code: "GUEST:Batches"
    with: { size: 3, wait_ms: "${wait}" }
    inputs: [lines]
    emits: [line]
  save: { use: file, with: { path: out.jsonl }, inputs: [batches] }
  letters: { use: file, with: { path: letters.jsonl }, inputs: [dead-letters] }
"#;

pub fn a_batch_is_due_at_its_size_and_at_the_end(guest: Guest) {
    let (scratch, _) = guest.run(BATCHES, &["a", "b", "retry", "d", "e", "f", "g"], &[]);
    assert_eq!(said(&scratch), ["a,b,retry", "d,e,f", "g"]);
    assert_eq!((scratch.count("batches", "acked"), scratch.count("lines", "replayed")), (7, 0));

    // A full batch does not wait for more input, even to be tried again.
    let scratch = guest.scratch(BATCHES);
    let mut gale = scratch.start(&["run", "--set=input=-"]);
    gale.type_in("a\nb\nretry\n");
    scratch.wait_for("out.jsonl", "a,b,retry");
    gale.end_input().ok();
}

pub fn a_batch_that_does_not_fill_is_due_after_its_wait(guest: Guest) {
    let scratch = guest.scratch(BATCHES);
    let mut gale = scratch.start(&["run", "--set=input=-", "--set=wait=50"]);
    for line in ["first", "retry"] {
        gale.type_in(&format!("{line}\n"));
        scratch.wait_for("out.jsonl", line);
    }
    gale.end_input().ok();
    assert_eq!(said(&scratch), ["first", "retry"]);
}

pub fn only_the_guilty_inputs_of_a_batch_are_charged(guest: Guest) {
    let (scratch, _) = guest.run(BATCHES, &["a", "reject", "c", "d", "e", "throw"], &[]);
    assert_eq!(said(&scratch), ["a,reject,c", "d", "e"]);
    assert_letters(
        &scratch,
        &[["reject", "rejected", "told to reject"], ["throw", "failed", "told to throw"]],
    );
    assert_eq!((scratch.count("batches", "acked"), scratch.count("batches", "restarts")), (4, 0));
}

pub fn an_emit_descends_from_the_whole_batch_unless_it_names_anchors(guest: Guest) {
    let check = r#"  check: { code: "GUEST:Obey", inputs: [batches], emits: [line], streams: { side: [line] } }"#;
    let replayed =
        |lines| guest.run(&format!("{BATCHES}{check}"), lines, &[]).0.count("lines", "replayed");
    assert_eq!(replayed(&["fail-once a", "say b", "say c"]), 3);
    assert_eq!(replayed(&["say a", "alone", "c"]), 1);
}
