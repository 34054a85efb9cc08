//! The `http` and `socket` spouts and bolts.
