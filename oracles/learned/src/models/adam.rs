//! What the neural networks share: their optimiser, and arithmetic that the compiler can vectorise.

use fastrand::Rng;

/// A longer gradient is cut to this length. A recurrent network's can explode.
const CLIP: f32 = 1.0;

/// Adam (Kingma and Ba, 2015), with its usual constants.
#[derive(Debug)]
pub struct Adam {
    /// What the next step follows. It is zero again afterwards.
    pub gradient: Vec<f32>,
    moments: Vec<[f32; 2]>,
    steps: i32,
}

impl Adam {
    pub fn new(parameters: usize) -> Self {
        Self { gradient: vec![0.0; parameters], moments: vec![[0.0; 2]; parameters], steps: 0 }
    }

    pub fn step(&mut self, parameters: &mut [f32], rate: f32) {
        self.steps += 1;
        let scale = (CLIP / dot(&self.gradient, &self.gradient).sqrt()).min(1.0);
        let rate =
            rate * (1.0 - 0.999_f32.powi(self.steps)).sqrt() / (1.0 - 0.9_f32.powi(self.steps));
        for ((parameter, gradient), [mean, square]) in
            parameters.iter_mut().zip(&mut self.gradient).zip(&mut self.moments)
        {
            let gradient = std::mem::take(gradient) * scale;
            *mean = flush(0.9 * *mean + 0.1 * gradient);
            *square = flush(0.999 * *square + 0.001 * gradient * gradient);
            *parameter -= rate * *mean / (square.sqrt() + 1e-8);
        }
    }
}

/// Zero in place of a value that is on its way to being subnormal, and so to slowing all arithmetic.
#[inline]
pub fn flush(value: f32) -> f32 {
    if value.abs() < 1e-20 { 0.0 } else { value }
}

pub fn uniform(rng: &mut Rng, len: usize, bound: f32) -> impl Iterator<Item = f32> {
    (0..len).map(move |_| bound * (2.0 * rng.f32() - 1.0))
}

/// A continued fraction, which is within 0.0001 of tanh and the same on every machine.
#[inline]
pub fn tanh(x: f32) -> f32 {
    let x = x.clamp(-4.97, 4.97);
    let square = x * x;
    x * (135_135.0 + square * (17_325.0 + square * (378.0 + square)))
        / (135_135.0 + square * (62_370.0 + square * (3_150.0 + 28.0 * square)))
}

#[inline]
pub fn logistic(x: f32) -> f32 {
    0.5 + 0.5 * tanh(0.5 * x)
}

#[inline]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest), mut lanes) =
        (a.as_chunks::<16>(), b.as_chunks::<16>(), [0.0; 16]);
    for (a, b) in a.iter().zip(b) {
        (0..16).for_each(|lane| lanes[lane] += a[lane] * b[lane]);
    }
    lanes.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}

#[inline]
pub fn add(to: &mut [f32], values: &[f32], times: f32) {
    to.iter_mut().zip(values).for_each(|(to, value)| *to += times * value);
}
