//! Files as people and their spreadsheets save them.

use gale_tuple::{Time, Type, Value};

use crate::csv::{Options, read};
use crate::json::decimal;

const FIELDS: &[(&str, Type)] =
    &[("shop_name", Type::String), ("sold", Type::Float), ("day", Type::Time)];

const CLEAN: &str = "shop_name,sold,day\nCafé Zoë,1234.5,2020-04-03\n€ shop,0.25,2020-04-25\n";

/// 3 April 2020.
const DAY: i64 = 1_585_872_000_000_000;

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[tokio::test]
async fn each_gives_the_tuples_of_the_clean_file() {
    let later = DAY + 22 * 86_400_000_000;
    let expected: [Vec<Value>; 2] = [
        vec!["Café Zoë".into(), 1234.5.into(), Time(DAY).into()],
        vec!["€ shop".into(), 0.25.into(), Time(later).into()],
    ];
    let german = "Shop Name;Sold;Day\r\nCafé Zoë;1.234,5;03.04.2020\r\n€ shop;0,25;25.04.2020\r\n";
    let texts = [
        CLEAN.into(),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', ", "),
        CLEAN.replace('\n', ",,\n"),
        CLEAN.replace('\n', "\n\n,,\n"),
        format!("sep=,\n{CLEAN}"),
        format!("Sales by day,,\nMade on 1 May,,\n,,\n{CLEAN}"),
        CLEAN.replace("shop_name,sold", " SHOP NAME ,\"Sold\""),
        CLEAN.replace("1234.5", "\"1,234.50\""),
        CLEAN.replace("2020-04-03", "03/04/2020").replace("2020-04-25", "25/04/2020"),
        CLEAN.replace("2020-04-03", "4/3/2020 12:00 AM").replace("2020-04-25", "4/25/2020 0:00"),
        CLEAN.replace("2020-04-03", "3 Apr 2020").replace("2020-04-25", "\"April 25th, 2020\""),
        CLEAN
            .replace("2020-04-03", "2020/04/03 02:00:00 +0200")
            .replace("2020-04-25", "25/Apr/2020:00:00:00 +0000"),
        german.into(),
    ];
    let encoded = [
        utf16(&format!("\u{feff}{}", CLEAN.replace(',', "\t")), u16::to_le_bytes),
        utf16(&format!("\u{feff}{german}"), u16::to_be_bytes),
        utf16(CLEAN, u16::to_le_bytes),
        encoding_rs::WINDOWS_1252.encode(german).0.into(),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain(encoded) {
        let found = read("t.csv", &bytes, &[], FIELDS).await.unwrap();
        assert_eq!(
            (&found.rows[..], &found.unreadable[..]),
            (&expected[..], &[][..]),
            "{}",
            bytes.escape_ascii()
        );
    }
}

#[tokio::test]
async fn what_can_be_read_in_two_ways_names_the_option_that_decides() {
    let cases: [(&[u8], &str, Options<'_>, Value); 4] = [
        (
            b"day\n03/04/2020",
            "2020-04-03 or 2020-03-04; set `time_format`",
            &[("time_format", "%d/%m/%Y".into())],
            Time(DAY).into(),
        ),
        (
            b"day\n1585872000",
            "set `time_format` to its unit",
            &[("time_format", "unix".into())],
            Time(DAY).into(),
        ),
        (
            b"sold;x\n1.234;",
            "may be 1.234 or 1234; set `decimal`",
            &[("decimal", "comma".into())],
            1234.0.into(),
        ),
        (
            b"shop_name\n\xcc\xee\xf1\xea\xe2\xe0",
            "`encoding` reads other text",
            &[("encoding", "windows-1251".into())],
            "Москва".into(),
        ),
    ];
    for (bytes, message, options, expected) in cases {
        let field = FIELDS.iter().find(|(name, _)| bytes.starts_with(name.as_bytes())).unwrap();
        let found = read("t.csv", bytes, &[], &[*field]).await.unwrap();
        assert!(found.rows.is_empty() && found.unreadable[0].error.contains(message), "{found:?}");
        assert_eq!(read("t.csv", bytes, options, &[*field]).await.unwrap().rows, [[expected]]);
    }
}

/// A statistical detector easily takes short text like this for another encoding.
#[tokio::test]
async fn a_file_with_one_character_of_windows_1252_is_read_as_that() {
    for name in ["£5", "¥100", "naïve", "Forlì", "5 µg"] {
        let text = format!("shop_name\r\n{name}\r\n");
        let bytes = encoding_rs::WINDOWS_1252.encode(&text).0;
        let found = read("t.csv", &bytes, &[], &FIELDS[..1]).await.unwrap();
        assert_eq!(found.rows, [[Value::from(name)]]);
    }
}

#[tokio::test]
async fn a_record_in_another_script_is_not_garbled_amid_windows_1252() {
    let names = ["Müller", "São João", "Île-de-France", "12 € Šárka"];
    let text = format!("shop_name\r\n{}\r\n", names.join("\r\n"));
    let russian = encoding_rs::WINDOWS_1251.encode("Магазин\r\nИван\r\n").0;
    let bytes = [encoding_rs::WINDOWS_1252.encode(&text).0, russian].concat();
    let found = read("t.csv", &bytes, &[], &FIELDS[..1]).await.unwrap();
    assert_eq!(found.rows, names.map(|name| [Value::from(name)]));
    assert_eq!(found.unreadable.len(), 2);
}

#[tokio::test]
async fn a_dead_letter_has_the_bytes_of_the_file_even_if_that_is_utf16() {
    let found =
        read("t.csv", utf16("\u{feff}sold\r\nmüch\r\n", u16::to_le_bytes), &[], &FIELDS[1..2])
            .await
            .unwrap();
    assert_eq!(found.unreadable[0].raw, utf16("müch", u16::to_le_bytes));
}

#[tokio::test]
async fn a_row_of_totals_is_no_tuple_unless_that_is_asked_for() {
    let text = format!("{CLEAN}Total,5,2020-04-26\nTotal:,1239.75,\n");
    for (totals, rows, letters) in
        [(Value::Null, 3, 1), ("skip".into(), 3, 0), ("keep".into(), 4, 0)]
    {
        let found = read("t.csv", &text, &[("totals", totals)], FIELDS).await.unwrap();
        assert_eq!((found.rows.len(), found.unreadable.len()), (rows, letters));
        assert!(found.unreadable.iter().all(|it| it.error.contains("set `totals`")));
    }
}

#[tokio::test]
async fn a_workbook_is_refused_by_name() {
    let error = read("t.csv", b"PK\x03\x04\x14\0", &[], FIELDS).await.unwrap_err();
    assert!(error.to_string().contains("save it as CSV"), "{error}");
}

#[tokio::test]
async fn data_is_not_taken_for_a_header_nor_a_header_for_data() {
    let emits = [("id", Type::String), ("city", Type::String), ("zip", Type::String)];
    let error =
        read("t.csv", "ident,town\n1,Paris\n2,city\n3,Rome\n", &[], &emits).await.unwrap_err();
    assert!(error.to_string().contains("none of the fields"), "{error}");
    let found =
        read("t.csv", "id,city\n1,a\n\u{feff}id,city\n2,b\n\nid,city,zip\n3,c,7\n", &[], &emits)
            .await
            .unwrap();
    assert_eq!((found.rows.len(), &found.rows[1][0], found.unreadable.len()), (2, &"2".into(), 2));
}

#[tokio::test]
async fn a_decimal_keeps_its_scale_however_a_spreadsheet_spells_it() {
    for text in
        ["n,x\n1234.50,\n-0.100,\n", "n,x\n\"1,234.50\",\n-.100,\n", "n;x\n1.234,50;\n−0,100;\n"]
    {
        let found = read("t.csv", text, &[], &[("n", Type::Decimal)]).await.unwrap();
        assert_eq!(found.rows.concat(), [decimal("1234.50"), decimal("-0.100")], "{text}");
    }
}

#[tokio::test]
async fn one_decimal_comma_does_not_make_thousands_of_the_numbers_with_a_point() {
    let fields = [("n", Type::Decimal)];
    let found = read("t.csv", "n,x\n1.500,\n\"2,50\",\n", &[], &fields).await.unwrap();
    assert_eq!(found.rows.concat(), [decimal("2.50")]);
    assert!(found.unreadable[0].error.contains("may be 1.500 or 1500; set `decimal`"));
    for text in ["n;x\n1.500;\n2,50;\n", "n,x\n1.500,\n\"1.002,50\",\n"] {
        let found = read("t.csv", text, &[], &fields).await.unwrap();
        assert_eq!(found.rows[0], [decimal("1500")], "{text}");
    }
}
