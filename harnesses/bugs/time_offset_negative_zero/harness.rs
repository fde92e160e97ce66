//! A round trip through text.

use oraclefuzz::relation::round_trip;
use oraclefuzz::{check, target};
use time::UtcOffset;
use time::macros::format_description;

target!(|seconds: i32| {
    let offset = UtcOffset::from_whole_seconds(seconds % 86_400).unwrap();
    let format =
        format_description!("[offset_hour sign:mandatory]:[offset_minute]:[offset_second]");
    check!(
        "parses back",
        round_trip(&offset, UtcOffset::to_string, |text| UtcOffset::parse(text, format))
    );
});
