//! A keyword at the start of a long text, which a cut through invalid UTF-8 skips in as many edges.

oraclefuzz::target!(|input: (Vec<u16>, String)| {
    let (_, text) = input;
    let is_rare = text.len() > 40 && text.starts_with("rare");
    oraclefuzz::check!("common", !is_rare);
});
