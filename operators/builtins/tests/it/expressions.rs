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
    ]
    .into_iter()
    .map(|(name, holds, value)| (Field::new(name, holds), value))
    .unzip();
    run("select", options, &fields, &[row]).await
}

/// Its value as JSON, or its error.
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
    let tokens: Vec<&str> = "n x text at all user none loose tuple é 'é' 0 -1 9223372036854775807 1e308 null true \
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
