//! Lays out text tables.

use gale_formats::printable;

/// Aligns the columns. A column that holds only numbers is aligned to the right.
pub fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut all = vec![headings.iter().map(|heading| (*heading).to_owned()).collect::<Vec<_>>()];
    all.extend(rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect()));
    let layout = (0..headings.len()).map(|column| {
        let is_number = |row: &Vec<String>| is_quantity(&row[column]);
        let width = all.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        (
            width,
            column > 0
                && all[1..].iter().all(is_number)
                && all[1..].iter().any(|row| !row[column].is_empty()),
        )
    });
    let layout: Vec<(usize, bool)> = layout.collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&layout).map(|(cell, &(width, is_number))| match is_number {
            true => format!("{cell:>width$}"),
            false => format!("{cell:width$}"),
        });
        format!("{}\n", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    all.iter().map(line).collect()
}

fn is_quantity(cell: &str) -> bool {
    let unit = cell.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',' || c == '.');
    ["", "%", " µs", " ms", " s"].contains(&unit)
}
