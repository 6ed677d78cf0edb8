//! The parts of a URL, as `java.net.URL` finds them.

use memchr::{memchr, memchr3, memrchr};
use skep_schemas::HiveType::String;

use crate::registry::declare;

declare! {
    /// A part of a URL: HOST, PATH, QUERY, REF, PROTOCOL, FILE, AUTHORITY or USERINFO; or one key's value in QUERY.
    scalar "parse_url" ("string url, string part, string key?") "parse_url('http://a.cn/p?x=1&y=2', 'QUERY', 'y')" => "2",
        |c| match c.args.len() {
            2 => c.kernel(String, |b| b.slice(|(url, part)| Url::parse(url)?.part(part))),
            _ => c.kernel(String, |b| b.slice(|(url, part, key): (_, &str, _)| {
                Url::parse(url).filter(|_| part == "QUERY")?.parameter(key)
            })),
        };
    /// One column of parse_url_tuple.
    scalar "url_part" ("string url, string part"), |c| c.kernel(String, |b| {
        b.slice(|(url, part): (&str, &str)| match part.strip_prefix("QUERY:") {
            Some(key) => Url::parse(url)?.parameter(key),
            None => Url::parse(url)?.part(part),
        })
    });
}

/// Java refuses a URL for whose protocol it has no handler.
const PROTOCOLS: [&str; 6] = ["https", "http", "ftp", "file", "jar", "mailto"];

struct Url<'a> {
    protocol: &'static str,
    authority: Option<&'a str>,
    user: Option<&'a str>,
    host: &'a str,
    /// The path, the query and the fragment.
    rest: &'a str,
}

#[inline]
fn cut(text: &str, at: Option<usize>) -> (&str, Option<&str>) {
    at.map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])))
}

impl<'a> Url<'a> {
    #[inline]
    fn parse(url: &'a str) -> Option<Self> {
        let url = url.trim_ascii();
        let (scheme, rest) = cut(url, url.bytes().position(|byte| byte == b':'));
        let protocol = PROTOCOLS.into_iter().find(|known| known.eq_ignore_ascii_case(scheme))?;
        let Some(rest) = rest?.strip_prefix("//") else {
            return Some(Self { protocol, authority: None, user: None, host: "", rest: rest? });
        };
        let (authority, rest) = rest.split_at(memchr3(b'/', b'?', b'#', rest.as_bytes()).unwrap_or(rest.len()));
        let (user, address) = match cut(authority, memrchr(b'@', authority.as_bytes())) {
            (user, Some(address)) => (Some(user), address),
            (address, None) => (None, address),
        };
        let after_brackets = if address.starts_with('[') { address.find(']')? } else { 0 };
        let (host, port) =
            cut(address, memchr(b':', &address.as_bytes()[after_brackets..]).map(|at| after_brackets + at));
        let is_valid = port.is_none_or(|port| port.is_empty() || port.parse::<i32>().is_ok_and(|port| port >= -1));
        is_valid.then_some(Self { protocol, authority: Some(authority), user, host, rest })
    }

    #[inline]
    fn part(&self, part: &str) -> Option<&'a str> {
        let fragment = || cut(self.rest, memchr(b'#', self.rest.as_bytes()));
        let query = |file: &'a str| cut(file, memchr(b'?', file.as_bytes()));
        match part {
            "HOST" => Some(self.host),
            "PATH" => Some(query(fragment().0).0),
            "QUERY" => query(fragment().0).1,
            "REF" => fragment().1,
            "PROTOCOL" => Some(self.protocol),
            "FILE" => Some(fragment().0),
            "AUTHORITY" => self.authority,
            "USERINFO" => self.user,
            _ => None,
        }
    }

    #[inline]
    fn parameter(&self, key: &str) -> Option<&'a str> {
        self.part("QUERY")?.split('&').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
    }
}
