//! The `http` and `socket` spouts and bolts.

mod address;
mod http;
mod listen;
mod records;
mod sink;
mod socket;
mod tls;

use gale_operator::Catalogue;

pub fn register(catalogue: &mut Catalogue) {
    http::register(catalogue);
    socket::register(catalogue);
}
