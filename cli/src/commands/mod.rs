pub mod build;
pub mod graph;
pub mod new;
pub mod run;
pub mod validate;
