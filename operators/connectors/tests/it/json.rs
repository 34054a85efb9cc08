use gale_tuple::{MAX_DEPTH, Type, Value};

use crate::csv::{read, write};
use crate::file_spout::unreadable;

const N: &[(&str, Type)] = &[("n", Type::Int)];

fn pick(paths: &[(&str, &str)]) -> [(&'static str, Value); 1] {
    [("pick", Value::map(paths.iter().map(|&(name, path)| (name, path.into()))))]
}

#[tokio::test]
async fn a_json_file_is_an_array_or_values_one_after_another() {
    for text in [
        "\u{feff}[\r\n {\"n\": 1, \"s\": \"]\\\"}\"},\r\n {\"n\":\n2}\r\n]\r\n",
        "{\"n\":1}\n{\n \"n\": 2\n}",
    ] {
        let found = read("a.json", text, &[], N).await.unwrap();
        assert_eq!((found.rows, found.unreadable), (vec![vec![1.into()], vec![2.into()]], vec![]));
    }
    let found = read("a.json", "[\n{\"n\":1},\n{\"n\":x},\n7,{\"n\":2}]", &[], N).await.unwrap();
    assert_eq!(
        (found.rows.len(), Vec::from_iter(unreadable(&found).iter().map(|it| it.0))),
        (2, vec!["3", "4"])
    );
    for (text, cause) in [("[{\"n\":1},", "cut short"), ("[{\"n\":1}] x", "text follows")] {
        assert!(read("a.json", text, &[], N).await.unwrap_err().to_string().contains(cause));
    }
}

#[tokio::test]
async fn pick_reaches_into_a_record_and_beside_it() {
    let paths = pick(&[
        ("deep", "a.b[1]"),
        ("odd", "$[\"x.y\"]"),
        ("a", "a"),
        ("none", "a.b[7].c"),
        ("line", "$line"),
    ]);
    let emits = ["deep", "odd", "a", "none", "line"].map(|name| (name, Type::Any));
    let found =
        read("a.jsonl", "\n{\"x.y\":true,\"a\":{\"b\":[1,2.5]}}", &paths, &emits).await.unwrap();
    let a = Value::map([("b", vec![1.into(), 2.5.into()].into())]);
    assert_eq!(found.rows, [[2.5.into(), true.into(), a, Value::Null, 2.into()]]);
}

#[tokio::test]
async fn records_whose_fields_come_and_go_pass_through_whole() {
    let text = "{\"z\":1,\"a\":{\"b\":[null,1.0,\"é\\n\"]}}\n{}\n{\"big\":9007199254740993}\n[1]\n";
    let (doc, folder) = ([("doc", Type::Any)], tempfile::tempdir().unwrap());
    let rows = read("a.jsonl", text, &pick(&[("doc", "$")]), &doc).await.unwrap().rows;
    let written =
        write(&folder.path().join("b.jsonl"), &[("whole", "doc".into())], &doc, &rows).await;
    assert_eq!(written.unwrap(), text);
}

#[tokio::test]
async fn nesting_past_the_limit_is_a_dead_letter() {
    let nested = |depth: usize| format!("{{\"n\":{}{}}}\n", "[".repeat(depth), "]".repeat(depth));
    let text = [MAX_DEPTH - 1, MAX_DEPTH + 1, 1_000_000].map(nested).concat();
    let found = read("a.jsonl", text, &[], &[("n", Type::Any)]).await.unwrap();
    let letters = unreadable(&found);
    assert!(
        found.rows.len() == 1
            && letters.len() == 2
            && letters.iter().all(|it| it.1.contains("deep")),
        "{letters:?}"
    );
}
