//! Reading gzip and zstd files.

use std::io::Write;

use gale_operator::Role;
use gale_operator::testing::{Drained, drain};
use gale_tuple::Type;

use crate::csv::{component, read};
use crate::file_spout::{LINE, lines};
use crate::kind;

pub fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn zstd(text: &str) -> Vec<u8> {
    zstd::encode_all(text.as_bytes(), 1).unwrap()
}

fn numbers() -> String {
    (0..100_000).map(|n| format!("{n}\n")).collect()
}

#[tokio::test]
async fn a_file_is_decompressed_whatever_its_name_and_in_all_its_parts() {
    for (name, pack) in
        [("a.csv.gz", gzip as fn(&str) -> Vec<u8>), ("a.CSV.zst", zstd), ("a.csv", gzip)]
    {
        let found = read(name, [pack("n\n1\n"), pack("2")].concat(), &[], &[("n", Type::Int)])
            .await
            .unwrap();
        assert_eq!(found.rows, [[1.into()], [2.into()]], "{name}");
    }
}

#[tokio::test]
async fn it_resumes_in_the_middle() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, zstd(&numbers())).unwrap();
    let (mut component, mut first) = (component(file.path(), &[]), Drained::default());
    let mut spout = component.spout(&*kind(Role::Spout, "file")).await.unwrap();
    while first.rows.len() < 50_000 {
        first.pull(&mut *spout, 777).await.unwrap();
    }
    component.saved = spout.positions();
    let rest = drain(&mut *component.spout(&*kind(Role::Spout, "file")).await.unwrap(), 999)
        .await
        .unwrap();
    assert!([lines(&first), lines(&rest)].concat() == Vec::from_iter(numbers().lines()));
}

#[tokio::test]
async fn one_that_is_cut_short_or_too_large_is_an_error() {
    for whole in [gzip(&numbers()), zstd(&numbers())] {
        let error = read("a.txt", &whole[..whole.len() - 5], &[], LINE).await.unwrap_err();
        assert!(error.to_string().contains("cut short"), "{error}");
        let error = read("a.txt", &whole, &[("max_decompressed", "100KiB".into())], LINE)
            .await
            .unwrap_err();
        assert!(error.to_string().contains("more than 100KiB; `max_decompressed`"), "{error}");
    }
    let bomb = zstd(&"x".repeat(1 << 20)).repeat(100_000);
    let error = read("a.txt", bomb, &[], LINE).await.unwrap_err();
    assert!(error.to_string().contains("more than 500 times its size"), "{error}");
}
