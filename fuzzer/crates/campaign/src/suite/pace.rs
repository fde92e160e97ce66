//! Decides how large a share of a suite's time one target has earned.

/// The share of a target that has only just found something, where one that has long found nothing has 1. That one keeps
/// a share, because a wrong answer often has no edge of its own.
const LARGEST_SHARE: f64 = 32.0;

/// The time that a target has had, and how much of it had passed at its last new edge or finding. Both are in seconds of
/// one worker.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    pub spent: f64,
    last_gain: f64,
}

impl Pace {
    pub fn note_gain(&mut self) {
        self.last_gain = self.spent;
    }

    /// Returns the target's share. It falls as the part of its time that has passed since the last gain grows.
    pub fn weight(self) -> f64 {
        let recency = if self.spent > 0.0 { self.last_gain / self.spent } else { 0.0 };
        1.0 + (LARGEST_SHARE - 1.0) * recency.powi(2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_growing_targets_get_most_of_the_time_of_twenty_and_the_others_still_get_some() {
        let mut all = [Pace::default(); 20];
        for _ in 0..10_000 {
            let lead = |at: &usize| all[*at].spent / all[*at].weight();
            let next = (0..20).min_by(|a, b| lead(a).total_cmp(&lead(b))).unwrap();
            let pace = &mut all[next];
            pace.spent += 0.01;
            // A growing target gains each time that its time has grown by a fifth.
            if pace.last_gain == 0.0 || next < 2 && pace.spent > 1.2 * pace.last_gain {
                pace.note_gain();
            }
        }
        assert!(all[..2].iter().all(|it| it.spent > 30.0), "{all:?}");
        assert!(all[2..].iter().all(|it| it.spent > 1.0), "{all:?}");
    }
}
