use oraclefuzz::{check, subject, target};
use oraclefuzz_base::formats::grammar::parse;

target!(|file: &[u8]| {
    let read = subject(|| parse(file)).map_err(|error| error.to_string());
    check!("a fault names its line", read.as_ref().err().is_none_or(|it| it.starts_with("line ")));
});
