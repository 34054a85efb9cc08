//! Projects in Python.
