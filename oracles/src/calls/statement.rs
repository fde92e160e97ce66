//! Writes a call as Rust statements.

/// Returns the `let` statements for those of the `values` that cannot stand in `body` itself, and `body` with the others put in.
/// `arguments` has the name and the type of each value.
pub fn with_values(
    body: &str,
    arguments: &[[&str; 2]],
    values: &[String],
) -> (Vec<String>, String) {
    let body = one_line(body);
    let (mut bindings, mut edits) = (Vec::new(), Vec::new());
    for ([name, type_name], value) in arguments.iter().zip(values) {
        match only_use(&body, name).filter(|_| shows_its_type(value) && !body.contains('|')) {
            Some((at, is_receiver)) => {
                let bare =
                    ["&mut *", "&mut ", "&*", "&"].iter().find_map(|it| value.strip_prefix(it));
                let value = match bare {
                    Some(bare) if is_receiver => bare.to_owned(),
                    None if is_receiver && value.starts_with('-') => format!("({value})"),
                    _ => value.clone(),
                };
                edits.push((at..at + name.len(), value));
            }
            None => {
                let is_changed = body.contains(&format!("&mut {name}")) || body.contains("move |");
                let (mark, type_name) = (if is_changed { "mut " } else { "" }, one_line(type_name));
                bindings.push(format!("let {mark}{name}: {type_name} = {value};"));
            }
        }
    }
    edits.sort_by_key(|(range, _)| range.start);
    let mut body = body;
    edits.into_iter().rev().for_each(|(range, value)| body.replace_range(range, &value));
    (bindings, body)
}

/// Returns the statement that fails if the law `body` is broken.
pub fn assertion(body: &str) -> String {
    match body.contains("same!(") {
        true => {
            let statements =
                body.strip_prefix("{ ").and_then(|it| it.strip_suffix(" }")).unwrap_or(body);
            format!("{};", statements.replace("same!(", "assert_eq!("))
        }
        false => format!("if let Some(Err(why)) = {body} {{ panic!(\"{{why}}\"); }}"),
    }
}

/// Joins the lines into which `stringify!` has wrapped some code, and leaves its lifetimes to the compiler.
fn one_line(code: &str) -> String {
    let code = Vec::from_iter(code.lines().map(str::trim)).join(" ");
    code.replace("&'a ", "&").replace("'a,", "'_,").replace("'a>", "'_>")
}

/// Returns whether `value` has one type wherever it stands, and makes no temporary that a result could outlive.
fn shows_its_type(value: &str) -> bool {
    let is_text = value.starts_with(['"', '\'']) && value.ends_with(['"', '\'']);
    let bare = value.trim_start_matches("&mut ").trim_start_matches(['&', '*']);
    let is_variable =
        bare.strip_prefix('v').is_some_and(|it| it.starts_with(|c: char| c.is_ascii_digit()));
    let is_number = !value.starts_with('&') && value.contains('_');
    let is_one_word = value.chars().all(|c| c.is_ascii_alphanumeric() || "&*_-.() ".contains(c))
        && !value.contains("..");
    is_text
        || is_one_word
            && (is_variable
                || is_number && !value.contains('(')
                || ["true", "false"].contains(&value))
}

/// If `name` stands once in `body`, as a whole operand or as a method's receiver, returns its position and whether it is a receiver.
fn only_use(body: &str, name: &str) -> Option<(usize, bool)> {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    let around = |at: usize| (&body[..at], &body[at + name.len()..]);
    let mut uses = body.match_indices(name).map(|(at, _)| at).filter(|&at| {
        let (before, after) = around(at);
        !before.ends_with(is_in_word)
            && !after.starts_with(is_in_word)
            && !after.starts_with(['(', ':'])
    });
    let at = uses.next().filter(|_| uses.next().is_none())?;
    let (before, after) = around(at);
    let (is_receiver, starts) =
        (after.starts_with('.'), before.is_empty() || before.ends_with(['(', ' ']));
    (starts && (is_receiver && !after.starts_with("..") || after.starts_with([',', ')', ' '])))
        .then_some((at, is_receiver))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_stands_in_the_call_only_if_that_keeps_its_type() {
        let arguments = [["this", "&mut Map<'a>"], ["key", "Option<u8>"], ["get", "u8"]];
        let values = ["&mut v1", "None", "3_u8"].map(String::from);
        assert_eq!(
            with_values("this.get(key,\n    get)", &arguments, &values),
            (vec!["let key: Option<u8> = None;".to_owned()], "v1.get(key, 3_u8)".to_owned())
        );
        let (bindings, body) = with_values("f(this, this)", &arguments[..1], &values[..1]);
        assert_eq!(
            (bindings.concat().as_str(), body.as_str()),
            ("let this: &mut Map<'_> = &mut v1;", "f(this, this)")
        );
    }
}
