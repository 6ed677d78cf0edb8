//! `docs/settings.md` is generated from the declarations. `SKEP_UPDATE_DOCS=1` makes this test write it.

use skep_schemas::settings::DECLARED;

const INTRODUCTION: &str = "# Settings

These are the settings that Skep acts on. `set` takes any other key of Hive's or Hadoop's too, such as those that tune
MapReduce, and only keeps it. [The command line](command-line.md#commands) says where values come from, and
[HDFS and S3](remote-files.md) has the keys for those. A server reads its ports, TLS and limits as it starts.

The page is generated from `schemas/src/settings.rs`; running that crate's tests with `SKEP_UPDATE_DOCS=1` rewrites it.

| setting | default | meaning |
|---|---|---|
";

#[test]
fn the_page_of_settings_is_current() {
    let mut rows = Vec::from_iter(DECLARED.iter().map(|setting| {
        let default = if setting.default.is_empty() { "none".to_owned() } else { format!("`{}`", setting.default) };
        format!("| `{}` | {default} | {} |\n", setting.key, setting.help)
    }));
    rows.sort();
    let (path, page) = ("../docs/settings.md", INTRODUCTION.to_owned() + &rows.concat());
    if std::env::var_os("SKEP_UPDATE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == page, "{path} is stale: run this with SKEP_UPDATE_DOCS=1");
}
