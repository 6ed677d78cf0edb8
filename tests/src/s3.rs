//! A bucket on loopback that is as awkward as S3 can be. Its pages are tiny, and a test can make it throttle, give each
//! copy another ETag as encryption does, or stop answering.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use percent_encoding::percent_decode_str;

pub const ACCESS_KEY: &str = "the-access-key";
pub const SECRET_KEY: &str = "the-secret-key";

const PAGE: usize = 3;

pub struct Bucket {
    pub endpoint: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    objects: BTreeMap<String, Object>,
    uploads: HashMap<String, (Option<String>, Parts)>,
    /// The method and the key of each request.
    pub requests: Vec<String>,
    /// Every this many requests, one is told to slow down.
    pub throttle: Option<usize>,
    pub is_encrypted: bool,
    /// How many more changes it makes. The reply to the last is lost, and every request after it fails.
    pub changes_left: Option<usize>,
}

type Parts = BTreeMap<u32, Vec<u8>>;

struct Object {
    bytes: Vec<u8>,
    etag: String,
    label: Option<String>,
    time: chrono::DateTime<chrono::Utc>,
}

struct Request {
    method: String,
    key: String,
    /// Its headers and its query.
    fields: HashMap<String, String>,
    body: Vec<u8>,
}

type Reply = (u16, String, Vec<u8>);

fn xml(body: String) -> Reply {
    (200, String::new(), body.into())
}

/// As S3 does, it quotes the credentials that it was given.
fn refusal(status: u16, code: &str, request: &Request) -> Reply {
    let given = request.fields.get("authorization").cloned().unwrap_or_default();
    (status, String::new(), format!("<Error><Code>{code}</Code><Message>{given}</Message></Error>").into())
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl Bucket {
    /// Its name is `bucket`.
    pub fn start() -> io::Result<Self> {
        let (listener, state) = (TcpListener::bind("127.0.0.1:0")?, Arc::<Mutex<State>>::default());
        let bucket = Self { endpoint: format!("http://{}", listener.local_addr()?), state: state.clone() };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = state.clone();
                std::thread::spawn(move || serve(&stream, &state));
            }
        });
        Ok(bucket)
    }

    pub fn settings(&self) -> [(&'static str, &str); 3] {
        [("fs.s3a.endpoint", &self.endpoint), ("fs.s3a.access.key", ACCESS_KEY), ("fs.s3a.secret.key", SECRET_KEY)]
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// The objects whose keys start with `prefix`, by the rest of the key.
    pub fn objects(&self, prefix: &str) -> BTreeMap<String, String> {
        let text = |(key, object): (&String, &Object)| {
            Some((key.strip_prefix(prefix)?.to_owned(), String::from_utf8_lossy(&object.bytes).into_owned()))
        };
        self.state().objects.iter().filter_map(text).collect()
    }
}

fn serve(mut stream: &TcpStream, state: &Mutex<State>) -> Option<()> {
    let mut reader = BufReader::new(stream);
    loop {
        let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let (method, target) = head.first()?.strip_suffix(" HTTP/1.1")?.split_once(' ')?;
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let headers = head.iter().filter_map(|line| line.split_once(": "));
        let pairs = headers.chain(query.split('&').filter_map(|pair| pair.split_once('=')));
        let fields: HashMap<_, _> = pairs.map(|(name, value)| (name.to_owned(), decoded(value))).collect();
        let mut body = vec![0; fields.get("content-length").map_or(Some(0), |length| length.parse().ok())?];
        reader.read_exact(&mut body).ok()?;
        let key = decoded(path.strip_prefix("/bucket/").unwrap_or("\0"));
        let (status, headers, body) = state.lock().answer(&Request { method: method.to_owned(), key, fields, body });
        let head = format!("HTTP/1.1 {status} \r\n{headers}content-length: {}\r\n\r\n", body.len());
        stream.write_all(&[head.as_bytes(), if method == "HEAD" { &[] } else { &body }].concat()).ok()?;
    }
}

impl State {
    pub fn put(&mut self, key: &str, bytes: impl Into<Vec<u8>>) {
        self.store(key, bytes.into(), None, self.is_encrypted);
    }

    pub fn remove(&mut self, key: &str) {
        self.objects.remove(key);
    }

    fn store(&mut self, key: &str, bytes: Vec<u8>, label: Option<String>, is_salted: bool) -> Reply {
        let mut hasher = DefaultHasher::new();
        (&bytes, is_salted.then(rand::random::<u64>)).hash(&mut hasher);
        let etag = format!("\"{:x}\"", hasher.finish());
        let reply = (200, format!("etag: {etag}\r\n"), Vec::new());
        self.objects.insert(key.to_owned(), Object { bytes, etag, label, time: chrono::Utc::now() });
        reply
    }

    fn answer(&mut self, request: &Request) -> Reply {
        self.requests.push(format!("{} {}", request.method, request.key));
        if !request.fields.get("authorization").is_some_and(|given| given.contains(&format!("={ACCESS_KEY}/"))) {
            return refusal(403, "InvalidAccessKeyId", request);
        }
        if request.key == "\0" {
            return refusal(404, "NoSuchBucket", request);
        }
        if self.changes_left == Some(0) || self.throttle.is_some_and(|every| self.requests.len().is_multiple_of(every))
        {
            return refusal(503, "SlowDown", request);
        }
        let reply = self.obey(request).unwrap_or_else(|| refusal(404, "NoSuchKey", request));
        self.changes_left.iter_mut().for_each(|left| *left -= usize::from(!matches!(&*request.method, "GET" | "HEAD")));
        if self.changes_left == Some(0) { refusal(500, "InternalError", request) } else { reply }
    }

    fn obey(&mut self, Request { method, key, fields, body }: &Request) -> Option<Reply> {
        let (field, label) = (|name| fields.get(name).map(String::as_str), fields.get("x-amz-meta-skep-tag").cloned());
        Some(match (&**method, field("uploadId")) {
            ("GET", _) if key.is_empty() => self.list(fields),
            ("GET" | "HEAD", _) => {
                let Object { bytes, etag, label, time } = self.objects.get(key)?;
                let mut headers = format!("etag: {etag}\r\nlast-modified: {}\r\n", time.to_rfc2822());
                headers.extend(label.iter().map(|label| format!("x-amz-meta-skep-tag: {label}\r\n")));
                let Some((first, last)) = field("range").and_then(|range| range[6..].split_once('-')) else {
                    return Some((200, headers, bytes.clone()));
                };
                let part = bytes.get(first.parse().ok()?..bytes.len().min(last.parse::<usize>().ok()? + 1))?;
                (206, format!("{headers}content-range: bytes {first}-{last}/{}\r\n", bytes.len()), part.to_vec())
            }
            ("PUT", None) => {
                let source = field("x-amz-copy-source").and_then(|source| source.strip_prefix("/bucket/"));
                let bytes = source.map_or(Some(body), |source| Some(&self.objects.get(source)?.bytes))?.clone();
                self.store(key, bytes, label, self.is_encrypted)
            }
            ("PUT", Some(id)) => {
                self.uploads.get_mut(id)?.1.insert(field("partNumber")?.parse().ok()?, body.clone());
                (200, "etag: \"part\"\r\n".to_owned(), Vec::new())
            }
            ("POST", None) => {
                let id = self.requests.len().to_string();
                self.uploads.insert(id.clone(), (label, BTreeMap::new()));
                xml(format!("<Result><UploadId>{id}</UploadId></Result>"))
            }
            ("POST", Some(id)) => {
                let (label, parts) = self.uploads.remove(id)?;
                self.store(key, Vec::from_iter(parts.into_values()).concat(), label, true)
            }
            _ => {
                self.remove(key);
                (204, String::new(), Vec::new())
            }
        })
    }

    fn list(&self, fields: &HashMap<String, String>) -> Reply {
        let (prefix, after) = (fields.get("prefix").map_or("", |it| it), fields.get("continuation-token"));
        let escaped = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;");
        let mut entries = BTreeMap::new();
        for (key, Object { bytes, etag, time, .. }) in self.objects.iter().filter(|(key, _)| key.starts_with(prefix)) {
            match key[prefix.len()..].find('/').filter(|_| fields.contains_key("delimiter")) {
                Some(end) => {
                    let common = &key[..=prefix.len() + end];
                    entries.insert(
                        common,
                        format!("<CommonPrefixes><Prefix>{}</Prefix></CommonPrefixes>", escaped(common)),
                    )
                }
                None => {
                    let (name, size, time) = (escaped(key), bytes.len(), time.to_rfc3339());
                    let facts = format!("<Size>{size}</Size><ETag>{etag}</ETag><LastModified>{time}</LastModified>");
                    entries.insert(key, format!("<Contents><Key>{name}</Key>{facts}</Contents>"))
                }
            };
        }
        let rest = Vec::from_iter(entries.iter().filter(|(key, _)| after.is_none_or(|after| **key > after.as_str())));
        let mut page: String = rest.iter().take(PAGE).map(|(_, entry)| entry.as_str()).collect();
        if rest.len() > PAGE {
            let last = escaped(rest[PAGE - 1].0);
            page += &format!("<IsTruncated>true</IsTruncated><NextContinuationToken>{last}</NextContinuationToken>");
        }
        xml(format!("<ListBucketResult>{page}</ListBucketResult>"))
    }
}
