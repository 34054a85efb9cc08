//! Projects in Go.
