use oraclefuzz::{check, subject, target};
use oraclefuzz_trace::dataset::{Lines, Manifest, Row};

fn read(file: &[u8]) -> Option<Vec<Row>> {
    subject(|| Lines::new(file, "traces.jsonl".into()).collect::<Result<_, _>>().ok())
}

target!(|file: &[u8]| {
    let _ = subject(|| serde_json::from_slice::<Manifest>(file));
    if let (Some(whole), Some(cut)) = (read(file), read(&file[..file.len() * 3 / 4])) {
        check!(
            "a cut costs only the last rows",
            whole.starts_with(&cut) || file.last() != Some(&b'\n')
        );
    }
});
