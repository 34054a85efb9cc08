use super::{Guest, said};

const NUMBERS: &str = r#"
name: numbers
spouts:
  numbers: { code: "GUEST:Numbers", with: { last: "${last}" }, replay: spout, emits: [line] }
bolts:
  obey: { code: "GUEST:Obey", inputs: [numbers], emits: [line], streams: { side: [line] } }
  save: { use: file, with: { path: out.jsonl }, inputs: [obey] }
  letters: { use: file, with: { path: letters.jsonl }, inputs: [dead-letters] }
"#;

pub fn a_spout_hears_of_its_ids_and_goes_on_from_its_position(guest: Guest) {
    let (scratch, _) = guest.run(NUMBERS, &[], &["--data-dir=data", "--set=last=6"]);
    let mut lines = said(&scratch);
    lines.sort();
    assert_eq!(lines, ["1", "2", "3 again", "4", "6", "acked 5 failed 1"]);
    let [letter] = scratch.records("letters.jsonl").try_into().unwrap();
    let facts = ["reason", "error", "origin", "raw"].map(|field| letter[field].as_str().unwrap());
    assert_eq!(facts, ["unreadable", "not a number", "numbers:5", "/wU="]);

    scratch.run(&["--data-dir=data", "--set=last=8"]).ok();
    assert_eq!(said(&scratch)[6..], ["7", "8", "acked 2 failed 0"]);
}
