//! Word count as one plain loop: the example's splitting and map, with no WebAssembly, no tracking
//! and one thread.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;

pub fn count(input: &Path, repeat: u64, output: &Path) -> anyhow::Result<()> {
    let (mut counts, mut line) = (HashMap::<String, i64>::new(), String::new());
    for _ in 0..repeat {
        let mut reader = BufReader::with_capacity(128 << 10, File::open(input)?);
        if reader.fill_buf()?.starts_with("\u{feff}".as_bytes()) {
            reader.consume(3);
        }
        while reader.read_line(&mut line)? > 0 {
            for word in line.split_whitespace() {
                match counts.get_mut(word) {
                    Some(count) => *count += 1,
                    None => drop(counts.insert(word.to_owned(), 1)),
                }
            }
            line.clear();
        }
    }
    let mut output = BufWriter::new(File::create(output)?);
    for (word, count) in &counts {
        writeln!(output, r#"{{"word":{},"count":{count}}}"#, serde_json::to_string(word)?)?;
    }
    Ok(output.flush()?)
}
