//! Output that rolls over to numbered files.

use std::fs;
use std::path::Path;

use gale_operator::testing::{Component, feed};
use gale_operator::{Bolt, Output, Role};
use gale_tuple::Type;

use crate::csv::{Options, component};
use crate::{fields, kind};

async fn open(
    path: &Path,
    options: Options<'_>,
    is_resumed: bool,
) -> Result<Box<dyn Bolt>, String> {
    let component =
        Component { input: fields(&[("n", Type::Int)]), is_resumed, ..component(path, options) };
    component.bolt(&*kind(Role::Bolt, "file")).await.map_err(|error| error.to_string())
}

/// Each file that is not hidden, as `name: text`.
fn files(folder: &Path) -> Vec<String> {
    let names =
        fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    let names = names.filter(|name| !name.starts_with('.'));
    let mut all: Vec<_> = names
        .map(|name| format!("{name}: {}", fs::read_to_string(folder.join(&name)).unwrap()))
        .collect();
    all.sort();
    all
}

#[tokio::test]
async fn each_file_has_whole_records_and_a_header_and_no_name_is_used_twice() {
    let (folder, size) = (tempfile::tempdir().unwrap(), ("roll_size", "8B".into()));
    let (path, options) = (folder.path().join("out.csv"), std::slice::from_ref(&size));
    let mut bolt = open(&path, options, false).await.unwrap();
    feed(&mut *bolt, &[(10,), (20,), (30,), (123_456_789,), (4,)]).await.unwrap();
    let expected = [
        "000000.csv: n\n10\n20\n",
        "000001.csv: n\n30\n",
        "000002.csv: n\n123456789\n",
        "000003.csv: n\n4\n",
    ];
    assert_eq!(files(folder.path()), expected.map(|it| format!("out-{it}")));
    bolt.last_flush(&mut Output::default()).await.unwrap();
    drop(bolt);
    assert!(open(&path, options, false).await.err().unwrap().contains("already has data"));

    (0..4).for_each(|n| fs::remove_file(folder.path().join(format!("out-00000{n}.csv"))).unwrap());
    feed(&mut *open(&path, options, true).await.unwrap(), &[(5,)]).await.unwrap();
    feed(
        &mut *open(&path, &[size.clone(), ("if_exists", "append".into())], false).await.unwrap(),
        &[(6,)],
    )
    .await
    .unwrap();
    assert_eq!(files(folder.path()), ["out-000004.csv: n\n5\n", "out-000005.csv: n\n6\n"]);
    feed(
        &mut *open(&path, &[size, ("if_exists", "replace".into())], false).await.unwrap(),
        &[(7,)],
    )
    .await
    .unwrap();
    assert_eq!(files(folder.path()), ["out-000000.csv: n\n7\n"]);
}

#[tokio::test]
async fn a_file_is_closed_on_time_even_if_nothing_more_comes() {
    let folder = tempfile::tempdir().unwrap();
    let mut bolt = open(&folder.path().join("{n}.jsonl"), &[("roll_every", "20ms".into())], false)
        .await
        .unwrap();
    feed(&mut *bolt, &[(1,)]).await.unwrap();
    bolt.flush(&mut Output::default()).await.unwrap();
    bolt.ready().await;
    bolt.wake(&mut Output::default()).await.unwrap();
    assert_eq!(fs::read_to_string(folder.path().join(".{n}.jsonl.closed")).unwrap(), "v1 1\n");
    feed(&mut *bolt, &[(2,)]).await.unwrap();
    assert_eq!(files(folder.path()), ["000000.jsonl: {\"n\":1}\n", "000001.jsonl: {\"n\":2}\n"]);
}

#[tokio::test]
async fn output_that_the_first_version_staged_is_committed_once() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("{n}.txt");
    let name = [&[0xd9, path.as_os_str().len() as u8], path.to_str().unwrap().as_bytes()].concat();
    let staged =
        [b"\x94", &name[..], b"\x00\x00\xc4\x021\n\x94", &name, b"\x01\x00\xc4\x022\n"].concat();
    for _ in 0..2 {
        let mut bolt = open(&path, &[("roll_size", "2B".into()), ("format", "lines".into())], true)
            .await
            .unwrap();
        bolt.sink_writer().unwrap().committer().commit(staged.clone().into()).await.unwrap();
        assert_eq!(files(folder.path()), ["000000.txt: 1\n", "000001.txt: 2\n"]);
    }
}
