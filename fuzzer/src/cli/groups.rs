//! Lists the commands in `--help` by the task that they serve.

use clap::Command;

const GROUPS: [(&str, &[&str]); 7] = [
    ("Find bugs with no harness", &["auto", "test"]),
    ("Write a harness and fuzz it", &["init", "add", "list", "build", "run", "merge", "cmin"]),
    ("Understand a failure", &["findings", "triage", "show", "bisect", "replay", "trace"]),
    ("Act on a failure", &["regress", "mark", "suppress", "report"]),
    ("See what is checked, and check more", &["coverage", "score", "mine", "snapshot"]),
    ("Learn an oracle", &["review", "labels", "rule", "export", "train", "predict", "evaluate"]),
    ("Get help", &["completions", "help"]),
];

/// Gives `command` a help text in which its subcommands are grouped. clap itself can list them only under one heading.
pub fn grouped(command: Command) -> Command {
    let (header, literal) =
        (*command.get_styles().get_header(), *command.get_styles().get_literal());
    let line = |name: &&str| {
        let about = command.find_subcommand(name).and_then(Command::get_about);
        let about = about
            .map_or("Print this message, or the help of a command".to_owned(), ToString::to_string);
        format!("  {literal}{name:<12}{literal:#} {about}\n")
    };
    let groups = GROUPS.map(|(task, names)| {
        format!("{header}{task}:{header:#}\n{}", String::from_iter(names.iter().map(line)))
    });
    let template = format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{}\n{header}Options:{header:#}\n{{options}}{{after-help}}",
        groups.join("\n")
    );
    command.help_template(template)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_command_is_in_one_group() {
        let command = crate::cli::Cli::command();
        let mut all =
            Vec::from_iter(command.get_subcommands().map(Command::get_name).chain(["help"]));
        let mut listed = GROUPS.map(|(_, names)| names).concat();
        all.sort_unstable();
        listed.sort_unstable();
        assert_eq!(listed, all);
    }
}
