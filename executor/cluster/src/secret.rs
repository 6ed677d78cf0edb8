//! The cluster's secret, as a key for TLS.
//!
//! Every machine makes the same key from it, and trusts only a certificate that this key has signed. So both ends of each
//! connection prove the secret, it never travels, and there are no certificates to hand out.

use std::fmt::Display;
use std::sync::Arc;

use argon2::Argon2;
use rcgen::{CertificateParams, KeyPair};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{PrivateKeyDer, ServerName};
use rustls::server::WebPkiClientVerifier;
use rustls::version::TLS13;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use skep_schemas::secrets::CLUSTER_SECRET;
use skep_schemas::{Error, Result};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};
use tonic::transport::{Certificate, ClientTlsConfig, Identity, ServerTlsConfig};

/// Anyone who connects sees the public key, and can try guesses against it.
const LEAST_LETTERS: usize = 16;
/// The name in the certificate, whatever the host.
const NAME: &str = "skep";
const SALT: &[u8] = b"skep cluster key";
/// In PKCS #8, what comes before the seed of an Ed25519 key (RFC 8410).
const KEY_START: [u8; 16] = [0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20];

#[derive(Clone)]
pub struct Secret {
    acceptor: TlsAcceptor,
    connector: TlsConnector,
    pub(crate) flight_server: ServerTlsConfig,
    pub(crate) flight_client: ClientTlsConfig,
}

/// For all of Skep's TLS, as the S3 client has it. It is deprecated only for having no post-quantum key exchange.
#[allow(deprecated)]
pub fn tls_provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn unusable(cause: impl Display) -> Error {
    Error::internal(format!("cannot make a key of {CLUSTER_SECRET}: {cause}"))
}

impl Secret {
    pub fn from_environment() -> Result<Self> {
        let secret = std::env::var(CLUSTER_SECRET).unwrap_or_default();
        if secret.trim().len() < LEAST_LETTERS {
            let error =
                Error::invalid(format!("a cluster needs {CLUSTER_SECRET}, of {LEAST_LETTERS} characters or more"));
            return Err(error.hint("give all its machines the same, such as the output of `openssl rand -hex 32`"));
        }
        let mut seed = [0; 32];
        Argon2::default().hash_password_into(secret.trim().as_bytes(), SALT, &mut seed).map_err(unusable)?;
        let key = KeyPair::try_from([&KEY_START[..], &seed].concat()).map_err(unusable)?;
        let certificate =
            CertificateParams::new([NAME.to_owned()]).and_then(|it| it.self_signed(&key)).map_err(unusable)?;

        let (chain, private) = (vec![certificate.der().clone()], || PrivateKeyDer::Pkcs8(key.serialize_der().into()));
        let mut roots = RootCertStore::empty();
        roots.add(certificate.der().clone()).map_err(unusable)?;
        let provider = tls_provider();
        let verifier = WebPkiClientVerifier::builder_with_provider(Arc::new(roots.clone()), provider.clone()).build();
        let server = ServerConfig::builder_with_provider(provider.clone()).with_protocol_versions(&[&TLS13]);
        let server = server.map_err(unusable)?.with_client_cert_verifier(verifier.map_err(unusable)?);
        let server = server.with_single_cert(chain.clone(), private());
        let client = ClientConfig::builder_with_provider(provider).with_protocol_versions(&[&TLS13]);
        let client = client.map_err(unusable)?.with_root_certificates(roots).with_client_auth_cert(chain, private());
        let root = Certificate::from_pem(certificate.pem());
        let identity = Identity::from_pem(certificate.pem(), key.serialize_pem());
        Ok(Self {
            acceptor: Arc::new(server.map_err(unusable)?).into(),
            connector: Arc::new(client.map_err(unusable)?).into(),
            flight_server: ServerTlsConfig::new().identity(identity.clone()).client_ca_root(root.clone()),
            flight_client: ClientTlsConfig::new().identity(identity).ca_certificate(root).domain_name(NAME),
        })
    }

    pub(crate) async fn accept(&self, stream: TcpStream) -> std::io::Result<server::TlsStream<TcpStream>> {
        stream.set_nodelay(true)?;
        self.acceptor.accept(stream).await
    }

    /// Fails with `Denied` if the other end has another secret.
    pub(crate) async fn connect(&self, stream: TcpStream, address: &str) -> Result<client::TlsStream<TcpStream>> {
        let name = ServerName::try_from(NAME).map_err(unusable)?;
        let _ = stream.set_nodelay(true);
        self.connector.connect(name, stream).await.map_err(|cause| {
            match cause.get_ref().and_then(|cause| cause.downcast_ref()) {
                Some(rustls::Error::InvalidCertificate(_)) => {
                    Error::denied(format!("{address} does not have this {CLUSTER_SECRET}"))
                }
                _ => Error::io("join", address.as_ref(), cause).hint("name the server's skep.cluster.port"),
            }
        })
    }
}
