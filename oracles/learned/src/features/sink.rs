//! Gathers the features of a run. On request it also records the steps by which each key was made,
//! which is what it takes to put a feature into words.

use std::cell::RefCell;

use ahash::AHashMap;

use super::{Family, Key};

/// One step from a key to the key of one of its parts.
#[derive(Clone, Debug)]
pub enum Step {
    Named(String),
    Numbered(u64),
}

/// How a feature's value comes from the quantity that the feature measures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scale {
    #[default]
    Plain,
    /// The quantity is moved 1 further from zero, because zero stands for an absent feature.
    Present,
    /// The quantity is [squashed](squash), and then moved as for `Present`.
    Squashed,
}

/// How each key was made.
#[derive(Debug, Default)]
pub struct Origins {
    /// For each key that is a part of another, that other key and the step from it.
    pub steps: AHashMap<Key, (Key, Step)>,
    pub scales: AHashMap<Key, Scale>,
}

/// A key from which further keys are made.
#[derive(Clone, Copy)]
pub struct Path<'a> {
    key: Key,
    names: Option<&'a RefCell<Origins>>,
}

impl<'a> Path<'a> {
    pub fn root(family: Family, anchor: u32, names: Option<&'a RefCell<Origins>>) -> Self {
        Self { key: Key::new(family, anchor, 0), names }
    }

    #[inline]
    pub fn part(self, part: u64) -> Self {
        self.step(self.key.part(part), || Step::Numbered(part))
    }

    #[inline]
    pub fn named(self, name: &str) -> Self {
        self.step(self.key.named(name), || Step::Named(name.to_owned()))
    }

    #[inline]
    fn step(self, key: Key, step: impl FnOnce() -> Step) -> Self {
        if let Some(names) = self.names {
            names.borrow_mut().steps.entry(key).or_insert_with(|| (self.key, step()));
        }
        Self { key, ..self }
    }
}

/// Gathers features. Values that are put under one key add up.
#[derive(Default)]
pub struct Sink<'a> {
    pub values: Vec<(Key, f32)>,
    pub names: Option<&'a RefCell<Origins>>,
}

impl<'a> Sink<'a> {
    pub fn root(&self, family: Family, anchor: u32) -> Path<'a> {
        Path::root(family, anchor, self.names)
    }

    pub fn put(&mut self, path: Path<'_>, value: f32) {
        self.values.push((path.key, value));
    }

    /// Puts a value that must differ from an absent one.
    pub fn put_present(&mut self, path: Path<'_>, value: f32) {
        self.put_moved(path, value, Scale::Present);
    }

    /// Puts a number of any size.
    pub fn put_squashed(&mut self, path: Path<'_>, value: f64) {
        self.put_moved(path, squash(value), Scale::Squashed);
    }

    #[inline]
    fn put_moved(&mut self, path: Path<'_>, value: f32, scale: Scale) {
        if let Some(names) = self.names {
            names.borrow_mut().scales.insert(path.key, scale);
        }
        self.put(path, if value < 0.0 { value - 1.0 } else { value + 1.0 });
    }
}

/// Returns a logarithm of `value` that keeps the sign and the order, and brings every magnitude
/// into a small range. NaN comes out above every number.
pub fn squash(value: f64) -> f32 {
    if value.is_nan() { 2048.0 } else { value.abs().ln_1p().min(1024.0).copysign(value) as f32 }
}
