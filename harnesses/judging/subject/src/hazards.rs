//! Mutants that hang, eat memory, or run where coverage does not look.

use std::sync::LazyLock;

const fn twice(number: u32) -> u32 {
    number * 2
}

const SIX: u32 = twice(3);

static SQUARES: LazyLock<Vec<u32>> = LazyLock::new(|| {
    let mut squares = Vec::new();
    for number in 0..256 {
        squares.push(number * number);
    }
    squares
});

pub fn square_and_six(number: u8) -> u32 {
    SQUARES[usize::from(number)] + SIX
}

pub fn halvings(mut number: u8) -> usize {
    let mut steps = Vec::new();
    while number > 0 {
        steps.push(vec![1_u8; 1 << 14]);
        number >>= 1;
    }
    steps.len()
}

pub fn lowest_bit(mut number: u8) -> u8 {
    while number.count_ones() > 1 {
        number &= !(1 << number.ilog2());
    }
    number
}
