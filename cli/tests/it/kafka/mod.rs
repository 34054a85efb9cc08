//! The `kafka` spout and bolt, against a real broker.
