//! Where a bucket is and who asks, from Hadoop's `fs.s3a.*` keys and then from AWS's environment variables.

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredentialProvider};
use skep_schemas::{Error, Result};

use crate::Config;

pub(super) struct Access {
    /// The bucket's URL.
    pub base: String,
    pub region: String,
    /// None for anonymous requests.
    pub credentials: Option<AwsCredentialProvider>,
    /// The headers for a new object.
    pub encryption: Vec<(&'static str, String)>,
    pub retries: u32,
}

struct Keys<'a> {
    config: &'a Config,
    bucket: &'a str,
}

impl Keys<'_> {
    /// The bucket's own value comes first.
    fn hadoop(&self, name: &str) -> Option<&str> {
        let own = self.config.get(&format!("fs.s3a.bucket.{}.{name}", self.bucket));
        own.or_else(|| self.config.get(&format!("fs.s3a.{name}")))
    }

    fn either(&self, name: &str, variables: &[&str]) -> Option<&str> {
        self.hadoop(name).or_else(|| variables.iter().find_map(|variable| self.config.get(variable)))
    }

    fn is(&self, name: &str, value: &str) -> bool {
        self.hadoop(name).is_some_and(|given| given.eq_ignore_ascii_case(value))
    }

    /// Each choice is whole, so the library never falls back on asking the machine's metadata address.
    fn credentials(&self, region: &str) -> Result<Option<AwsCredentialProvider>> {
        let provider = self.hadoop("aws.credentials.provider").unwrap_or_default();
        let variable = |name| self.config.get(name);
        let keys = |id, secret, token: Option<_>| {
            let pair = [(Key::AccessKeyId, id?), (Key::SecretAccessKey, secret?)];
            Some(pair.into_iter().chain(token.map(|token| (Key::Token, token))).collect::<Vec<(Key, &str)>>())
        };
        let variables = |names: &[(Key, &'static str)]| {
            names.iter().map(|(key, name)| Some((*key, variable(name)?))).collect::<Option<Vec<_>>>()
        };
        if provider.ends_with("AnonymousAWSCredentialsProvider") && !provider.contains(',') {
            return Ok(None);
        }
        let chosen = keys(self.hadoop("access.key"), self.hadoop("secret.key"), self.hadoop("session.token"))
            .or_else(|| {
                keys(variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"), variable("AWS_SESSION_TOKEN"))
            })
            .or_else(|| {
                variables(&[(Key::WebIdentityTokenFile, "AWS_WEB_IDENTITY_TOKEN_FILE"), (Key::RoleArn, "AWS_ROLE_ARN")])
            })
            .or_else(|| variables(&[(Key::ContainerCredentialsRelativeUri, "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")]))
            .or_else(|| {
                variables(&[
                    (Key::ContainerCredentialsFullUri, "AWS_CONTAINER_CREDENTIALS_FULL_URI"),
                    (Key::ContainerAuthorizationTokenFile, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
                ])
            })
            .or_else(|| ["IAMInstance", "InstanceProfile"].iter().any(|name| provider.contains(name)).then(Vec::new));
        let Some(chosen) = chosen else {
            return Err(Error::denied(format!("there are no credentials for the bucket {}", self.bucket)).hint(
                "start Skep with fs.s3a.access.key and fs.s3a.secret.key, or AWS_ACCESS_KEY_ID and \
                 AWS_SECRET_ACCESS_KEY; for the machine's role, with \
                 fs.s3a.aws.credentials.provider=IAMInstanceCredentialsProvider",
            ));
        };
        // The library panics on what cannot go in a header.
        if chosen.iter().any(|(_, value)| value.contains(char::is_control)) {
            return Err(Error::invalid(format!("the credentials for {} hold a control character", self.bucket)));
        }
        let builder = AmazonS3Builder::new().with_bucket_name(self.bucket).with_region(region);
        let store = chosen.into_iter().fold(builder, |builder, (key, value)| builder.with_config(key, value)).build();
        Ok(Some(store.map_err(|cause| Error::invalid(cause.to_string()))?.credentials().clone()))
    }

    fn encryption(&self) -> Result<Vec<(&'static str, String)>> {
        const HEADER: &str = "x-amz-server-side-encryption";
        let key = self.hadoop("encryption.key").or(self.hadoop("server-side-encryption.key"));
        let key = key.map(|key| ("x-amz-server-side-encryption-aws-kms-key-id", key.to_owned()));
        match self.hadoop("encryption.algorithm").or(self.hadoop("server-side-encryption-algorithm")) {
            None => Ok(Vec::new()),
            Some("AES256" | "SSE-S3") => Ok(vec![(HEADER, "AES256".to_owned())]),
            Some("SSE-KMS") => Ok([(HEADER, "aws:kms".to_owned())].into_iter().chain(key).collect()),
            Some(other) => {
                Err(Error::unsupported(format!("Skep cannot encrypt with {other}")).hint("use AES256 or SSE-KMS"))
            }
        }
    }
}

impl Access {
    pub(super) fn new(config: &Config, bucket: &str) -> Result<Self> {
        let keys = Keys { config, bucket };
        let endpoint = keys.either("endpoint", &["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"]);
        let named = endpoint.and_then(|endpoint| {
            let host = endpoint.rsplit("://").next()?.strip_prefix("s3")?.get(1..)?;
            Some(host.split_once(".amazonaws.com")?.0).filter(|region| !region.contains('.'))
        });
        let region = keys.hadoop("endpoint.region").or(named).or(config.get("AWS_REGION"));
        let region = region.or(config.get("AWS_DEFAULT_REGION")).unwrap_or("us-east-1").to_owned();
        let endpoint = endpoint.map_or_else(|| format!("s3.{region}.amazonaws.com"), str::to_owned);
        let scheme = if keys.is("connection.ssl.enabled", "false") { "http" } else { "https" };
        let (scheme, host) = endpoint.split_once("://").unwrap_or((scheme, &endpoint));
        let host = host.trim_end_matches('/');
        if host.contains(['@', '?', '#']) || !region.chars().all(|c| c.is_ascii_graphic()) {
            return Err(Error::invalid(format!("the endpoint or the region of {bucket} is not valid"))
                .hint("write an endpoint as https://HOST:PORT"));
        }
        // Only AWS is sure to have a host name for each bucket, and its certificates cover none with a point.
        let has_own_host = !keys.is("path.style.access", "true")
            && !bucket.contains(|c: char| matches!(c, '.' | '_' | 'A'..='Z'))
            && (host.contains(".amazonaws.com") || keys.is("path.style.access", "false"));
        Ok(Self {
            base: if has_own_host {
                format!("{scheme}://{bucket}.{host}")
            } else {
                format!("{scheme}://{host}/{bucket}")
            },
            credentials: keys.credentials(&region)?,
            encryption: keys.encryption()?,
            retries: keys.hadoop("retry.limit").and_then(|limit| limit.parse().ok()).unwrap_or(12),
            region,
        })
    }
}
