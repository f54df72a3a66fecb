//! TLS for tailsift's own connections. Each `ssl.*` property means what it means to librdkafka.

use std::fs;
use std::path::Path;
use std::pin::Pin;

use anyhow::{Context, ensure};
use openssl::error::ErrorStack;
use openssl::pkcs12::Pkcs12;
use openssl::pkey::PKey;
use openssl::ssl::{Ssl, SslContext, SslContextBuilder, SslMethod, SslMode, SslVerifyMode};
use openssl::x509::X509;
use openssl::x509::verify::X509VerifyFlags;
use tokio::net::TcpStream;
use tokio_openssl::SslStream;

use super::hints::{ANOTHER_HOST, HANDSHAKE_FAILED, UNVERIFIED};
use super::properties::Properties;
use crate::kafka::settings::FALSE;
use crate::kafka::{Error, Result};

/// Where `ssl.ca.location = "probe"` looks, in order.
const CA_BUNDLES: [&str; 4] = [
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
    "/etc/ssl/certs/ca-certificates.crt",
];
/// OpenSSL's `X509_V_ERR_HOSTNAME_MISMATCH` and `X509_V_ERR_IP_ADDRESS_MISMATCH`.
const HOST_MISMATCHES: [i32; 2] = [62, 64];

/// The client's side of TLS, with its certificates loaded.
pub struct Tls {
    context: SslContext,
    checks_host: bool,
}

impl Tls {
    pub fn new(properties: Properties) -> anyhow::Result<Self> {
        let mut context = SslContext::builder(SslMethod::tls_client())?;
        // An asynchronous write is tried again later, and perhaps from another buffer.
        context.set_mode(SslMode::ACCEPT_MOVING_WRITE_BUFFER | SslMode::ENABLE_PARTIAL_WRITE);
        let is_lenient = properties.is_one_of("enable.ssl.certificate.verification", &FALSE);
        context.set_verify(if is_lenient { SslVerifyMode::NONE } else { SslVerifyMode::PEER });
        let has_own_cas = properties.non_empty("ssl.ca.location").is_some()
            || properties.non_empty("ssl.ca.pem").is_some();
        if !has_own_cas {
            context.set_default_verify_paths()?;
        }
        for name in PROPERTIES {
            if let Some(value) = properties.non_empty(name) {
                apply(&mut context, name, value, properties).context(name)?;
            }
        }
        let checks_host = !properties.is_one_of("ssl.endpoint.identification.algorithm", &["none"]);
        Ok(Self { context: context.build(), checks_host })
    }

    pub async fn connect(&self, socket: TcpStream, host: &str) -> Result<SslStream<TcpStream>> {
        // The cluster chooses the name, and the openssl crate panics at a NUL in it.
        let host = &host.replace('\0', " ");
        let stream = self.session_for(host).and_then(|session| SslStream::new(session, socket));
        let failed = |reason: &dyn std::fmt::Display| format!("{HANDSHAKE_FAILED}: {reason}");
        let mut stream = stream.map_err(|error| Error::Refused(failed(&error)))?;
        let Err(error) = Pin::new(&mut stream).connect().await else { return Ok(stream) };
        let cause = error.ssl_error().and_then(|stack| stack.errors().first()?.reason());
        let verdict = stream.ssl().verify_result();
        Err(match cause {
            Some(UNVERIFIED) if HOST_MISMATCHES.contains(&verdict.as_raw()) => {
                Error::Refused(ANOTHER_HOST.into())
            }
            Some(UNVERIFIED) => Error::Refused(failed(&format!("{UNVERIFIED}: {verdict}"))),
            Some(cause) if !cause.contains("unexpected eof") => Error::Refused(failed(&cause)),
            // A broker that stops hangs up just as one without TLS does.
            _ => Error::Unavailable(failed(&error)),
        })
    }

    fn session_for(&self, host: &str) -> Result<Ssl, ErrorStack> {
        // A certificate has no brackets or zone in an IPv6 address, and no dot at the end of a name.
        let host = host.trim_matches(['[', ']']).trim_end_matches('.');
        let host = host.split_once('%').map_or(host, |(address, _zone)| address);
        let mut session = Ssl::new(&self.context)?;
        match host.parse() {
            Ok(address) if self.checks_host => session.param_mut().set_ip(address)?,
            Ok(_) => {}
            Err(_) => {
                session.set_hostname(host)?;
                if self.checks_host {
                    session.param_mut().set_host(host)?;
                }
            }
        }
        Ok(session)
    }
}

/// Of two properties that give the same thing, the later one wins. CA certificates add up.
const PROPERTIES: [&str; 11] = [
    "ssl.cipher.suites",
    "ssl.curves.list",
    "ssl.sigalgs.list",
    "ssl.ca.location",
    "ssl.ca.pem",
    "ssl.crl.location",
    "ssl.certificate.location",
    "ssl.certificate.pem",
    "ssl.key.location",
    "ssl.key.pem",
    "ssl.keystore.location",
];

fn apply(
    context: &mut SslContextBuilder,
    name: &str,
    value: &str,
    properties: Properties,
) -> anyhow::Result<()> {
    let path = Path::new(value);
    match name {
        "ssl.cipher.suites" => context.set_cipher_list(value)?,
        "ssl.curves.list" => context.set_groups_list(value)?,
        "ssl.sigalgs.list" => context.set_sigalgs_list(value)?,
        "ssl.ca.location" if value == "probe" => {
            match CA_BUNDLES.iter().find(|bundle| Path::new(bundle).is_file()) {
                Some(bundle) => context.set_ca_file(bundle)?,
                None => context.set_default_verify_paths()?,
            }
        }
        "ssl.ca.location" if path.is_dir() => context.load_verify_locations(None, Some(path))?,
        "ssl.ca.location" => context.set_ca_file(path)?,
        "ssl.ca.pem" => {
            for certificate in certificates(value)? {
                context.cert_store_mut().add_cert(certificate)?;
            }
        }
        "ssl.crl.location" => {
            context.load_verify_locations(Some(path), None)?;
            context.cert_store_mut().set_flags(X509VerifyFlags::CRL_CHECK)?;
        }
        "ssl.certificate.location" => context.set_certificate_chain_file(path)?,
        "ssl.certificate.pem" => set_chain(context, certificates(value)?)?,
        "ssl.key.location" | "ssl.key.pem" => {
            let pem = if name == "ssl.key.pem" { value.into() } else { fs::read(path)? };
            // Without any password, OpenSSL would ask for one on the terminal.
            let password = properties.get("ssl.key.password").unwrap_or_default();
            let key = PKey::private_key_from_pem_passphrase(&pem, password.as_bytes());
            let key = key.context("this is no key in PEM format, or ssl.key.password is wrong")?;
            context.set_private_key(&key)?;
            context.check_private_key()?;
        }
        _ => {
            let password = properties.get("ssl.keystore.password").unwrap_or_default();
            let store = Pkcs12::from_der(&fs::read(path)?)?.parse2(password);
            let store = store.context("ssl.keystore.password does not open it")?;
            set_chain(context, store.cert.into_iter().chain(store.ca.into_iter().flatten()))?;
            context.set_private_key(&*store.pkey.context("it holds no key")?)?;
            context.check_private_key()?;
        }
    }
    Ok(())
}

fn certificates(pem: &str) -> anyhow::Result<Vec<X509>> {
    let certificates = X509::stack_from_pem(pem.as_bytes())?;
    ensure!(!certificates.is_empty(), "it holds no certificate in PEM format");
    Ok(certificates)
}

/// The first certificate is the client's own.
fn set_chain(
    context: &mut SslContextBuilder,
    chain: impl IntoIterator<Item = X509>,
) -> Result<(), ErrorStack> {
    let mut chain = chain.into_iter();
    if let Some(own) = chain.next() {
        context.set_certificate(&own)?;
    }
    chain.try_for_each(|issuer| context.add_extra_chain_cert(issuer))
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use openssl::asn1::Asn1Time;
    use openssl::ec::{EcGroup, EcKey};
    use openssl::hash::MessageDigest;
    use openssl::nid::Nid;
    use openssl::pkey::Private;
    use openssl::ssl::{NameType, SslAcceptor, SslVersion};
    use openssl::x509::X509Name;
    use openssl::x509::extension::SubjectAlternativeName;

    use super::*;

    fn self_signed() -> Result<(X509, PKey<Private>), ErrorStack> {
        let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)?;
        let key = PKey::from_ec_key(EcKey::generate(&curve)?)?;
        let mut name = X509Name::builder()?;
        name.append_entry_by_text("CN", "test")?;
        let (name, mut builder) = (name.build(), X509::builder()?);
        builder.set_version(2)?;
        builder.set_subject_name(&name)?;
        builder.set_issuer_name(&name)?;
        builder.set_pubkey(&key)?;
        builder.set_not_before(&*Asn1Time::from_unix(0)?)?;
        builder.set_not_after(&*Asn1Time::days_from_now(1)?)?;
        let mut hosts = SubjectAlternativeName::new();
        hosts.dns("broker.test").ip("127.0.0.1").ip("::1");
        builder.append_extension(hosts.build(&builder.x509v3_context(None, None))?)?;
        builder.sign(&key, MessageDigest::sha256())?;
        Ok((builder.build(), key))
    }

    /// Connects to a new server on loopback as if it were `host`, and returns the name that the
    /// server was asked for. `PEM` and `FILE` as values stand for the server's certificate.
    fn handshake(host: &str, properties: &[(&str, &str)]) -> Result<Option<String>> {
        let (certificate, key) = self_signed().unwrap();
        let pem = String::from_utf8(certificate.to_pem().unwrap()).unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, &pem).unwrap();
        let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
        // A list of ciphers has no say in TLS 1.3.
        acceptor.set_max_proto_version(Some(SslVersion::TLS1_2)).unwrap();
        acceptor.set_certificate(&certificate).unwrap();
        acceptor.set_private_key(&key).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let server = std::thread::spawn(move || {
            let stream = acceptor.build().accept(listener.accept().unwrap().0).ok()?;
            stream.ssl().servername(NameType::HOST_NAME).map(String::from)
        });
        let expand = |value| match value {
            "PEM" => pem.clone(),
            "FILE" => file.path().display().to_string(),
            other => other.into(),
        };
        let all = properties.iter().map(|&(name, value)| (name.into(), expand(value))).collect();
        let tls = Tls::new(Properties { brokers: "", all: &all }).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        let socket = runtime.block_on(TcpStream::connect(address)).unwrap();
        let _stream = runtime.block_on(tls.connect(socket, host))?;
        Ok(server.join().unwrap())
    }

    const TRUST: (&str, &str) = ("ssl.ca.pem", "PEM");

    #[test]
    fn the_certificate_must_list_the_host_and_only_a_name_is_sent_to_the_server() {
        assert_eq!(handshake("broker.test.", &[TRUST]), Ok(Some("broker.test".into())));
        for address in ["127.0.0.1", "[::1]"] {
            assert_eq!(handshake(address, &[TRUST]), Ok(None));
        }
        for other in ["other.test", "127.0.0.2", "broker.test\0"] {
            assert_eq!(handshake(other, &[TRUST]), Err(Error::Refused(ANOTHER_HOST.into())));
        }
        assert!(handshake("", &[TRUST]).is_err());
    }

    #[test]
    fn each_restriction_refuses_a_server_that_does_not_meet_it() {
        let any_host = ("ssl.endpoint.identification.algorithm", "none");
        for (properties, words) in [
            (&[][..], UNVERIFIED),
            (&[("ssl.ca.location", "probe")], UNVERIFIED),
            (&[any_host], UNVERIFIED),
            (&[TRUST, ("ssl.crl.location", "FILE")], "CRL"),
            (&[TRUST, ("ssl.cipher.suites", "ECDHE-RSA-AES128-GCM-SHA256")], HANDSHAKE_FAILED),
            (&[TRUST, ("ssl.curves.list", "P-384")], HANDSHAKE_FAILED),
            (&[TRUST, ("ssl.sigalgs.list", "RSA+SHA256")], HANDSHAKE_FAILED),
        ] {
            let error = handshake("broker.test", properties).unwrap_err();
            assert!(matches!(&error, Error::Refused(text) if text.contains(words)), "{error:?}");
        }
        assert!(handshake("other.test", &[TRUST, any_host]).is_ok());
        assert!(handshake("other.test", &[("enable.ssl.certificate.verification", "F")]).is_ok());
    }
}
