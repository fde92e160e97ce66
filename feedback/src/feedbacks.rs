//! Feedbacks decide which runs enter the corpus, and attach metadata that says why.

pub mod admitted;
pub mod combinations;
pub mod coverage;
pub mod depth;
pub mod invariants;
pub mod judged;
pub mod outputs;
pub mod progress;
pub mod rarity;
pub mod sample;
pub mod steering;
