//! The messages for files with mistakes, against the golden files in `mistakes/`.

use std::fs;
use std::path::Path;

use crate::check;

fn samples() -> Vec<(std::path::PathBuf, String)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/mistakes");
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> =
        paths.filter(|path| path.extension() == Some("yaml".as_ref())).collect();
    paths.sort();
    assert!(paths.len() >= 8);
    paths.into_iter().map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// `UPDATE_GOLDEN=1` rewrites the `.txt` files.
#[test]
fn each_sample_gives_the_messages_beside_it() {
    for (path, text) in samples() {
        let (found, golden) =
            (format!("{}\n", check(&text, &[]).unwrap_err()), path.with_extension("txt"));
        if std::env::var_os("UPDATE_GOLDEN").is_some() {
            fs::write(&golden, &found).unwrap();
        }
        assert!(found == fs::read_to_string(&golden).unwrap(), "{}:\n{found}", path.display());
    }
}

#[test]
fn any_damage_to_a_file_gives_a_topology_or_messages_that_lie_within_it() {
    let (samples, mut rng) = (samples(), fastrand::Rng::with_seed(1));
    let pieces = [
        "", ":", "- ", "\n", "\r\n", "\t", "{", "]", "&a ", "*a", "${", "\"", "é", "<<: ", "!!",
        "\0",
    ];
    for _ in 0..2000 {
        let mut text = rng.choice(&samples).unwrap().1.clone();
        for _ in 0..rng.u8(1..4) {
            let start = text.floor_char_boundary(rng.usize(..text.len()));
            let end = text.floor_char_boundary(start + rng.usize(..12));
            text.replace_range(start..end, rng.choice(pieces).unwrap());
        }
        let Err(mistakes) = check(&text, &[]) else { continue };
        assert!(mistakes.to_string().contains("topology.yaml:"), "{text}");
        for mistake in &mistakes.all {
            assert!(mistake.line <= text.lines().count() + 1 && !mistake.help.is_empty(), "{text}");
        }
    }
}

#[test]
fn aliases_and_nesting_cannot_exhaust_memory_or_the_stack() {
    let doubling = (1..60).map(|at| format!("a{at}: &a{at} [*a{0}, *a{0}]\n", at - 1));
    let bomb = format!("a0: &a0 x\n{}", doubling.collect::<String>());
    for text in [bomb, format!("name: {}", "[".repeat(100_000))] {
        assert_eq!(check(&text, &[]).unwrap_err().all.len(), 1);
    }
}

#[test]
fn a_password_is_not_shown_even_where_the_file_is_not_yaml() {
    for line in ["password: hunter2 ]: [", "url: \"x://me:hunter2@host\" ]"] {
        let said = check(&format!("name: a\n{line}\n"), &[]).unwrap_err().to_string();
        assert!(said.contains("*******") && !said.contains("hunter2"), "{said}");
    }
}

#[test]
fn a_list_of_keys_names_each_once() {
    let input = "{ from: s, grouping: shuffle, colour: red }";
    let text = format!(
        "name: a\nspouts: {{ s: {{ use: rate }} }}\nbolts: {{ b: {{ use: console, inputs: [{input}] }} }}"
    );
    let mistakes = check(&text, &[]).unwrap_err();
    assert_eq!(mistakes.all[0].help.matches("`grouping`").count(), 1, "{mistakes}");
}
