use oraclefuzz::{check, subject, target};

target!(|pattern: &str| {
    if let Some(hir) = subject(|| regex_syntax::parse(pattern).ok()) {
        let (least, most) = (hir.properties().minimum_len(), hir.properties().maximum_len());
        check!("lengths are ordered", least.zip(most).is_none_or(|(least, most)| least <= most));
    }
});
