//! Default settings from `hive-site.xml`.

use roxmltree::{Document, Node};
use skep_schemas::{Error, Result, Settings};

use crate::service::directory;

pub fn settings() -> Result<Settings> {
    let mut settings = Settings::default();
    let path = directory("HIVE_CONF_DIR").map(|folder| folder.join("hive-site.xml"));
    let Some(path) = path.filter(|path| path.exists()) else { return Ok(settings) };
    let in_file = |error: Error| Error { message: format!("{}: {}", path.display(), error.message), ..error };
    let text = std::fs::read_to_string(&path).map_err(|cause| Error::io("read", &path, cause))?;
    let document = Document::parse(&text).map_err(|cause| in_file(Error::invalid(cause.to_string())))?;
    for property in document.descendants().filter(|node| node.has_tag_name("property")) {
        // As in Hadoop, an empty value leaves the default.
        if let (Some(name), Some(value)) = (child(property, "name"), child(property, "value")) {
            settings.set(name.trim(), value).map_err(in_file)?;
        }
    }
    Ok(settings)
}

fn child<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.children().find(|child| child.has_tag_name(name))?.text()
}
