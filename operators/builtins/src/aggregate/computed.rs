//! An aggregate's argument, if it takes more than copying a field: an expression, a filter, or a
//! value with what it is compared by.

use gale_expr::{Activation, Condition, Scalar};
use gale_tuple::{Field, Reader, Token, write};

use super::{Aggregate, Function};

#[derive(Debug)]
pub struct Computed {
    /// The aggregate's index among those of its bolt.
    pub index: usize,
    /// `None` if the function takes the whole tuple.
    pub value: Option<Scalar>,
    pub by: Option<Scalar>,
    /// The condition, and its text.
    pub filter: Option<(Condition, String)>,
}

impl Computed {
    /// Replaces `out` by the encoded argument, which is null if the aggregate skips the tuple. With
    /// `by` it is a list of that and the value.
    pub fn write(
        &self,
        aggregate: &Aggregate,
        row: &[u8],
        fields: &[Field],
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        out.clear();
        let activation = &mut Activation::of(row);
        let mut is_wanted = self.filter.as_ref().map_or(Ok(true), |it| it.0.holds(activation))?;
        if let Some(by) = self.by.as_ref().filter(|_| is_wanted) {
            write::list(out, 2);
            by.write(activation, out)?;
            let token = Reader::new(&out[1..]).token().map_err(|error| error.to_string())?;
            if let Some(found) = token.type_of().filter(|it| !Function::Min.accepts(*it)) {
                return Err(format!("`{}` is a {found}, which has no order", by.field.name));
            }
            is_wanted = token != Token::Null;
        }
        let at = out.len();
        match &self.value {
            _ if !is_wanted => {}
            Some(value) => {
                value.write(activation, out)?;
                aggregate.check(&out[at..])?;
                is_wanted = Reader::new(&out[at..]).token() != Ok(Token::Null);
            }
            None => out.extend_from_slice(&aggregate.whole_argument(row, fields)),
        }
        if !is_wanted {
            out.clear();
            write::null(out);
        }
        Ok(())
    }
}
