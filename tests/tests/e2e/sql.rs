//! The scripts in `tests/sql`. Below a statement, each line that starts with `--> ` is a row of its result, or, after
//! `FAILED: `, a part of its error. Each script runs twice, the second time with every plan serialised and restored.

use std::fs::File;
use std::path::Path;

use crate::home::Home;

const END: &str = "#end of statement";

/// In the pattern, `…` stands for any text.
pub fn fits(printed: &str, pattern: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('…') else { return printed == pattern };
    printed.strip_prefix(first).is_some_and(|after| after.char_indices().any(|(skip, _)| fits(&after[skip..], rest)))
}

pub fn check(home: &Home, script: &Path, settings: &[String]) -> Vec<String> {
    let (mut marked, mut statements) = (String::new(), Vec::<(usize, Vec<String>)>::new());
    for (number, line) in std::fs::read_to_string(script).unwrap().lines().enumerate() {
        if let Some(expected) = line.strip_prefix("-->") {
            statements.last_mut().unwrap().1.push(expected.strip_prefix(' ').unwrap_or(expected).to_owned());
        } else if line.ends_with(';') {
            marked += &format!("{line} select '{END}';\n");
            statements.push((number + 1, Vec::new()));
        } else {
            marked += &format!("{line}\n");
        }
    }
    home.write("script.sql", marked);
    let output = File::create(home.path().join("output")).unwrap();
    let mut command = home.command(&["-S", "--hiveconf", "hive.cli.errors.ignore=true"]);
    command.args(settings.iter().flat_map(|setting| ["--hiveconf", setting]));
    command.args(["-f", "script.sql"]).stdout(output.try_clone().unwrap()).stderr(output).status().unwrap();

    let output = std::fs::read_to_string(home.path().join("output")).unwrap();
    let end = format!("{END}\n");
    let results: Vec<&str> = output.split_terminator(&end).collect();
    assert_eq!(results.len(), statements.len(), "{} stopped early:\n{output}", script.display());
    let wrong = statements.iter().zip(results).filter(|((_, expected), result)| {
        match expected.first().and_then(|first| first.strip_prefix("FAILED: ")) {
            Some(part) => !(result.starts_with("FAILED:") && result.lines().next().unwrap().contains(part)),
            None => !fits(result, &String::from_iter(expected.iter().map(|line| format!("{line}\n")))),
        }
    });
    let name = script.file_name().unwrap().display();
    wrong
        .map(|((line, expected), result)| format!("{name}:{line}\n{}\nbut got\n{result}", expected.join("\n")))
        .collect()
}

/// `check` gives what is wrong with one script.
pub fn check_all(check: impl Fn(&Home, &Path) -> Vec<String>) {
    let scripts = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("sql")).unwrap();
    let wrong: Vec<String> = scripts.flat_map(|script| check(&Home::new(), &script.unwrap().path())).collect();
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

#[test]
fn scripts_give_their_results() {
    check_all(|home, script| check(home, script, &[]));
}

#[test]
fn the_example_warehouse_reports_its_best_sellers() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../ops/example-warehouse");
    let ran = Home::new().run(&["-S", "--hivevar", &format!("data={folder}"), "-f", &format!("{folder}/night.hql")]);
    assert!(ran.out.ends_with("2026-03-03\tsencha\t45.00\t[\"杭州\"]\n"), "{}{}", ran.out, ran.err);
}

#[test]
fn restored_plans_give_the_same_results() {
    check_all(|home, script| check(home, script, &["skep.test.restore.plans=true".into()]));
}
