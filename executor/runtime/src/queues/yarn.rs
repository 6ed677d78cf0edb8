//! YARN's `capacity-scheduler.xml`, as far as it means something on one machine.

use std::collections::BTreeMap;
use std::str::FromStr;

use roxmltree::{Document, Node};
use skep_schemas::queues::QueueConfig;
use skep_schemas::{Error, Result};

const MAX_DEPTH: usize = 32;

struct Properties<'a>(BTreeMap<&'a str, &'a str>);

pub fn translate(text: &str) -> Result<QueueConfig> {
    fn child<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
        node.children().find(|child| child.has_tag_name(name)).map(|child| child.text().unwrap_or_default())
    }
    let document = Document::parse(text).map_err(|cause| Error::invalid(cause.to_string()))?;
    let properties = document.descendants().filter(|node| node.has_tag_name("property")).filter_map(|node| {
        Some((child(node, "name")?.trim().strip_prefix("yarn.scheduler.capacity.")?, child(node, "value")?))
    });
    Properties(properties.collect()).queue("root", 100.0, &[], false)
}

impl Properties<'_> {
    fn text(&self, queue: &str, key: &str) -> Option<&str> {
        self.0.get(format!("{queue}.{key}").as_str()).copied().filter(|text| !text.is_empty())
    }

    fn number<T: FromStr>(&self, queue: &str, key: &str) -> Result<Option<T>> {
        let parse = |text: &str| {
            let wrong = || Error::invalid(format!("{queue}.{key} takes a number, not '{text}'"));
            text.trim().trim_end_matches(['w', '%']).parse().map_err(|_| wrong())
        };
        self.text(queue, key).filter(|text| text.trim() != "-1").map(parse).transpose()
    }

    fn queue(&self, path: &str, parents_cap: f64, parents_users: &[String], is_stopped: bool) -> Result<QueueConfig> {
        if path.matches('.').count() > MAX_DEPTH {
            return Err(Error::limit(format!("queues nest deeper than {MAX_DEPTH}")));
        }
        // A list is "USERS GROUPS", and adds to the parent's. The root's is everyone by default.
        let list = self.text(path, "acl_submit_applications").unwrap_or(if path == "root" { "*" } else { " " });
        let own = if list.trim() == "*" { "*" } else { list.split(' ').next().unwrap_or_default() };
        let own = own.split(',').map(str::trim).filter(|user| !user.is_empty()).map(str::to_owned);
        let users: Vec<_> = parents_users.iter().cloned().chain(own).collect();
        let is_stopped =
            is_stopped || self.text(path, "state").is_some_and(|state| state.trim().eq_ignore_ascii_case("stopped"));
        let cap = parents_cap * self.number(path, "maximum-capacity")?.unwrap_or(100.0) / 100.0;
        let children =
            self.text(path, "queues").unwrap_or_default().split(',').map(str::trim).filter(|name| !name.is_empty());
        let child = |name: &str| Ok((name.to_owned(), self.queue(&format!("{path}.{name}"), cap, &users, is_stopped)?));
        Ok(QueueConfig {
            // A queue of capacity 0 lives on what others leave.
            share: Some(self.number::<f64>(path, "capacity")?.unwrap_or(0.0).max(0.001)),
            cap: Some(cap.max(0.01)),
            running: self.number(path, "max-parallel-apps")?,
            waiting: self.number(path, "maximum-applications")?,
            queues: children.map(child).collect::<Result<_>>()?,
            users: Some(if is_stopped { Vec::new() } else { users }),
            ..QueueConfig::default()
        })
    }
}
