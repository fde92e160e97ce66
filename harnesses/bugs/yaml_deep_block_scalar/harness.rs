// Input: one YAML mapping or sequence. Indenting every line alike must not change its value.
use oraclefuzz::*;
use yaml_rust2::{Yaml, YamlLoader};
target!(|text: &str| {
    // Markers and directives mean something only in column 0; aliases can blow up.
    assume!(text.bytes().all(|b| b == b'\n' || (b' '..=b'~').contains(&b)) && !text.contains('*'));
    assume!(
        !text.lines().any(|line| ["---", "...", "%"].iter().any(|mark| line.starts_with(mark)))
    );
    // Both releases keep the indentation after an escaped line break, which is another bug.
    assume!(!text.contains("\\\n"));
    let Ok(plain) = subject(|| YamlLoader::load_from_str(text)) else { return };
    assume!(matches!(plain[..], [Yaml::Hash(_) | Yaml::Array(_)]));
    let indented: String = text.split_inclusive('\n').map(|line| format!("    {line}")).collect();
    check_eq!(
        "indenting changes nothing",
        subject(|| YamlLoader::load_from_str(&indented)).ok(),
        Some(plain)
    );
});
