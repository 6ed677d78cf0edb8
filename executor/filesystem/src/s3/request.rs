//! One signed request, tried again while S3 throttles or stumbles.
//!
//! `object_store` supplies the credentials, the signature and the connections. Its own calls cannot write or list
//! Hadoop's directory markers or label a copy, and its errors quote replies, which can quote credentials.

use std::io::{self, ErrorKind};
use std::time::Duration;

use bytes::Bytes;
use object_store::aws::AwsAuthorizer;
use object_store::client::{HttpClient, HttpConnector, HttpErrorKind, HttpRequest, ReqwestConnector};
use object_store::{ClientOptions, HeaderMap};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use roxmltree::{Document, Node};
use tokio::sync::Semaphore;

use super::access::Access;

const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/');

const MOST_AT_ONCE: usize = 64;

/// A host that cannot be reached is seldom there a moment later, and other commits may be waiting.
const CONNECT_RETRIES: u32 = 2;

pub(super) struct Client {
    pub access: Access,
    http: HttpClient,
    permits: Semaphore,
}

#[derive(Default)]
pub(super) struct Request {
    pub method: &'static str,
    pub path: String,
    pub query: Vec<(&'static str, String)>,
    pub headers: Vec<(&'static str, String)>,
    pub body: Bytes,
}

impl Request {
    pub(super) fn new(method: &'static str, path: &str) -> Self {
        Self { method, path: path.to_owned(), ..Self::default() }
    }
}

pub(super) struct Reply {
    headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub(super) fn xml(&self) -> io::Result<Document<'_>> {
        Document::parse(std::str::from_utf8(&self.body).map_err(malformed)?.trim_start()).map_err(malformed)
    }

    /// The text of an element just below the root.
    pub(super) fn field(&self, name: &str) -> io::Result<String> {
        child(self.xml()?.root_element(), name).map(str::to_owned).ok_or_else(|| malformed(name))
    }
}

pub(super) fn child<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.children().find(|child| child.has_tag_name(name))?.text()
}

pub(super) fn malformed<T>(_: T) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "the endpoint does not answer as S3 does")
}

pub(super) fn encoded(path: &str) -> String {
    utf8_percent_encode(path, IN_PATH).to_string()
}

/// With how often the request is worth another try.
struct Failure(io::Error, u32);

impl Client {
    pub(super) fn new(access: Access) -> io::Result<Self> {
        let options = ClientOptions::new().with_allow_http(access.base.starts_with("http:"));
        let http = ReqwestConnector::default().connect(&options.with_timeout(Duration::from_secs(200)))?;
        Ok(Self { access, http, permits: Semaphore::new(MOST_AT_ONCE) })
    }

    pub(super) async fn send(&self, request: Request) -> io::Result<Reply> {
        // A request keeps its permit while it backs off, so throttling slows the others too.
        let _permit = self.permits.acquire().await.map_err(io::Error::other)?;
        let mut tries = 0;
        loop {
            let signed = self.signed(&request).await?;
            match self.send_once(signed, request.method).await {
                Ok(reply) => return Ok(reply),
                Err(Failure(cause, retries)) if tries >= retries.min(self.access.retries) => return Err(cause),
                Err(_) => {
                    let most = 50 << tries.min(7);
                    tokio::time::sleep(Duration::from_millis(rand::random_range(most / 2..most))).await;
                }
            }
            tries += 1;
        }
    }

    async fn signed(&self, Request { method, path, query, headers, body }: &Request) -> io::Result<HttpRequest> {
        let mut url = format!("{}{}", self.access.base, encoded(path));
        for (index, (name, value)) in query.iter().enumerate() {
            url += &format!("{}{name}={}", if index == 0 { '?' } else { '&' }, utf8_percent_encode(value, IN_QUERY));
        }
        url::Url::parse(&url).map_err(|cause| io::Error::other(format!("the endpoint is no URL: {cause}")))?;
        let mut request = HttpRequest::new(body.clone().into());
        *request.method_mut() = method.parse().map_err(io::Error::other)?;
        *request.uri_mut() = url.parse().map_err(io::Error::other)?;
        let length = matches!(*method, "PUT" | "POST").then(|| ("content-length", body.len().to_string()));
        for (name, value) in headers.iter().chain(&length) {
            request.headers_mut().insert(*name, value.parse().map_err(io::Error::other)?);
        }
        if let Some(provider) = &self.access.credentials {
            let credential = provider.get_credential().await.map_err(|_| {
                io::Error::new(ErrorKind::PermissionDenied, "the configured source of AWS credentials gave none")
            })?;
            AwsAuthorizer::new(&credential, "s3", &self.access.region).authorize(&mut request, None);
        }
        Ok(request)
    }

    async fn send_once(&self, request: HttpRequest, method: &str) -> Result<Reply, Failure> {
        let exchange = async {
            let (head, body) = self.http.execute(request).await?.into_parts();
            body.bytes().await.map(|body| (head.status.as_u16(), Reply { headers: head.headers, body }))
        };
        let (status, reply) = exchange.await.map_err(|error| {
            let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
            let cause = causes.last().map(ToString::to_string).unwrap_or_default();
            let is_away = matches!(error.kind(), HttpErrorKind::Connect | HttpErrorKind::Timeout);
            let message = format!("{} does not answer: {cause}", self.access.base);
            Failure(io::Error::other(message), if is_away { CONNECT_RETRIES } else { u32::MAX })
        })?;
        // A copy can fail after its status has been sent.
        let is_late = || method != "GET" && reply.xml().is_ok_and(|xml| xml.root_element().has_tag_name("Error"));
        if (200..300).contains(&status) && !is_late() {
            return Ok(reply);
        }
        // The code alone: the message that goes with it may quote a key or a token.
        let code = reply.field("Code").unwrap_or_else(|_| format!("status {status}"));
        let (kind, advice) = match (status, reply.header("x-amz-bucket-region")) {
            (_, Some(region)) if region != self.access.region => {
                (ErrorKind::Other, format!("; set fs.s3a.endpoint.region={region}"))
            }
            (404 | 416, _) if code != "NoSuchBucket" => (ErrorKind::NotFound, String::new()),
            (401 | 403, _) => {
                (ErrorKind::PermissionDenied, "; check the credentials and the bucket's policy".to_owned())
            }
            _ => (ErrorKind::Other, String::new()),
        };
        let is_passing = matches!(status, 200 | 408 | 429 | 500 | 502..=504) || code == "RequestTimeout";
        Err(Failure(io::Error::new(kind, format!("S3 answers {code}{advice}")), if is_passing { u32::MAX } else { 0 }))
    }
}
