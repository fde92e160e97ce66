pub fn sort(items: &[u8]) -> Vec<u8> {
    let mut sorted = Vec::new();
    sorted.reserve_exact(items.len());
    for &item in items {
        let mut at = sorted.len();
        while at > 0 && sorted[at - 1] > item {
            at -= 1;
        }
        sorted.insert(at, item);
    }
    sorted
}

pub fn is_short(items: &[u8]) -> bool {
    items.len() < 4
}
