//! Floats in place of decimals, for a guest whose manifest lacks the feature `decimal`.

use gale_tuple::abi::Setup;
use gale_tuple::{Reader, Token, Type, decimal, write};

/// The tags with which a decimal can start.
const DECIMAL_TAGS: [u8; 2] = [0xc7, 0xc8];

pub fn in_setup(mut setup: Setup) -> Setup {
    let inputs = setup.inputs.iter_mut().map(|input| &mut input.fields);
    let streams = setup.streams.iter_mut().map(|stream| &mut stream.fields);
    for field in inputs.chain(streams).flatten().filter(|field| field.holds == Type::Decimal) {
        field.holds = Type::Float;
    }
    setup
}

/// Replaces each decimal in these values, at any depth, with the nearest float. Returns `None` if
/// there is no decimal.
pub fn for_decimals(packed: &[u8]) -> Option<Vec<u8>> {
    replace(packed, |_| true)
}

/// Like [`for_decimals`], for the rows from which keys are taken, so that the guest finds its state
/// under the float that it sees. A whole number stays as it is: its nearest float may be in another
/// key group, and two ids past 64 bits must not share their state.
pub fn for_fractions(packed: &[u8]) -> Option<Vec<u8>> {
    replace(packed, |text| !decimal::is_whole(text))
}

fn replace(packed: &[u8], is_replaced: impl Fn(&str) -> bool) -> Option<Vec<u8>> {
    DECIMAL_TAGS.iter().find(|tag| packed.contains(tag))?;
    let (mut reader, mut out, mut copied) = (Reader::new(packed), Vec::new(), 0);
    while !reader.rest().is_empty() {
        let start = packed.len() - reader.rest().len();
        if let Token::Decimal(text) = reader.token().ok()?
            && is_replaced(text)
        {
            out.extend_from_slice(&packed[copied..start]);
            write::float(&mut out, decimal::to_float(text));
            copied = packed.len() - reader.rest().len();
        }
    }
    (copied > 0).then(|| {
        out.extend_from_slice(&packed[copied..]);
        out
    })
}
