pub struct Survey {
    pub version: u8,
    pub bucket: i32,
    pub distance: i64,
    pub hex: String,
    pub low: u8,
    pub high: u8,
    pub word: String,
    pub echo: String,
    pub tenths: i32,
    pub odd: bool,
}

pub fn survey(items: &[u8], degrees: i16, text: &str) -> Survey {
    let hash = items.iter().fold(17_u32, |hash, &it| hash.wrapping_mul(31).wrapping_add(it.into()));
    let [a, b, ..] = hash.to_le_bytes();
    Survey {
        version: 3,
        bucket: i32::from(degrees).rem_euclid(10),
        distance: (i64::from(degrees) * i64::from(hash)).abs(),
        hex: items.iter().map(|byte| format!("{byte:02x}")).collect(),
        low: a.min(b),
        high: a.max(b),
        word: text.trim().to_owned(),
        echo: text.chars().collect(),
        tenths: 18 * i32::from(degrees) + 320,
        odd: text.starts_with("0dd!"),
    }
}

/// It is 0 for all keys but one, which neither a comparison nor an edge gives away.
pub fn needle(key: u64) -> u32 {
    let mixed = (key ^ 0x2545_f491_4f6c_dd1d).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    std::hint::black_box(mixed).leading_zeros() / 64
}
