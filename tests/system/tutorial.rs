//! Follows docs/tutorial.md as a reader does, in one shell.
//!
//! The words that open a fenced block of the page say what to do with the block:
//!
//! | Words | The test |
//! |---|---|
//! | `LANGUAGE file=PATH` | writes the file, at a path from the folder in which the reader starts |
//! | `sh` | runs the commands, each of which must succeed |
//! | `sh repeat` | runs the commands again and again, until they print the next block |
//! | `text` | expects these lines, in any order, on the standard output of the block before |
//! | `text any-numbers` | does the same and ignores digits, such as those of a process id |
//! | none | skips the block, which is a diagram |

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use gale_testbed::{Process, loopback, wait_for};

use crate::scratch::{Scratch, checkout, gale};

/// The page's address of Nimbus, which the test replaces with an address of its own.
const NIMBUS_ON_THE_PAGE: &str = "127.0.0.1:6627";

/// How long a `repeat` block may go on printing something other than what the page shows.
const REPEAT_TIMEOUT: Duration = Duration::from_secs(120);

/// How long the daemons have to stop on SIGTERM before they are killed.
const STOP_TIMEOUT: Duration = Duration::from_secs(30);

/// Makes the shell end at the first command that fails. However the shell ends, it first stops its
/// process group, which has the daemons in it. The supervisors then stop their workers.
const PRELUDE: &str = "set -e\ntrap 'trap \"\" TERM; kill 0; wait' EXIT\n";

#[test]
fn the_commands_of_the_tutorial_print_what_it_shows() {
    let nimbus = format!("{}:16627", loopback());
    let page = fs::read_to_string(checkout().join("docs/tutorial.md")).unwrap();
    assert!(page.contains(&format!("--listen {NIMBUS_ON_THE_PAGE}")));
    let page = page.replace(NIMBUS_ON_THE_PAGE, &nimbus);

    let scratch = Scratch::new();
    let mut shell = Shell::start(&scratch, &nimbus);
    let mut blocks = fenced_blocks(&page).into_iter().peekable();
    let mut outputs_checked = 0;
    while let Some(block) = blocks.next() {
        match block.words.as_slice() {
            [] => {}
            ["sh"] => {
                let printed = shell.run(&block.text);
                if let Some(shown) = blocks.next_if(Block::is_output) {
                    assert!(shown.matches(&printed), "{}printed:\n{printed}", block.text);
                    outputs_checked += 1;
                }
            }
            ["sh", "repeat"] => {
                let shown = blocks.next_if(Block::is_output).expect("`repeat` needs an output");
                shell.repeat_until(&block.text, &shown);
                outputs_checked += 1;
            }
            [_, file] if file.starts_with("file=") => {
                scratch.write(file.trim_start_matches("file="), &block.text);
            }
            words => panic!("the test cannot follow a block that opens with {words:?}"),
        }
    }
    assert!(outputs_checked > 0, "the page shows no output");
}

struct Block<'page> {
    /// The words after the opening fence.
    words: Vec<&'page str>,
    text: String,
}

impl Block<'_> {
    fn is_output(&self) -> bool {
        self.words.first() == Some(&"text")
    }

    fn matches(&self, printed: &str) -> bool {
        self.comparable_lines(&self.text) == self.comparable_lines(printed)
    }

    /// Sorts the lines, since tasks print in no fixed order, and drops the padding of columns.
    fn comparable_lines(&self, text: &str) -> Vec<String> {
        let mut text = text.to_owned();
        if self.words.contains(&"any-numbers") {
            text.retain(|character| !character.is_ascii_digit());
        }
        let mut lines: Vec<String> =
            text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect();
        lines.sort();
        lines
    }
}

fn fenced_blocks(page: &str) -> Vec<Block<'_>> {
    let mut blocks = Vec::new();
    let mut lines = page.lines();
    while let Some(line) = lines.next() {
        if let Some(words) = line.strip_prefix("```") {
            let body = lines.by_ref().take_while(|line| *line != "```");
            let text: String = body.flat_map(|line| [line, "\n"]).collect();
            blocks.push(Block { words: words.split_whitespace().collect(), text });
        }
    }
    blocks
}

/// The reader's terminal, whose folder, variables and background jobs last from block to block.
struct Shell<'test> {
    process: Process,
    scratch: &'test Scratch,
    blocks_run: u32,
}

impl<'test> Shell<'test> {
    fn start(scratch: &'test Scratch, nimbus: &str) -> Self {
        let gale = gale();
        let folder = gale.binary.parent().unwrap();
        let path = format!("{}:{}", folder.display(), env::var("PATH").unwrap());
        let mut bash = Command::new("bash");
        bash.current_dir(scratch.path("")).env("PATH", path).env("GALE_NIMBUS", nimbus);
        bash.env("GALE_CACHE_DIR", gale.cache.as_ref().unwrap());
        // The `kill 0` of the prelude must reach only what this shell has started.
        bash.process_group(0);
        let mut process = Process::start(&mut bash);
        process.type_in(PRELUDE);
        Self { process, scratch, blocks_run: 0 }
    }

    /// Returns what the commands print on standard output.
    fn run(&mut self, commands: &str) -> String {
        self.scratch.write("block.sh", commands);
        let (script, output) = (self.scratch.path("block.sh"), self.scratch.path("block.out"));
        let (script, output) = (script.display(), output.display());
        self.blocks_run += 1;
        let done = format!("block {} is done", self.blocks_run);
        self.process.type_in(&format!(". '{script}' < /dev/null > '{output}'; echo '{done}'\n"));
        wait_for(commands, || {
            let has_ended = self.process.child.try_wait().unwrap().is_some();
            assert!(!has_ended, "one of these commands failed:\n{commands}");
            self.process.stdout().contains(&done).then_some(())
        });
        self.scratch.read("block.out")
    }

    /// The commands may fail at first, as a query does before the first checkpoint.
    fn repeat_until(&mut self, commands: &str, shown: &Block<'_>) {
        let start = Instant::now();
        wait_for(&shown.text, || {
            let printed = self.run(&format!("set +e\n{commands}set -e\n"));
            let is_shown = shown.matches(&printed);
            assert!(is_shown || start.elapsed() < REPEAT_TIMEOUT, "{commands}printed:\n{printed}");
            is_shown.then_some(())
        });
    }

    fn is_running(&mut self) -> bool {
        matches!(self.process.child.try_wait(), Ok(None))
    }
}

impl Drop for Shell<'_> {
    fn drop(&mut self) {
        if self.is_running() {
            self.process.signal(libc::SIGTERM);
        }
        let start = Instant::now();
        wait_for("the shell to end", || {
            (!self.is_running() || start.elapsed() > STOP_TIMEOUT).then_some(())
        });
        if self.is_running() {
            // SAFETY: it takes no pointers, and the group is the one that was made for the shell.
            unsafe { libc::killpg(self.process.child.id() as i32, libc::SIGKILL) };
            assert!(thread::panicking(), "the daemons did not stop on SIGTERM");
        }
    }
}
