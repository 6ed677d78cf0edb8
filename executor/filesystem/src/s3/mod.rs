//! S3. A rename is a copy and a deletion, and a directory is a prefix, or an empty object whose key ends in a slash.
//!
//! A copy keeps neither the time nor, for an object that is encrypted or was sent in parts, the ETag. So each copy is
//! labelled with the tag under which the log knows the file.

mod access;
mod request;

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use chrono::DateTime;
use futures::{StreamExt, TryStreamExt, stream};
use moka::sync::Cache;
use sha2::{Digest, Sha256};
use skep_schemas::{Error, Result};

use self::access::Access;
use self::request::{Client, Reply, Request, child, encoded, malformed};
use crate::remote::{Entries, Ranges, Remote, replaced};
use crate::waiting::{Pending, blocking, wait};
use crate::{Config, Kind, Stamp, Status};

const LABEL: &str = "x-amz-meta-skep-tag";

/// What EMR and older clients put after a directory's name to mark it.
const OLD_MARKER: &str = "_$folder$";

const UPLOAD_PART: u64 = 8 << 20;
const COPY_PART: u64 = 256 << 20;
const MOST_PARTS: u64 = 10_000;
const PARTS_AT_ONCE: usize = 4;
const LONGEST_KEY: usize = 1024;

pub(crate) struct S3 {
    client: Arc<Client>,
    bucket: String,
    /// The directories that were found writable lately.
    writable: Cache<String, ()>,
}

fn tag(etag: &str) -> Option<u64> {
    // 48 bits, which any reader of the log's JSON holds exactly.
    Sha256::digest(etag.trim_matches('"')).first_chunk().map(|bytes| u64::from_be_bytes(*bytes) >> 16)
}

fn file(size: u64, time: Option<DateTime<chrono::FixedOffset>>, etag: &str) -> Status {
    let modified = time.and_then(|time| time.timestamp_nanos_opt()).unwrap_or_default();
    Status { stamp: Stamp { size, modified, tag: tag(etag) }, mode: 0o666, ..Status::default() }
}

fn directory() -> Status {
    Status { kind: Kind::Directory, mode: 0o777, ..Status::default() }
}

/// The object that a reply to HEAD or GET describes.
fn described(reply: &Reply) -> io::Result<Status> {
    if reply.header("content-type").is_some_and(|kind| kind.contains("directory")) {
        return Ok(directory());
    }
    let size = reply.header("content-range").and_then(|range| range.rsplit('/').next());
    let size = size.or(reply.header("content-length")).unwrap_or("0").parse().map_err(malformed)?;
    let time = reply.header("last-modified").and_then(|time| DateTime::parse_from_rfc2822(time).ok());
    let original_tag = reply.header(LABEL).and_then(|label| label.parse().ok());
    Ok(Status { original_tag, ..file(size, time, reply.header("etag").ok_or_else(|| malformed(()))?) })
}

fn marker(path: &str) -> String {
    format!("{}/", path.trim_end_matches('/'))
}

impl S3 {
    pub(crate) fn new(config: &Config, bucket: &str) -> Result<Self> {
        let client = Client::new(Access::new(config, bucket)?);
        let client = Arc::new(client.map_err(|cause| Error::io("reach the bucket", Path::new(bucket), cause))?);
        let writable = Cache::builder().max_capacity(1024).time_to_live(Duration::from_secs(60)).build();
        Ok(Self { client, bucket: bucket.to_owned(), writable })
    }

    fn start(&self, request: Request) -> Pending<Reply> {
        let client = self.client.clone();
        Pending::start(async move { client.send(request).await })
    }

    fn send(&self, request: Request) -> io::Result<Reply> {
        self.start(request).wait()
    }

    /// Up to `pages` pages of the keys below `path`, and whether that is all.
    fn keys(&self, path: &str, option: Option<(&'static str, &str)>, pages: usize) -> io::Result<(Entries, bool)> {
        let prefix = marker(path).trim_start_matches('/').to_owned();
        let (mut entries, mut token) = (Vec::new(), None);
        for _ in 0..pages {
            let mut query = vec![("list-type", "2".to_owned()), ("prefix", prefix.clone())];
            query.extend(option.map(|(name, value)| (name, value.to_owned())));
            query.extend(token.take().map(|token| ("continuation-token", token)));
            let reply = self.send(Request { query, ..Request::new("GET", "/") })?;
            let page = reply.xml()?;
            let page = Some(page.root_element()).filter(|root| root.has_tag_name("ListBucketResult"));
            let page = page.ok_or_else(|| malformed(()))?;
            for node in page.children().filter(|node| matches!(node.tag_name().name(), "Contents" | "CommonPrefixes")) {
                let key = child(node, "Key").or(child(node, "Prefix")).ok_or_else(|| malformed(()))?;
                let Some(key) = key.strip_prefix(&prefix) else { continue };
                let entry = match key.strip_suffix('/').or(key.strip_suffix(OLD_MARKER)) {
                    _ if key.is_empty() => (key, directory()),
                    Some(name) => (name, directory()),
                    None => {
                        let size = child(node, "Size").unwrap_or_default().parse().map_err(malformed)?;
                        let time = child(node, "LastModified").and_then(|time| DateTime::parse_from_rfc3339(time).ok());
                        (key, file(size, time, child(node, "ETag").ok_or_else(|| malformed(()))?))
                    }
                };
                // No path can name such a key.
                if key.is_empty() || !entry.0.split('/').any(|name| matches!(name, "" | "." | "..")) {
                    entries.push((entry.0.to_owned(), entry.1));
                }
            }
            if child(page, "IsTruncated") != Some("true") {
                return Ok((entries, true));
            }
            token = Some(child(page, "NextContinuationToken").ok_or_else(|| malformed(()))?.to_owned());
        }
        Ok((entries, false))
    }

    fn is_directory(&self, path: &str) -> io::Result<bool> {
        let (entries, is_all) = self.keys(path, Some(("max-keys", "1")), 1)?;
        Ok(path == "/" || !entries.is_empty() || !is_all)
    }

    /// Makes an object from the requests that `part` gives for its ranges.
    fn in_parts(
        &self,
        path: &str,
        headers: Vec<(&'static str, String)>,
        (size, least): (u64, u64),
        part: impl Fn(Range<u64>) -> io::Result<Request> + Send + Sync + 'static,
    ) -> io::Result<()> {
        let query = vec![("uploads", String::new())];
        let id = self.send(Request { query, headers, ..Request::new("POST", path) })?.field("UploadId")?;
        let (client, upload, step) = (self.client.clone(), ("uploadId", id), least.max(size.div_ceil(MOST_PARTS)));
        let abort = Request { query: vec![upload.clone()], ..Request::new("DELETE", path) };
        let path = path.to_owned();
        let outcome = wait(async move {
            let send = async |index: u64| {
                let mut request = blocking(|| part(index * step..size.min((index + 1) * step)))?;
                request.query = vec![("partNumber", (index + 1).to_string()), upload.clone()];
                let reply = client.send(request).await?;
                let etag = reply.field("ETag").or_else(|cause| reply.header("etag").map(str::to_owned).ok_or(cause))?;
                io::Result::Ok(format!("<Part><PartNumber>{}</PartNumber><ETag>{etag}</ETag></Part>", index + 1))
            };
            let parts = Vec::from_iter((0..size.div_ceil(step)).map(&send));
            let parts: String = stream::iter(parts).buffered(PARTS_AT_ONCE).try_collect::<Vec<_>>().await?.concat();
            let body = format!("<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>").into();
            client.send(Request { query: vec![upload.clone()], body, ..Request::new("POST", &path) }).await.map(drop)
        });
        outcome.inspect_err(|_| _ = self.send(abort))
    }
}

impl Remote for S3 {
    fn status(&self, path: &str) -> io::Result<Option<Status>> {
        match self.is_directory(path)? {
            true => Ok(Some(directory())),
            false => self.file_status(path),
        }
    }

    fn file_status(&self, path: &str) -> io::Result<Option<Status>> {
        match self.send(Request::new("HEAD", path)) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            reply => described(&reply?).map(Some),
        }
    }

    fn list(&self, path: &str) -> io::Result<Option<Entries>> {
        let (mut entries, _) = self.keys(path, Some(("delimiter", "/")), usize::MAX)?;
        let exists = path == "/" || !entries.is_empty();
        entries.retain(|(name, _)| !name.is_empty());
        Ok(exists.then_some(entries))
    }

    fn list_deep(&self, path: &str, pages: usize) -> io::Result<Option<Entries>> {
        let (entries, is_all) = self.keys(path, None, pages)?;
        Ok(is_all.then_some(entries))
    }

    fn open(&self, path: &str, stamp: Stamp) -> io::Result<Arc<dyn Ranges>> {
        Ok(Arc::new(Object { client: self.client.clone(), path: path.to_owned(), stamp }))
    }

    fn upload(&self, from: &Path, to: &str) -> io::Result<Stamp> {
        let (file, path) = (File::open(from)?, to.to_owned());
        let (local, headers) = (Stamp::from(&file.metadata()?), self.client.access.encryption.clone());
        let part = move |range: Range<u64>| {
            let mut body = vec![0; (range.end - range.start) as usize];
            file.read_exact_at(&mut body, range.start)?;
            io::Result::Ok(Request { body: body.into(), ..Request::new("PUT", &path) })
        };
        if local.size > UPLOAD_PART {
            self.in_parts(to, headers, (local.size, UPLOAD_PART), part)?;
            return Ok(self.file_status(to)?.ok_or_else(replaced)?.stamp);
        }
        let reply = self.send(Request { headers, ..part(0..local.size)? })?;
        Ok(Stamp { tag: tag(reply.header("etag").ok_or_else(|| malformed(()))?), ..local })
    }

    fn copy(&self, from: &str, to: &str, stamp: Stamp) -> io::Result<()> {
        let source = ("x-amz-copy-source", encoded(&format!("/{}{from}", self.bucket)));
        let mut headers = self.client.access.encryption.clone();
        headers.extend(stamp.tag.map(|tag| (LABEL, tag.to_string())));
        if stamp.size <= COPY_PART {
            headers.extend([source, ("x-amz-metadata-directive", "REPLACE".to_owned())]);
            return self.send(Request { headers, ..Request::new("PUT", to) }).map(drop);
        }
        let path = to.to_owned();
        self.in_parts(to, headers, (stamp.size, COPY_PART), move |range| {
            let range = ("x-amz-copy-source-range", format!("bytes={}-{}", range.start, range.end - 1));
            Ok(Request { headers: vec![source.clone(), range], ..Request::new("PUT", &path) })
        })
    }

    fn rename(&self, from: &str, to: &str, stamp: Stamp) -> io::Result<()> {
        self.copy(from, to, stamp).and_then(|()| self.remove_file(from))
    }

    fn has_directories(&self) -> bool {
        false
    }

    fn remove_file(&self, path: &str) -> io::Result<()> {
        match self.send(Request::new("DELETE", path)) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(cause),
            _ => Ok(()),
        }
    }

    fn create_directory(&self, path: &str) -> io::Result<()> {
        // A bucket that is only read gets no marker.
        if self.is_directory(path)? {
            return Ok(());
        }
        let mut headers = self.client.access.encryption.clone();
        headers.push(("content-type", "application/x-directory".to_owned()));
        self.send(Request { headers, ..Request::new("PUT", &marker(path)) }).map(drop)
    }

    fn remove_directory(&self, path: &str) -> io::Result<()> {
        // Some servers have real directories, and would delete what is in this one.
        let (entries, is_all) = self.keys(path, Some(("delimiter", "/")), 1)?;
        let is_empty = is_all && entries.iter().all(|(name, _)| name.is_empty());
        let markers = [marker(path), format!("{path}{OLD_MARKER}")];
        markers.iter().filter(|_| is_empty && path != "/").try_for_each(|marker| self.remove_file(marker))
    }

    /// S3 cannot be asked, but it can be told to delete what is not there. One try serves all of a table's partitions.
    fn check_writable(&self, path: &str) -> io::Result<()> {
        if path.len() + 256 > LONGEST_KEY {
            return Err(ErrorKind::InvalidFilename.into());
        }
        let root =
            Path::new(path).ancestors().filter_map(Path::to_str).find(|path| !path.contains('=')).unwrap_or(path);
        let tried =
            self.writable.try_get_with_by_ref(root, || self.remove_file(&format!("{}.skep-probe", marker(path))));
        tried.map_err(|cause| io::Error::new(cause.kind(), cause.to_string()))
    }

    fn home(&self) -> String {
        "/".to_owned()
    }
}

struct Object {
    client: Arc<Client>,
    path: String,
    stamp: Stamp,
}

impl Ranges for Object {
    fn read(self: Arc<Self>, range: Range<u64>) -> Pending<Bytes> {
        Pending::start(async move {
            let headers = vec![("range", format!("bytes={}-{}", range.start, range.end - 1))];
            let reply = self.client.send(Request { headers, ..Request::new("GET", &self.path) }).await?;
            match described(&reply)?.is(self.stamp) {
                true if reply.body.len() as u64 == range.end - range.start => Ok(reply.body),
                true => Err(malformed(())),
                false => Err(replaced()),
            }
        })
    }
}
