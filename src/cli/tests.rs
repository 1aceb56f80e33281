use std::collections::BTreeSet;

use clap::CommandFactory;

use super::args::Cli;

const PAGE: &str = include_str!("../../docs/commands.md");

fn section(heading: &str) -> &'static str {
    let (_, rest) = PAGE.split_once(&format!("\n## {heading}\n")).unwrap_or_else(|| panic!("no section on {heading}"));
    rest.split("\n## ").next().unwrap()
}

/// The options in the first column of a section's tables, but for the rows that say "Not for" this command.
fn documented(heading: &str, command: &str) -> BTreeSet<String> {
    let mut spellings = BTreeSet::new();
    for row in section(heading).lines().filter_map(|line| line.strip_prefix("| ")) {
        let (first_cell, meaning) = row.split_once(" |").unwrap();
        if meaning.split_once("Not for ").is_some_and(|(_, commands)| commands.contains(&format!("`{command}`"))) {
            continue;
        }
        spellings.extend(first_cell.split([' ', '`', '[']).filter(|word| word.starts_with('-')).map(str::to_owned));
    }
    spellings
}

fn options(command: &clap::Command) -> BTreeSet<String> {
    let mut spellings = BTreeSet::new();
    for arg in command.get_arguments() {
        spellings.extend(arg.get_long().map(|long| format!("--{long}")));
        spellings.extend(arg.get_short().map(|short| format!("-{short}")));
    }
    spellings
}

#[test]
fn the_page_on_commands_has_a_section_for_each_command_and_for_no_other() {
    let cli = Cli::command();
    let real: BTreeSet<_> = cli.get_subcommands().map(clap::Command::get_name).collect();
    let listed = PAGE.lines().filter_map(|line| line.strip_prefix("## `")?.strip_suffix('`'));
    assert_eq!(listed.collect::<BTreeSet<_>>(), real);
}

#[test]
fn the_page_on_commands_gives_each_command_exactly_its_options() {
    let cli = Cli::command();
    for command in cli.get_subcommands() {
        let name = command.get_name();
        let mut listed = documented("Common options", name);
        listed.extend(documented(&format!("`{name}`"), name));
        if name == "plan" {
            listed.extend(documented("`sync`", name));
        }
        let real = &options(&cli) | &options(command);
        let missing = &real - &listed;
        let surplus = &listed - &real;
        assert!(
            missing.is_empty() && surplus.is_empty(),
            "{name}: the page lacks {missing:?}, and invents {surplus:?}"
        );
    }
}
