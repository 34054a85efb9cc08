//! Storm's multilang protocol and Flux files.
