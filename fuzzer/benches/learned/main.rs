//! x
mod data;
#[path = "../support/mod.rs"]
mod support;
fn main() -> anyhow::Result<()> {
    let cases = support::case::Case::select(&[])?;
    support::on_cores(2, cases, |case| {
        let s = data::sides(&case, 1, true);
        eprintln!("{} {s:?}", case.id);
        Ok(())
    })?;
    Ok(())
}
