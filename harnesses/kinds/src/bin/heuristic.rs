//! A weighted judgement of a page, by text, a regular expression and a structured path.

use oraclefuzz::heuristic::{matches, score, select};
use oraclefuzz::{check, subject, target};
use serde_json::{Value, json};

/// The bug: a large party gets no form and no flights.
fn search(passengers: u8) -> Value {
    if kinds::buggy() && passengers > 200 {
        return json!({ "html": "<p>Results</p>", "flights": [] });
    }
    json!({ "html": "<h1>Flights</h1><form name=bookNow>", "flights": [{ "code": "BA285", "price": 600 }] })
}

target!(|passengers: u8| {
    let page = subject(|| search(passengers));
    let html = page["html"].as_str().unwrap_or_default();
    let is_code =
        |code: &&Value| code.as_str().is_some_and(|code| matches(code, r"^[A-Z]{2}\d{1,4}$"));
    let rating = score()
        .factor("heading", html.contains("<h1>Flights"), 1)
        .factor("form", matches(html, "<form[^>]*bookNow"), 2)
        .otherwise(-1)
        .factor("flights", select(&page, "/flights/*/code").iter().any(is_code), 5);
    check!("looks like results", rating);
});
