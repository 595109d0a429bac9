use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use stair_api::{Error, ErrorKind, Result};
use stair_config::Tls;
use tokio_rustls::TlsAcceptor;

/// Must run before the first outgoing TLS connection. A second call changes nothing.
pub fn install_crypto_provider() {
    let _ = create_crypto_provider().install_default();
}

#[allow(deprecated)] // Ring has no post-quantum key exchange.
fn create_crypto_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub fn build_acceptor(root: &Path, tls: &Tls) -> Result<TlsAcceptor> {
    let chain = CertificateDer::pem_file_iter(root.join(&tls.certificate)).and_then(Iterator::collect);
    let chain = chain.map_err(|error| build_file_error(&tls.certificate, error))?;
    let key = PrivateKeyDer::from_pem_file(root.join(&tls.key)).map_err(|error| build_file_error(&tls.key, error))?;
    let config = rustls::ServerConfig::builder_with_provider(create_crypto_provider().into())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    Ok(Arc::new(config.map_err(|error| build_file_error(&tls.certificate, error))?).into())
}

fn build_file_error(file: &Path, cause: impl Display) -> Error {
    ErrorKind::Invalid.error(format!("cannot use {} for TLS: {cause}", file.display()))
}
