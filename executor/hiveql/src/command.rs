//! The commands that Hive reads as plain words: `set`, `reset`, `source`, `!`, `dfs`, `add`, `list` and `delete`.

use skep_schemas::settings::LOCAL_TIME_ZONE;
use skep_schemas::{Error, Result};

use crate::ast::{Command, ResourceAction, ResourceKind, Statement};
use crate::lexer::quoted_length;
use crate::parser::{Parameters, Parser};
use crate::script::skip_filler;

/// The first word in lower case, and what follows it.
fn first_word(text: &str) -> (String, &str) {
    let text = text.trim_start();
    let (word, rest) = text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
    (word.to_ascii_lowercase(), rest)
}

pub(crate) fn is_plain_command(text: &str) -> bool {
    let (word, rest) = first_word(text);
    match word.as_str() {
        "set" => {
            let (second, after) = first_word(rest);
            !matches!(second.as_str(), "autocommit" | "role") || first_word(after).0.is_empty()
        }
        "delete" => resource_kind(&first_word(rest).0).is_some(),
        "reset" | "source" | "dfs" | "add" | "list" | "quit" | "exit" => true,
        _ => text.starts_with('!'),
    }
}

/// Parses one piece of a script, after its variables have been substituted.
pub fn parse_command(text: &str) -> Result<Command> {
    parse_bound_command(text, &Parameters::new())
}

/// The same, with values for the `:name`s of a statement.
pub fn parse_bound_command(text: &str, parameters: &Parameters) -> Result<Command> {
    let statement = |statement| Command::Statement(Box::new(statement));
    let command = skip_filler(text);
    if !is_plain_command(command) {
        return Parser::bound(text, parameters, Parser::statement).map(statement);
    }
    if let Some(line) = command.strip_prefix('!') {
        return Ok(Command::Shell(line.trim().replace("\\;", ";")));
    }
    let command = without_comments(command).replace("\\;", ";");
    let (word, rest) = first_word(&command);
    let rest = rest.trim();
    Ok(match word.as_str() {
        "set" if let Some(zone) = time_zone(rest) => Command::Set { key: LOCAL_TIME_ZONE.key.to_owned(), value: zone },
        "set" => match rest.split_once('=') {
            Some((key, value)) => Command::Set { key: key.trim().to_owned(), value: value.trim().to_owned() },
            None if rest.is_empty() || rest == "-v" => Command::ListSettings,
            None => Command::ShowSetting(rest.to_owned()),
        },
        "reset" => Command::Reset(words(rest).into_iter().filter(|word| word != "-d").collect()),
        "source" if rest.is_empty() => return Err(Error::syntax("source needs the path of a script")),
        "source" => Command::Source(words(rest).join(" ")),
        "dfs" => statement(Statement::Dfs(words(rest))),
        "add" => statement(resource(ResourceAction::Add, rest)?),
        "list" => statement(resource(ResourceAction::List, rest)?),
        "delete" => statement(resource(ResourceAction::Delete, rest)?),
        _ => Command::Quit,
    })
}

/// The zone in `TIME ZONE zone`, with or without quotes.
fn time_zone(text: &str) -> Option<String> {
    match &words(text)[..] {
        [time, zone, name] if time.eq_ignore_ascii_case("time") && zone.eq_ignore_ascii_case("zone") => {
            Some(name.clone())
        }
        _ => None,
    }
}

fn resource_kind(word: &str) -> Option<ResourceKind> {
    match word.strip_suffix('s').unwrap_or(word) {
        "jar" => Some(ResourceKind::Jar),
        "file" => Some(ResourceKind::File),
        "archive" => Some(ResourceKind::Archive),
        _ => None,
    }
}

fn resource(action: ResourceAction, text: &str) -> Result<Statement> {
    let (word, rest) = first_word(text);
    let kind = resource_kind(&word).ok_or_else(|| {
        Error::syntax(format!("expected JAR, FILE or ARCHIVE, found '{word}'"))
            .suggest(&word, ["JAR", "FILE", "ARCHIVE"])
    })?;
    let paths = words(rest);
    if action == ResourceAction::Add && paths.is_empty() {
        return Err(Error::syntax("ADD needs at least one path"));
    }
    Ok(Statement::Resource { action, kind, paths })
}

fn without_comments(mut text: &str) -> String {
    let mut kept = String::new();
    while let Some(first) = text.chars().next() {
        if text.starts_with("--") {
            text = &text[text.find('\n').unwrap_or(text.len())..];
            continue;
        }
        let length = match first {
            '\'' | '"' => quoted_length(text.as_bytes()).unwrap_or(text.len()),
            _ => first.len_utf8(),
        };
        kept.push_str(&text[..length]);
        text = &text[length..];
    }
    kept
}

/// Splits at white space outside quotes, and drops the quotes.
fn words(text: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    for character in text.chars() {
        match quote {
            Some(open) if character == open => quote = None,
            None if matches!(character, '\'' | '"') => quote = Some(character),
            None if character.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    words
}
