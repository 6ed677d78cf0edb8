//! The manual's examples. A page's `sql` blocks are one script, in the form of those in `tests/sql`. In its `console`
//! blocks, a line after `$ ` is a command, which lines after `> ` continue. The lines below it are what it prints, where
//! `…` stands for any text.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::home::{Home, binary};
use crate::server::Server;
use crate::sql::fits;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const USUAL_ADDRESS: &str = "http://127.0.0.1:8420";

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let paths = std::fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.chain([Path::new(ROOT).join("README.md")]).filter(|path| path.extension().unwrap() == "md");
    paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
}

fn blocks(page: &str, language: &str) -> String {
    let blocks =
        page.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    // In a list, a block is indented as far as its closing fence.
    let lines = |block: &str| {
        let (text, indent) = block.rsplit_once('\n').unwrap();
        String::from_iter(text.lines().map(|line| format!("{}\n", line.strip_prefix(indent).unwrap_or(line))))
    };
    blocks.map(lines).collect()
}

#[test]
fn its_statements_give_their_results() {
    let (folder, mut wrong) = (Home::new(), Vec::new());
    for (path, page) in pages() {
        let name = path.file_name().unwrap().to_str().unwrap();
        folder.write(name, blocks(&page, "sql"));
        wrong.extend(crate::sql::check(&Home::new(), &folder.path().join(name), &[]));
    }
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

#[test]
fn its_commands_print_what_it_shows() {
    for (path, page) in pages() {
        let (home, session) = (Home::new(), format!("\n{}", blocks(&page, "console")));
        let server = session.contains(USUAL_ADDRESS).then(|| Server::start(&home));
        for (name, target) in [("skep", binary()), ("ops", Path::new(ROOT).join("ops"))] {
            std::os::unix::fs::symlink(target, home.path().join(name)).unwrap();
        }
        for step in session.replace("\\\n", "").replace("\n> ", "\r").split("\n$ ").skip(1) {
            let (line, expected) = step.split_once('\n').unwrap_or((step, ""));
            let line = line.replace('\r', "\n");
            let line = server.as_ref().map_or(line.clone(), |server| line.replace(USUAL_ADDRESS, &server.url));
            let mut shell = Command::new("sh");
            shell
                .args(["-c", &format!("exec 2>&1; {line}")])
                .current_dir(home.path())
                .env_clear()
                .env("HOME", home.path());
            let printed =
                shell.env("PATH", format!("{}:/usr/bin:/bin", home.path().display())).output().unwrap().stdout;
            let printed = String::from_utf8(printed).unwrap().replace('\r', "");
            let ended = |text: &str| format!("{}\n", text.trim_end());
            assert!(fits(&ended(&printed), &ended(expected)), "{}: {line}\n{printed}", path.display());
        }
    }
}

#[test]
fn its_links_lead_somewhere() {
    let anchor = |line: &str| {
        let title = line.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        title.replace(|letter: char| !letter.is_alphanumeric() && letter != '-', "")
    };
    for (path, page) in pages() {
        let links = page.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains([':', ' '])) {
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let headings = || std::fs::read_to_string(&target).unwrap();
            let has_section = || headings().lines().any(|line| line.starts_with('#') && anchor(line) == section);
            assert!(target.exists() && (section.is_empty() || has_section()), "{}: {link}", path.display());
        }
    }
}
