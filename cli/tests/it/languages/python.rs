//! Projects in Python.

crate::conformance::suite!("python/guest.py");
