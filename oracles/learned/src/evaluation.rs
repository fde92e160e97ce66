//! Measures a recipe on runs that it was not trained on.

use std::time::Instant;

use ahash::AHashSet;
use oraclefuzz_trace::Label;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::Error;
use crate::assessment::Assessment;
use crate::example::Example;
use crate::models::{Model, Recipe};
use crate::scores::{Scores, ratio};

/// A training side and a test side that have no input in common, either as bytes or as the harness
/// decodes them. Every run on the test side is labelled.
#[derive(Clone, Debug)]
pub struct Split<'a> {
    train: Vec<&'a Example>,
    test: Vec<&'a Example>,
}

impl<'a> Split<'a> {
    /// Returns a split that trains on all of `train`, and tests on the inputs of `test` that are
    /// not in `train`.
    ///
    /// Dropping the shared inputs may cost one label a larger share of its rows. The other label is
    /// then thinned to match, so that the test side keeps its failing rate.
    pub fn across(train: &'a [Example], test: &'a [Example]) -> Self {
        let by_label =
            [Label::Pass, Label::Fail].map(|label| test.iter().filter(move |it| it.label == label));
        let is_new = is_none_of(train);
        let sides =
            by_label.map(|rows| (rows.clone().count(), Vec::from_iter(rows.filter(&is_new))));
        let left = sides
            .iter()
            .filter(|(_, new)| !new.is_empty())
            .map(|(all, new)| ratio(new.len() as u64, *all as u64));
        let left = left.fold(1.0, f64::min);
        // Examples are in the order of their hashes, so the first ones are a uniform sample.
        let test = sides
            .into_iter()
            .flat_map(|(all, new)| new.into_iter().take((left * all as f64).round() as usize));
        Self { train: train.iter().collect(), test: test.collect() }
    }

    /// Returns up to `folds` splits for cross-validation. Each labelled input is tested in exactly
    /// one split, and each split tests its share of both labels.
    pub fn folds(examples: &'a [Example], folds: usize, seed: u64) -> Result<Vec<Self>, Error> {
        let mut shuffled = Vec::from_iter(examples.iter().filter(|it| it.label != Label::Unknown));
        shuffled.sort_by_cached_key(|it| {
            (xxh3_64_with_seed(&it.meaning.to_le_bytes(), seed), it.meaning)
        });
        let (failing, passing): (Vec<_>, Vec<_>) = shuffled
            .chunk_by(|a, b| a.meaning == b.meaning)
            .partition(|rows| rows.iter().any(|it| it.fails()));
        let rows = shuffled.len();
        match (failing.len(), passing.len()) {
            (0, 0) => return Err(Error::Empty),
            (0, _) => return Err(Error::OneLabel { label: Label::Pass, rows }),
            (_, 0) => return Err(Error::OneLabel { label: Label::Fail, rows }),
            (1, _) => return Err(Error::TooFew(Label::Fail)),
            (_, 1) => return Err(Error::TooFew(Label::Pass)),
            _ => {}
        }
        let folds = folds.min(failing.len()).min(passing.len());
        let fold = |nth: usize| {
            let tested = [&failing, &passing].map(|inputs| inputs.iter().skip(nth).step_by(folds));
            let test =
                Vec::from_iter(tested.into_iter().flatten().flat_map(|rows| rows.iter().copied()));
            Self { train: examples.iter().filter(is_none_of(test.iter().copied())).collect(), test }
        };
        Ok((0..folds).map(fold).collect())
    }

    /// Returns the runs that models learn from.
    pub fn train(&self) -> &[&'a Example] {
        &self.train
    }

    /// Returns the runs that models are tested on.
    pub fn test(&self) -> &[&'a Example] {
        &self.test
    }
}

/// Returns a predicate for the examples whose input is not among `others`, either as bytes or as
/// decoded.
fn is_none_of<'a, I: IntoIterator<Item = &'a Example>>(
    others: I,
) -> impl Fn(&&Example) -> bool + use<I> {
    let known = AHashSet::from_iter(others.into_iter().flat_map(|it| [it.input, it.meaning]));
    move |example| !known.contains(&example.input) && !known.contains(&example.meaning)
}

/// How a recipe did, over the test sides of all splits together.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evaluation {
    /// The scores on every tested run.
    pub all: Scores,
    /// The scores on the tested runs whose trace no training run had.
    pub unseen: Scores,
    /// The mean time of one training, not counting the time to work out the features.
    pub train_seconds: f64,
}

impl Evaluation {
    /// Trains and tests on each split.
    pub fn of(recipe: Recipe, splits: &[Split<'_>]) -> Result<Self, Error> {
        Self::in_detail(recipe, splits).map(|(evaluation, _)| evaluation)
    }

    /// Works like [`of`](Self::of), and also tells how the model did on each way of failing.
    pub fn in_detail(recipe: Recipe, splits: &[Split<'_>]) -> Result<(Self, Assessment), Error> {
        Self::by(splits, |split| {
            let start = Instant::now();
            let model = Model::fit(recipe, &split.train)?;
            let seconds = start.elapsed().as_secs_f64();
            Ok((split.test.iter().map(|it| Some(model.probability(it))).collect(), seconds))
        })
    }

    /// Measures any model. `judge` trains it on a split, and returns its score for each run of the test side, with the seconds
    /// that training took. A run that got no verdict has no score.
    pub fn by<E>(
        splits: &[Split<'_>],
        mut judge: impl FnMut(&Split<'_>) -> Result<(Vec<Option<f64>>, f64), E>,
    ) -> Result<(Self, Assessment), E> {
        let (mut evaluation, mut assessment) = (Self::default(), Assessment::default());
        for split in splits {
            let (scores, seconds) = judge(split)?;
            evaluation.train_seconds += seconds / splits.len() as f64;
            let seen = AHashSet::from_iter(split.train.iter().map(|it| it.trace));
            for (example, score) in split.test.iter().zip(scores) {
                assessment.add(example.label, &example.reasons, score);
                if !seen.contains(&example.trace) {
                    evaluation.unseen.add(example.label, score.unwrap_or_default());
                }
            }
        }
        Ok((Self { all: assessment.all, ..evaluation }, assessment))
    }
}

/// Counts the failing inputs that differ as the harness decodes them.
pub fn distinct_failing<'a>(examples: impl IntoIterator<Item = &'a Example>) -> usize {
    AHashSet::from_iter(examples.into_iter().filter(|it| it.fails()).map(|it| it.meaning)).len()
}

/// Returns the share of failing runs that have a *twin*: a passing run with exactly the same trace.
/// No model that sees only edges can tell twins apart.
pub fn twin_share<'a>(examples: impl IntoIterator<Item = &'a Example>) -> f64 {
    let (mut twins, mut failing) = (oraclefuzz_trace::dataset::TwinCounter::default(), 0);
    for example in examples {
        twins.add(example.trace, example.label);
        failing += u64::from(example.fails());
    }
    ratio(twins.count().failing, failing)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::toys::example;

    #[test]
    fn an_input_is_never_on_both_sides_even_if_it_has_several_rows() {
        let rows =
            Vec::from_iter((0..90).map(|nth| example(&[nth % 30], nth % 30 < 4 && nth < 60)));
        let splits = Split::folds(&rows, 3, 1).unwrap();
        assert_eq!(splits.iter().map(|it| it.test.len()).sum::<usize>(), 90);
        for Split { train, test } in &splits {
            assert!(test.iter().all(|tested| train.iter().all(|it| it.input != tested.input)));
            assert!([train, test].iter().all(|side| side.iter().any(|it| it.fails())));
            assert_eq!(train.len() + test.len(), 90);
        }
    }

    #[test]
    fn another_campaigns_new_inputs_are_tested_at_its_failing_rate() {
        let decoded_as = |value: u32, junk: u8| {
            let mut run = crate::toys::run(&[1]);
            (run.input, run.decoded) = (vec![value as u8, junk], Some(value.to_string()));
            Example::new(
                &run,
                if value < 20 { Label::Fail } else { Label::Pass },
                Default::default(),
            )
        };
        let train = Vec::from_iter((0..10).map(|value| decoded_as(value, 0)));
        let test = Vec::from_iter((0..200).map(|value| decoded_as(value, 1)));
        let split = Split::across(&train, &test);
        assert_eq!(
            (split.test.iter().filter(|it| it.fails()).count(), split.test.len()),
            (10, 100)
        );
        assert!(Split::across(&train, &train).test.is_empty());
    }

    #[test]
    fn scores_are_as_defined() {
        let it =
            Scores { true_positives: 3, false_positives: 1, false_negatives: 2, true_negatives: 4 };
        assert_eq!(
            [it.precision(), it.recall(), it.accuracy(), it.f1()],
            [0.75, 0.6, 0.7, 2.0 / 3.0]
        );
        assert_eq!(Scores::default().f1(), 0.0);
    }
}
