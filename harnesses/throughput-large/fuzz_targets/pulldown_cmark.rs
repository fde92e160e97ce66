use oraclefuzz::{check, subject, target};
use pulldown_cmark::{Options, Parser, html};

target!(|text: &str| {
    let mut page = String::new();
    subject(|| html::push_html(&mut page, Parser::new_ext(text, Options::all())));
    check!(
        "blank text gives no page",
        page.is_empty() || !text.trim_matches([' ', '\n']).is_empty()
    );
});
