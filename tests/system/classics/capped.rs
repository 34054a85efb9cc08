use crate::scratch::Scratch;

const TOPOLOGY: &str = "
name: capped
variables: { late: dead-letter }
spouts:
  events:
    use: file
    with: { path: events.csv, header: false, time_format: unix }
    emits: { at: time }
    event_time: { field: at }
bolts:
  pairs:
    use: pattern
    inputs: [events]
    with:
      within: 1h
      max_partial: 2
      late: '${late}'
      capped: '${late}'
      steps: [{ name: any }, { name: never, where: 'false' }]
  letters: { use: file, with: { path: '${late}.jsonl' }, inputs: [dead-letters] }
";

#[test]
fn partial_matches_past_the_cap_and_late_tuples_are_counted_apart() {
    let scratch = Scratch::with_topology(TOPOLOGY);
    scratch.write("events.csv", "10\n11\n12\n1\n13\n14\n");
    for (late, dropped, fate) in [("dead-letter", 0, "\n"), ("drop", 1, ", and it dropped")] {
        scratch
            .run(&["--set", &format!("late={late}")])
            .ok()
            .said("`pairs` dropped 3 of its partial matches")
            .said(&format!("1 tuple came too late for `pairs`{fate}"));
        let counts = ["capped", "late", "dropped"].map(|name| scratch.count("pairs", name));
        assert_eq!(counts, [3, 1, dropped]);
    }
    let letters = scratch.records("dead-letter.jsonl");
    let capped = letters.iter().filter(|it| it["reason"] == "capped" && it["raw"].is_string());
    assert_eq!((capped.count(), letters.len(), &*scratch.read("drop.jsonl")), (3, 4, ""));

    scratch.write("topology.yaml", TOPOLOGY.split("  letters:").next().unwrap());
    scratch.write("events.csv", "10\n11\n12\n");
    scratch.run(&[]).with_code(1).said("no room for a partial match").said("`capped: drop`");
}
