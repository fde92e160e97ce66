//! `report`, in each format.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::tool::*;

const MARKUP: &str = "</script><img src=x>\"'&```[a](b){0}]]>\x1b[2J\0\u{ffff}";
/// As a report shows its start.
const SHOWN: &str = "</script><img src=x>\"'&```";

fn markup() -> Campaign {
    let campaign = Campaign::puzzle("markup");
    campaign.write("corpus/markup/seed", MARKUP);
    campaign.call("run --seed 1 --runs 2000").exits(1);
    campaign
}

fn report(campaign: &Campaign, words: &str) -> String {
    campaign.call(&format!("report --out {words}")).exits(0);
    let report = fs::read_to_string(campaign.path(words.split(' ').next().unwrap())).unwrap();
    assert!(!report.contains(|it: char| it.is_control() && it != '\n'), "{report}");
    report
}

#[test]
fn markup_stays_text_in_every_format() {
    let campaign = markup();
    let page = report(&campaign, "report.html");
    assert!(
        !page.contains("<img") && !page.contains("script>") && page.contains("&lt;/script&gt;")
    );
    let place = |text| page.rfind(text).unwrap();
    assert!(
        place("<td>is never reached") < place("<td>&lt;img")
            && place("<td>&lt;img") < place("<td>holds")
    );

    let junit = report(&campaign, "out --format junit");
    let junit = roxmltree::Document::parse(&junit).unwrap();
    let cases = Vec::from_iter(junit.descendants().filter(|node| node.has_tag_name("testcase")));
    let result = |at: usize| cases[at].first_element_child().unwrap();
    let results = (0..cases.len())
        .map(|at| (cases[at].attribute("name").unwrap(), result(at).tag_name().name()));
    let expected = [
        ("is never reached", "skipped"),
        (r"<img src=x>\u{7}", "failure"),
        ("holds", "system-out"),
    ];
    assert_eq!(Vec::from_iter(results), expected);
    assert!(result(1).text().unwrap().contains(SHOWN));

    let sarif: Value = serde_json::from_str(&report(&campaign, "out.sarif")).unwrap();
    let message = text(&sarif["runs"][0]["results"][0]["message"]["text"]);
    assert!(message.contains(&format!("{SHOWN}[a\\](b){{{{0}}}}")), "{message}");

    let markdown = report(&campaign, "out.md");
    assert!(
        markdown
            .contains(&format!("````text\ncheck: !subject(|| is_markup(text))\nmessage: {SHOWN}")),
        "{markdown}"
    );
    let command = markdown.lines().find(|line| line.starts_with("printf")).unwrap();
    Done::of(Command::new("sh").args(["-c", command]).current_dir(&campaign.work)).exits(0);
    assert_eq!(fs::read(campaign.path("input")).unwrap(), MARKUP.as_bytes());
}

#[test]
fn sarif_has_a_located_result_for_each_cause_whose_fingerprint_holds() {
    let results = |seed| {
        let campaign = Campaign::puzzle("two_bugs");
        campaign.call(&format!("run --seed {seed} --runs 20000")).exits(1);
        let sarif: Value = serde_json::from_str(&report(&campaign, "out --format sarif")).unwrap();
        assert_eq!(sarif["version"], "2.1.0");
        campaign.call("report --out out.md").exits(2).says("several causes");
        let page = report(&campaign, "out.html");
        assert!(page.contains("subjects::collatz_steps") || page.contains("subjects::evaluate"));
        assert!(!page.split("id=\"unreached\"").nth(1).unwrap().contains("subjects::sum"));
        let result = |result: &Value| {
            let at = &result["locations"][0]["physicalLocation"];
            let place =
                format!("{}:{}", text(&at["artifactLocation"]["uri"]), at["region"]["startLine"]);
            (place, json!([result["ruleId"], result["partialFingerprints"]]))
        };
        let mut results = Vec::from_iter(list(&sarif["runs"][0]["results"]).iter().map(result));
        results.sort_by(|a, b| a.0.cmp(&b.0));
        results
    };
    let first = results(1);
    let [(b, b_print), (a, a_print)] = &first[..] else { panic!("{first:?}") };
    assert!(place_of("subjects/src/lib.rs", "// bug A").ends_with(a) && a_print != b_print);
    assert!(place_of("subjects/src/lib.rs", "// bug B").ends_with(b));
    assert_eq!(results(2), first);
}

/// What `expression` gives once Chromium has laid out the page, with its policy taken away so that
/// any markup that slipped through would act.
fn in_chromium(campaign: &Campaign, page: &str, width: u32, expression: &str) -> Value {
    let script = format!(
        "<script>document.querySelectorAll('details').forEach(it => it.open = true);\
         const all = it => [...document.querySelectorAll(it)], root = document.documentElement;\
         root.style.maxWidth = '{width}px';\
         root.innerText = '@' + encodeURIComponent(JSON.stringify({expression})) + '@'</script>"
    );
    campaign.write("probe.html", page.replace("Content-Security-Policy", "") + &script);
    let mut chromium = Command::new("chromium");
    chromium.args(["--headless", "--disable-gpu", "--no-first-run", "--dump-dom"]);
    chromium.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
    ]);
    // SAFETY: this only reads the process's user id. Chromium has no sandbox for root.
    chromium.args((unsafe { libc::geteuid() } == 0).then_some("--no-sandbox"));
    chromium.arg(format!("--window-size={width},900"));
    chromium.arg(format!("--user-data-dir={}", campaign.path("profile").display()));
    let dom = Done::of(chromium.arg(campaign.path("probe.html"))).exits(0).stdout;
    let mut parts = dom.split('@').nth(1).unwrap_or_else(|| panic!("{dom}")).split('%');
    let mut json = parts.next().unwrap().as_bytes().to_vec();
    for part in parts {
        json.push(u8::from_str_radix(&part[..2], 16).unwrap());
        json.extend(part[2..].bytes());
    }
    serde_json::from_slice(&json).unwrap()
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_fits_wide_and_narrow_and_fetches_and_runs_nothing() {
    let campaign = markup();
    let page = report(&campaign, "report.html");
    // Chromium's window is never narrower than 500 pixels, so a phone's width is set on the page.
    for width in [1280, 340] {
        let expression = "[root.scrollWidth <= innerWidth && document.body.scrollWidth <= root.offsetWidth, all('script, img, link, iframe').length, \
                          performance.getEntriesByType('resource').length, all('svg').length, document.body.innerText]";
        let seen = in_chromium(&campaign, &page, width, expression);
        // The one script is the test's.
        assert_eq!(list(&seen)[..4], [json!(true), json!(1), json!(0), json!(3)]);
        assert!(
            text(&seen[4]).contains(SHOWN)
                && text(&seen[4]).contains("// <img src=x> in the source")
        );
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_page_of_a_thousand_findings_is_small_and_has_them_all() {
    let campaign = Campaign::puzzle("thousand");
    campaign.call("run --seed 1 --runs 300000").exits(1);
    let page = report(&campaign, "report.html --time 2s");
    let seen = in_chromium(&campaign, &page, 1280, "[all('.finding').length, all('*').length]");
    assert!(
        seen[0] == 1000 && number(&seen[1]) < 100_000 && page.len() < 4 << 20,
        "{seen}, {}",
        page.len()
    );
}
