//! Tests of the `flatten` bolt.

use gale_tuple::{Field, Value};

use crate::stateless::run;

fn list(items: impl IntoIterator<Item = i64>) -> Value {
    Value::List(items.into_iter().map(Value::Int).collect())
}

#[tokio::test]
async fn each_item_is_a_tuple_and_an_empty_list_is_kept_on_request() {
    let fields = ["id", "all", "rest"].map(Field::any);
    let lists = [list([7, 8]), list([]), Value::Null, "text".into(), list([9])];
    let tuples: Vec<_> =
        (0..).zip(lists).map(|(id, all)| vec![Value::Int(id), all, true.into()]).collect();
    let row = |id: i64, item: Option<i64>, at: Option<i64>| {
        vec![id.into(), item.into(), true.into(), at.into()]
    };
    let items = [row(0, Some(7), Some(0)), row(0, Some(8), Some(1)), row(4, Some(9), Some(0))];

    let mut options =
        vec![("field", "all".into()), ("as", "item".into()), ("position", "at".into())];
    let found = run("flatten", &options, &fields, &tuples).await.unwrap();
    assert_eq!(found.rows, items);
    assert!(
        found.rejected.len() == 1 && found.rejected[0].contains("`all`: expected list"),
        "{found:?}"
    );

    options.push(("empty", "keep".into()));
    let found = run("flatten", &options, &fields, &tuples).await.unwrap();
    assert_eq!(
        found.rows,
        [&items[..2], &[row(1, None, None), row(2, None, None)], &items[2..]].concat()
    );
}

#[tokio::test]
async fn more_than_one_call_can_emit_comes_whole_and_in_order() {
    let tuples: Vec<_> = (0..100).map(|n| vec![list(n * 2000..(n + 1) * 2000)]).collect();
    let found = run("flatten", &[("field", "all".into())], &[Field::any("all")], &tuples).await;
    assert!(found.unwrap().rows.into_iter().eq((0..200_000).map(|n| vec![Value::Int(n)])));
}
