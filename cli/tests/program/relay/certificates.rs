//! An authority of the test's own, and the certificates that it issues to the relay.

use flagkeel::reqwest::tls::TlsInfo;
use flagkeel::reqwest::{Certificate, Client};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};

use super::Relay;
use super::caller::RUNTIME;
use crate::support::Folder;

pub(super) const TLS: &str = "tls = { certificate = 'cert.pem', key = 'key.pem' }\n";

pub(super) struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    /// Saves its own certificate as `ca.pem`.
    pub(super) fn new(folder: &Folder) -> Self {
        let mut own = CertificateParams::default();
        own.distinguished_name.push(DnType::CommonName, "authority");
        own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        own.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let issuer = CertifiedIssuer::self_signed(own, KeyPair::generate().unwrap()).unwrap();
        folder.save("ca.pem", issuer.pem());
        Self(issuer)
    }

    /// Saves a new certificate and its key where [`TLS`] has them, and gives the certificate.
    pub(super) fn issue(&self, folder: &Folder) -> Vec<u8> {
        let mut server = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        server.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate().unwrap();
        let certificate = server.signed_by(&key, &self.0).unwrap();
        folder.save("cert.pem", certificate.pem());
        folder.save("key.pem", key.serialize_pem());
        certificate.der().to_vec()
    }

    pub(super) fn https(&self) -> Client {
        let roots = [Certificate::from_der(self.0.der()).unwrap()];
        let builder = Client::builder().no_proxy().tls_backend_rustls();
        builder
            .tls_certs_only(roots)
            .tls_info(true)
            .build()
            .unwrap()
    }

    /// The certificate that a new connection is shown.
    pub(super) fn shown_by(&self, relay: &Relay) -> Vec<u8> {
        let request = self.https().get(format!("{}/status", relay.url));
        let response = RUNTIME.block_on(async { request.send().await }).unwrap();
        let tls = response.extensions().get::<TlsInfo>().unwrap();
        tls.peer_certificate().unwrap().to_vec()
    }
}
