//! TLS: the certificate with which a server's ports speak it.

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use skep_cluster::tls_provider;
use skep_schemas::settings::{TLS_CERTIFICATE, TLS_KEY};
use skep_schemas::{Error, Result, Settings};

/// None unless the settings name a certificate.
pub fn configuration(settings: &Settings) -> Result<Option<ServerConfig>> {
    let (certificate, key) = (settings.get(&TLS_CERTIFICATE), settings.get(&TLS_KEY));
    match (certificate.is_empty(), key.is_empty()) {
        (true, true) => return Ok(None),
        (false, false) => {}
        _ => return Err(Error::invalid(format!("TLS needs both {} and {}", TLS_CERTIFICATE.key, TLS_KEY.key))),
    }
    let chain = CertificateDer::pem_file_iter(&certificate).and_then(Iterator::collect);
    let chain =
        chain.map_err(|cause| Error::invalid(format!("cannot read a certificate from {certificate}: {cause}")))?;
    // The cause could quote a line of the key.
    let private = PrivateKeyDer::from_pem_file(&key)
        .map_err(|_| Error::invalid(format!("cannot read a private key in PEM from {key}")))?;
    let builder = ServerConfig::builder_with_provider(tls_provider()).with_safe_default_protocol_versions();
    let configuration = builder.and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, private));
    configuration.map(Some).map_err(|cause| Error::invalid(format!("cannot use {certificate} with {key}: {cause}")))
}

/// For a client: it trusts the system's authorities, or those in `SSL_CERT_FILE`.
pub fn client() -> ureq::tls::TlsConfig {
    let roots = rustls_native_certs::load_native_certs().certs;
    let roots = roots.iter().map(|root| ureq::tls::Certificate::from_der(root).to_owned());
    ureq::tls::TlsConfig::builder().root_certs(roots.into()).unversioned_rustls_crypto_provider(tls_provider()).build()
}
