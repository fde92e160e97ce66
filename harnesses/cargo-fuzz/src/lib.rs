//! Tests find its lines by the comments at their ends.

/// Sums the fields of `a,b,…`, and panics at one that is empty, which is often.
pub fn sum(record: &[u8]) -> u32 {
    let mut sum = 0;
    for field in record.split(|&byte| byte == b',') {
        sum += value(field);
    }
    sum
}

fn value(field: &[u8]) -> u32 {
    if field.starts_with(b"-") {
        return std::hint::black_box(1000); // the wrong value
    }
    u32::from(field[0] % 10)
}
