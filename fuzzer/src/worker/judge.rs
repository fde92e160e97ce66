//! A saved model as the plugin's judge.

use oraclefuzz_feedback::{Judge, Suspicion};
use oraclefuzz_learned::{Example, Model, SavedModel};
use oraclefuzz_trace::{Label, Observation};

pub struct ModelJudge(pub SavedModel);

impl Judge for ModelJudge {
    fn suspect(&mut self, run: &Observation) -> Option<Suspicion> {
        let model = &self.0.model;
        let probability =
            model.probability(&Example::new(run, Label::Unknown, model.recipe().features));
        Model::suspects(probability)
            .then(|| Suspicion { probability, line: self.0.line_of(run).cloned() })
    }
}
