//! CEL, through `select`.

use gale_operator::json;
use gale_tuple::{Encode, Field, Reader, Time, Type, Value};

use crate::stateless::{Outcome, run};

async fn select(options: &[(&str, Value)]) -> Result<Outcome, String> {
    let (fields, row): (Vec<_>, Vec<_>) = [
        ("n", Type::Int, 7.into()),
        ("x", Type::Float, 2.5.into()),
        ("text", Type::String, " Ærø #a #b ".into()),
        // 2024-03-10T06:30:15.25Z
        ("at", Type::Time, Value::Time(Time(1_710_052_215_250_000))),
        ("all", Type::List, Value::List(vec![3.into(), 1.into(), 2.into()])),
        ("user", Type::Map, Value::map([("name", "ada".into())])),
        ("none", Type::Int, Value::Null),
        ("loose", Type::Any, "5".into()),
        ("Unit Price", Type::Int, 4.into()),
        ("price", Type::Decimal, Value::Decimal("7.50".parse().unwrap())),
        ("whole", Type::Decimal, 7.into()),
        ("id", Type::Any, Value::Decimal("17000000000000000001".parse().unwrap())),
        ("tenth", Type::Any, Value::Decimal("0.10000000000000001".parse().unwrap())),
    ]
    .into_iter()
    .map(|(name, holds, value)| (Field::new(name, holds), value))
    .unzip();
    run("select", options, &fields, &[row]).await
}

/// The expression's value as JSON, or its error.
async fn value_of(expression: &str) -> String {
    match select(&[("fields", Value::map([("result", expression.into())]))]).await {
        Err(mistake) => format!("mistake: {mistake}"),
        Ok(Outcome { rejected, .. }) if !rejected.is_empty() => format!("failed: {}", rejected[0]),
        Ok(Outcome { rows, .. }) => {
            let (mut encoded, mut text) = (Vec::new(), Vec::new());
            rows[0][0].encode(&mut encoded);
            json::value(&mut Reader::new(&encoded), &mut text).unwrap();
            String::from_utf8(text).unwrap()
        }
    }
}

/// Each line has an expression, ` => ` and what `fits` should find in its outcome.
async fn check(cases: &str, fits: fn(&str, &str) -> bool) {
    let mut wrong = Vec::new();
    for case in cases.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (expression, expected) = case.split_once(" => ").unwrap();
        let found = value_of(expression).await;
        wrong.extend((!fits(&found, expected)).then(|| format!("{case}, but gave {found}")));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
async fn operators_and_functions_give_what_cel_specifies() {
    let cases = r##"
        1 + n * 2 - -1 => 16
        [n / 2, -n / 2, -n % 2, n / 2.0, x * 2] => [3,-3,-1,3.5,5.0]
        [n == 7.0, n < x, n >= 7, 9007199254740993 > 9007199254740992] => [true,false,true,true]
        ['a' < 'b', all == [3, 1, 2], user == {'name': 'ada'}, !(n > 1)] => [true,true,true,false]
        n > 5 ? 'big' : 'small' => "big"
        [n in [1, 7], 4 in all, 'name' in user, has(user.name), has(user.age)] => [true,false,true,true,false]
        [all[0], user.name, user['name'], tuple['Unit Price'], tuple.n] => [3,"ada","ada",4,7]
        [false && n / 0 == 1, n / 0 == 1 && false, n / 0 == 1 || true] => [false,false,true]
        [int(x), int(loose), double(n), string(x), bool('true'), size(bytes('é'))] => [2,5,7.0,"2.5",true,2]
        [size(text), text.indexOf('#'), text.substring(1, 4), text.trim().substring(7)] => [11,5,"Ærø","#b"]
        [text.contains('ø'), text.startsWith('Æ'), text.endsWith(' ')] => [true,false,true]
        [text.lower(), text.upperAscii(), text.replace('#', '')] => [" ærø #a #b "," ÆRø #A #B "," Ærø a b "]
        text.trim().split(' ').join('-') + '!' => "Ærø-#a-#b!"
        [text.matches(r'#\w'), text.find(r'#\w'), text.findAll(r'#\w')] => [true,"#a",["#a","#b"]]
        [all.size(), all.sum(), all.min(), all.max(), all + [x]] => [3,6,1,3,[3,1,2,2.5]]
        [all.map(a, a * n), all.filter(a, a > 1), all.map(a, a > 1, -a)] => [[21,7,14],[3,2],[-3,-2]]
        [all.all(a, a > 0), all.exists(a, a > 3), all.exists_one(a, a > 1)] => [true,false,false]
        all.map(n, all.filter(b, b < n).size()) => [2,0,1]
        user.map(key, key + '=' + user[key]) => ["name=ada"]
        [math.abs(-n), math.ceil(x), math.floor(x), math.round(x), math.sqrt(4)] => [7,3.0,2.0,3.0,2.0]
        [math.least(n, 3), math.greatest(1, x), math.isNaN(0.0 / 0.0)] => [3,2.5,true]
        [at.getFullYear(), at.getMonth(), at.getDate(), at.getDayOfMonth(), at.getDayOfYear()] => [2024,2,10,9,69]
        [at.getDayOfWeek(), at.getHours(), at.getMinutes(), at.getSeconds(), at.getMilliseconds()] => [0,6,30,15,250]
        [at.getHours('America/New_York'), (at + duration('1h')).getHours('America/New_York')] => [1,3]
        [(at - timestamp('2024-03-10T05:00:00Z')).getMinutes(), int(at)] => [90,1710052215]
        at - duration('1h30m15s') > timestamp(1710046800) => true
        {'a': {'b': n}} => {"a":{"b":7}}
    "##;
    check(cases, |found, expected| found == expected).await;
}

#[tokio::test]
async fn decimals_are_exact_with_ints_and_with_literals() {
    let cases = r#"
        [price + 0.10, price - n, price * 0.19, price * x, -price, math.abs(-price)] => [7.60,0.50,1.4250,18.750,-7.50,7.50]
        [price * (1 - 0.07), price * (n > 1 ? -1.10 : .5), size('é') * price + 0.10] => [6.9750,-8.2500,7.60]
        [price / 2, price / 4, price / n, 1 / decimal(300), price % 2] => [3.75,1.875,1.0714285714285714,0.003333333333333333,1.50]
        [whole / 2, (n > 1 ? 1 : price) / 2, math.greatest(decimal(0), 1) / 2] => [3.5,0.5,0.5]
        [price == 7.5, price > n, price in [1, 7.500], whole == 7, price < 7.500000000000000001] => [true,true,true,true,true]
        [decimal('+07.50'), decimal('.5'), decimal('1e3'), decimal(x), decimal(n), decimal(12345678901234567.890)] => [7.50,0.5,1000,2.5,7,12345678901234567.890]
        [int(price), int(-price), double(price), string(price), math.sqrt(price + 1.5)] => [7,-7,7.5,"7.50",3.0]
        [round(price), round(price, 3), round(price - 1, 0, 'half-even'), round(-price), round(price, -1)] => [8,7.500,6,-8,10]
        [floor(price / n, 2), ceil(price / n, 2), math.floor(-price), math.ceil(price), math.round(price, 1)] => [1.07,1.08,-8,8,7.5]
        [round(2.675, 2), round(x, 0, 'half-even'), round(1e300, 2), ceil(1e-300, 2), round(1250, -2)] => [2.68,2.0,1e+300,0.01,1300]
        [[price, n, price].sum(), [price, x].min(), math.greatest(price, n), [price].map(it, it * 0.1)] => [22.00,2.5,7.50,[0.750]]
        math.least(price, x) => 2.5
    "#;
    check(cases, |found, expected| found == expected).await;
    let cases = "
        price * 1e37 * 10 * 10 => a decimal would need more than 38 digits
        price / (n - 7) => a decimal is divided by 0
        price + x / 0.0 => divided by 0
        price * double('inf') => a decimal must be a finite number
        decimal(text) => is not a decimal
        decimal(loose + 'e38') => `5e38` has more than 38 digits
        int(id) => does not fit in 64 bits
    ";
    check(cases, |found, part| found.starts_with("failed: ") && found.contains(part)).await;
    let cases = "
        round(price, 2, 'up') => no way to round
        price + 1e40 => more digits than a decimal can hold
        price + text => cannot take (decimal, string)
    ";
    check(cases, |found, part| found.starts_with("mistake: ") && found.contains(part)).await;
}

#[tokio::test]
async fn wide_numbers_in_untyped_fields_keep_their_digits_and_still_mix_with_floats() {
    let cases = "
        [id + 1, id > 17, string(id), id == decimal('17000000000000000002')] => [17000000000000000002,true,\"17000000000000000001\",false]
        id % 10 => 1
        tenth * 2.0 => 0.2
        math.round(tenth) => 0.0
        [tenth == 0.1, tenth < 0.2, tenth * tenth * tenth < 0.0011, 1 / (tenth - tenth)] => [true,true,true,\"Infinity\"]
    ";
    check(cases, |found, expected| found == expected).await;
}

#[tokio::test]
async fn classes_and_word_boundaries_are_ascii() {
    let cases = r##"
        ['٣'.matches(r'\d'), '٣'.matches(r'\D'), '٣'.matches(r'[x\d]'), '٣'.matches(r'[^\d]'), '3'.matches(r'[^\D]')] => [false,true,false,true,true]
        [text.findAll(r'\w+'), text.findAll(r'[\W&&\S]'), text.find(r'(?x) [\s] \# \w')] => [["r","a","b"],["Æ","ø","#","#"]," #a"]
        ['\u00a0'.matches(r'\s'), '\u00a0'.matches(r'\S'), '\v'.matches(r'\s'), '\t'.matches(r'\s')] => [false,true,false,true]
        [text.find(r'\br\b'), 'Ærø'.matches(r'Æ\Br'), 'éé'.find(r'é\Bé'), text.find(r'\pL+'), text.find(r'.r.')] => ["r",false,"éé","Ærø","Ærø"]
        [r'\d'.matches(r'^\\d$'), '12'.matches(r'^\d{2}$')] => [true,true]
    "##;
    check(cases, |found, expected| found == expected).await;
}

#[tokio::test]
async fn the_last_day_of_9999_is_a_time_like_any_other() {
    let end = "timestamp('9999-12-31T23:59:59Z')";
    let cases = format!(
        r#"
        [string({end}), {end} > at, int({end})] => ["9999-12-31T23:59:59Z",true,253402300799]
        [{end}.getFullYear(), {end}.getDate(), {end}.getDayOfWeek(), {end}.getFullYear('+01:00')] => [9999,31,5,10000]
    "#
    );
    check(&cases, |found, expected| found == expected).await;
}

#[tokio::test]
async fn coalesce_gives_the_first_value_and_times_are_formatted_and_truncated_in_their_zone() {
    let cases = r#"
        [coalesce(none, n), coalesce(null, none), coalesce(n, 1 / (n - 7)), coalesce(none, loose, 1)] => [7,null,7,"5"]
        [coalesce(none, 1, x) / 2, coalesce(none, 0.10, price), coalesce(none, 1, price) / 4] => [0.5,0.10,0.25]
        [at.format('%F %T%.3f'), format(at, '%a %H:%M %Z', 'America/New_York')] => ["2024-03-10 06:30:15.250","Sun 01:30 EST"]
        ['second', 'minute', 'week', 'quarter'].map(it, at.truncate(it).format('%F %T%.f')) => ["2024-03-10 06:30:15","2024-03-10 06:30:00","2024-03-04 00:00:00","2024-01-01 00:00:00"]
        [at.truncate('day', 'America/New_York'), at.truncate('hour', 'Asia/Kathmandu')] => ["2024-03-10T05:00:00Z","2024-03-10T06:15:00Z"]
        [at.truncate('month', 'Europe/Oslo'), at.truncate('year')] => ["2024-02-29T23:00:00Z","2024-01-01T00:00:00Z"]
        timestamp('2024-11-03T06:30:00Z').truncate('hour', 'America/New_York') => "2024-11-03T06:00:00Z"
        timestamp('2018-11-04T12:00:00Z').truncate('day', 'America/Sao_Paulo') => "2018-11-04T03:00:00Z"
        timestamp('1969-12-31T23:59:59.5Z').truncate('minute') => "1969-12-31T23:59:00Z"
        timestamp('9999-12-31T23:59:59Z').truncate('month').format('%F') => "9999-12-01"
        timestamp('9999-12-31T23:59:59Z').format('%F %T') => "9999-12-31 23:59:59"
    "#;
    check(cases, |found, expected| found == expected).await;
    let cases = "
        coalesce(n, text) => cannot mix int and string
        at.truncate('days') => `days` is not millisecond
        at.format('%F %') => is not a format
        at.format('%F', 'Mars/Olympus') => is not a time zone
    ";
    check(cases, |found, part| found.starts_with("mistake: ") && found.contains(part)).await;
}

#[tokio::test]
async fn null_goes_through_as_in_sql_and_is_not_true() {
    let cases = "
        [none + 1, none > 1, string(none), !(none > 1)] => [null,null,null,null]
        [none == null, none != 1, n == null] => [true,true,false]
        [none > 1 && false, none > 1 || true, none > 1 && true] => [false,true,null]
        none > 1 ? 1 : 2 => 2
    ";
    check(cases, |found, expected| found == expected).await;
    for (condition, count) in [("none > 1", 0), ("!(none > 1)", 0), ("none == null", 1)] {
        assert_eq!(select(&[("where", condition.into())]).await.unwrap().rows.len(), count);
    }
}

#[tokio::test]
async fn a_mistake_is_found_before_any_tuple() {
    let cases = "
        m + 1 => there is no field `m`
        n + text => string
        n > 'a' => cannot compare int and string
        n && true => this is of the type int
        text.lenght() => there is no function `lenght`
        n > => ends too soon
        n = 1 => cannot go on with `=`
        'open => has no end
        text.matches('(') => no regular expression
        text.matches(loose) => must be written out
        at + duration('1x') => is not a duration
        at - at => cannot hold a duration
        all.first => a list has no fields
        1u => no unsigned ints
    ";
    check(cases, |found, part| found.starts_with("mistake: ") && found.contains(part)).await;
}

#[tokio::test]
async fn a_tuple_that_fails_is_rejected_with_the_expression() {
    let cases = "
        n / (n - 7) => in `n / (n - 7)`: an int is divided by 0
        n * 9223372036854775807 => does not fit in 64 bits
        all[n] => a list of 3 has no item 7
        user.age => the map has no key
        int(text) => is not an int
        loose + 1 => string
        loose > 1 => string
        text.substring(n, 99) => has no part from 7 to 99
    ";
    check(cases, |found, part| found.starts_with("failed: ") && found.contains(part)).await;
}

#[tokio::test]
async fn a_deep_or_long_or_greedy_expression_is_refused_and_crashes_nothing() {
    let nested = |depth| format!("{}n{}", "(1 + ".repeat(depth), ")".repeat(depth));
    assert_eq!(value_of(&nested(12)).await, "19");
    assert_eq!(value_of(&vec!["n == 1"; 1000].join(" || ")).await, "false");
    let chains = ["+n", ".size()", "[0]", " == n", " > 1 ? 1 : n"]
        .map(|link| format!("n{}", link.repeat(65_000 / link.len())));
    for deep in [nested(100), nested(5000), "[".repeat(30_000)].iter().chain(&chains) {
        let found = value_of(deep).await;
        assert!(found.starts_with("mistake: ") && found.contains("deep"), "{deep:.20}: {found}");
    }
    assert!(value_of(&"n".repeat(70_000)).await.contains("over 64KiB"));
    let doubled =
        (0..12).fold("[text]".to_owned(), |list, _| format!("{list}.map(a, a + a + a + a + a)"));
    assert!(value_of(&doubled).await.starts_with("failed: "));
}

#[tokio::test]
async fn no_jumble_of_tokens_makes_it_panic() {
    let tokens: Vec<&str> = "n x price id text at all user none loose tuple é 'é' 0 -1 9223372036854775807 1e308 null true \
        + - * / % == < && || ! ? : in ( ) ( ) [ ] { } , . .size() .map(a, .substring( .getHours( int( \
        timestamp( duration( has( a \n".split(' ').collect();
    let (mut rng, mut sound) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..4000 {
        let jumble = Vec::from_iter((0..rng.usize(1..6)).map(|_| *rng.choice(&tokens).unwrap()));
        sound += usize::from(!value_of(&jumble.join(" ")).await.starts_with("mistake: "));
    }
    assert!(sound > 200, "{sound}");
}

#[tokio::test]
async fn fields_chooses_and_add_replaces_in_place() {
    let fields = ("fields", Value::List(vec!["x".into(), "n".into()]));
    let add = ("add", Value::map([("sum", "n + x".into()), ("x", "'new'".into())]));
    let found = select(&[fields, add]).await.unwrap();
    assert_eq!(found.rows, [vec!["new".into(), 7.into(), 9.5.into()]]);
}
