//! The parts of a URL, as `java.net.URL` finds them.

use skep_schemas::HiveType::String;

use crate::registry::declare;
use crate::text::find_any;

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

/// What comes before the first `mark`, and what comes after it.
#[inline(always)]
fn cut(text: &str, mark: u8) -> (&str, Option<&str>) {
    find_any(text.as_bytes(), 0, [mark]).map_or((text, None), |at| (&text[..at], Some(&text[at + 1..])))
}

/// The user and the host of an authority; none if its port is not a number.
#[cold]
fn user_and_host(authority: &str) -> Option<(Option<&str>, &str)> {
    let (user, address) = authority.rsplit_once('@').map_or((None, authority), |(user, address)| (Some(user), address));
    let after_brackets = if address.starts_with('[') { address.find(']')? } else { 0 };
    let (before, port) = cut(&address[after_brackets..], b':');
    let is_valid = port.is_none_or(|port| port.is_empty() || port.parse::<i32>().is_ok_and(|port| port >= -1));
    is_valid.then_some((user, &address[..after_brackets + before.len()]))
}

impl<'a> Url<'a> {
    #[inline(always)]
    fn parse(url: &'a str) -> Option<Self> {
        let (scheme, rest) = cut(url.trim_ascii(), b':');
        let protocol = match scheme {
            "https" => "https",
            _ => PROTOCOLS.into_iter().find(|known| known.eq_ignore_ascii_case(scheme))?,
        };
        let Some(rest) = rest?.strip_prefix("//") else {
            return Some(Self { protocol, authority: None, user: None, host: "", rest: rest? });
        };
        let end = find_any(rest.as_bytes(), 0, *b"/?#").unwrap_or(rest.len());
        let is_bare = find_any(rest.as_bytes(), 0, *b"@:[").is_none_or(|at| at > end);
        let (authority, rest) = rest.split_at(end);
        let (user, host) = if is_bare { (None, authority) } else { user_and_host(authority)? };
        Some(Self { protocol, authority: Some(authority), user, host, rest })
    }

    #[inline(always)]
    fn part(&self, part: &str) -> Option<&'a str> {
        match part {
            "HOST" => Some(self.host),
            "PATH" => Some(&self.rest[..find_any(self.rest.as_bytes(), 0, *b"?#").unwrap_or(self.rest.len())]),
            "QUERY" => cut(cut(self.rest, b'#').0, b'?').1,
            "REF" => cut(self.rest, b'#').1,
            "PROTOCOL" => Some(self.protocol),
            "FILE" => Some(cut(self.rest, b'#').0),
            "AUTHORITY" => self.authority,
            "USERINFO" => self.user,
            _ => None,
        }
    }

    #[inline(always)]
    fn parameter(&self, key: &str) -> Option<&'a str> {
        let mut rest = self.part("QUERY");
        loop {
            let pair;
            (pair, rest) = cut(rest?, b'&');
            if pair.as_bytes().get(key.len()) == Some(&b'=') && pair.starts_with(key) {
                return pair.get(key.len() + 1..);
            }
        }
    }
}
