//! Flux's `components`: Java objects that others refer to.

use std::cell::RefCell;

use gale_operator::suggest;

use super::document::{id_of, refuse_java};
use crate::diagnostic::Problems;
use crate::mapping;
use crate::yaml::Node;

pub struct Objects<'a> {
    all: &'a [Node],
    is_used: RefCell<Vec<bool>>,
}

impl<'a> Objects<'a> {
    pub fn new(all: &'a [Node]) -> Self {
        Self { all, is_used: RefCell::new(vec![false; all.len()]) }
    }

    /// Returns the object that a `{ ref: id }` names, and marks it as used.
    pub fn follow(&self, reference: &Node, problems: &Problems) -> Option<&'a Node> {
        let Some((_, id)) = reference.entry("ref") else {
            problems.add(
                &reference.span,
                "this must be one of the `components`",
                "write `ref: id`",
            );
            return None;
        };
        let id = mapping::name(id, "`ref`", problems)?;
        let index = self.all.iter().position(|it| id_of(it) == Some(id.text));
        if index.is_none() {
            let help = suggest(id.text, &Vec::from_iter(self.all.iter().filter_map(id_of)));
            problems.add(&id.span, format!("there is no `{}` under `components`", id.text), help);
        }
        self.is_used.borrow_mut()[index?] = true;
        self.all.get(index?)
    }

    /// Marks every object that an ignored argument refers to, directly or not, as used, so that
    /// none is reported.
    pub fn ignore(&self, node: &Node) {
        let mut left = vec![node.clone()];
        while let Some(mut node) = left.pop() {
            node.visit(&mut |part| {
                let id = part.entry("ref").and_then(|(_, id)| id.to_value());
                let index =
                    id.and_then(|id| self.all.iter().position(|it| id_of(it) == id.as_str()));
                if let Some(index) = index
                    && !std::mem::replace(&mut self.is_used.borrow_mut()[index], true)
                {
                    left.push(self.all[index].clone());
                }
            });
        }
    }

    pub fn refuse_unused(self, problems: &Problems) {
        let help = "remove it and give shell components its settings with `addComponentConfig`";
        for (object, _) in
            self.all.iter().zip(self.is_used.into_inner()).filter(|(_, is_used)| !is_used)
        {
            refuse_java(object, help, problems);
        }
    }
}
