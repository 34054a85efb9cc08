//! `gale run --watch`.

use gale_testbed::wait_for;

use crate::scratch::Scratch;

const TOPOLOGY: &str = r#"
name: watched
variables: { input: "-" }
spouts:
  lines: { use: file, with: { path: "${input}" }, emits: [line] }
bolts:
  tag: { code: tag.rs, with: { mark: "!" }, inputs: [lines], emits: [line] }
  show: { use: console, inputs: [tag] }
"#;

fn tag(word: &str) -> String {
    r#"
use gale_sdk::*;
export!(Tag);
#[derive(Default)]
struct Tag(String);
impl Bolt for Tag {
    fn open(&mut self, context: &Context) -> Result {
        context.option("mark").map(|mark| self.0 = mark)
    }
    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        out.emit((format!("{} {}{}", WORD, tuple.get::<&str>(0)?, self.0),))
    }
}"#
    .replace("WORD", word)
}

#[test]
fn a_save_is_swapped_in_and_a_broken_one_leaves_the_old_code_running() {
    let scratch = Scratch::with_topology(TOPOLOGY);
    scratch.write("tag.rs", tag(r#""old""#));
    let mut gale = scratch.start(&["run", "--watch"]);
    gale.type_in("1\n");
    gale.wait_to_say("old 1!");

    scratch.write("tag.rs", tag("broken"));
    gale.wait_to_say("cannot build `tag.rs`");
    gale.type_in("2\n");
    gale.wait_to_say("old 2!");

    scratch.write("tag.rs", tag(r#""new""#));
    gale.wait_to_say("swapped in the change");
    gale.type_in("3\n");
    gale.wait_to_say("new 3!");

    scratch.write("topology.yaml", TOPOLOGY.replace(r#"mark: "!""#, "other: 1"));
    gale.wait_to_say("the change was not swapped in");
    scratch.write("topology.yaml", TOPOLOGY.replace('!', "?"));
    wait_for("the second swap", || {
        (gale.stderr().matches("swapped in the change").count() == 2).then_some(())
    });
    gale.type_in("4\n");
    gale.wait_to_say("new 4?");
    gale.signal(libc::SIGINT);
    assert_eq!(gale.wait().ok().stdout.lines().count(), 4);
}

#[test]
fn a_topology_that_is_wrong_at_first_or_has_ended_runs_on_the_next_save() {
    let scratch = Scratch::with_topology(TOPOLOGY);
    scratch.write("in.txt", "line");
    let mut gale = scratch.start(&["run", "--watch", "--set=input=in.txt"]);
    gale.wait_to_say("waiting for a change");
    scratch.write("tag.rs", tag(r#""first""#));
    gale.wait_to_say("watched finished");

    scratch.write("topology.yaml", TOPOLOGY.replace('!', "?"));
    wait_for("the second end", || {
        (gale.stderr().matches("waiting for a change").count() == 3).then_some(())
    });
    gale.signal(libc::SIGINT);
    assert_eq!(gale.wait().ok().stdout, "{\"line\":\"first line!\"}\n{\"line\":\"first line?\"}\n");
}
