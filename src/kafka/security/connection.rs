//! What each of tailsift's own connections does before its first request.

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::hints::Explainer;
use super::oidc::Oidc;
use super::properties::{Mechanism, Properties};
use super::sasl::{Exchange, Password, SaslSession};
use super::tls::Tls;
use super::token_source::TokenSource;
use crate::kafka::{Error, KafkaSettings, Result};

/// A connection to a broker, with or without TLS.
pub trait BrokerStream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> BrokerStream for T {}

/// The certificates and credentials for one cluster.
pub struct Security {
    tls: Option<Tls>,
    password: Option<Password>,
    tokens: Option<TokenSource>,
    explainer: Explainer,
}

impl Security {
    /// Reads the certificate files.
    pub fn new(settings: &KafkaSettings) -> Result<Self> {
        let properties = Properties { brokers: &settings.brokers, all: &settings.properties };
        let refused = |reason| Error::Refused(format!("kafka.properties: {reason}"));
        let tls = properties.uses_tls().then(|| Tls::new(properties)).transpose();
        let tokens = TokenSource::shared(properties).map_err(refused)?;
        Ok(Self {
            tls: tls.map_err(|error| refused(format!("{error:#}")))?,
            password: Password::new(properties).map_err(refused)?,
            explainer: Explainer::new(properties, tokens.clone()),
            tokens,
        })
    }

    /// TLS if `security.protocol` asks for it, and otherwise the socket itself.
    pub async fn encrypt(&self, socket: TcpStream, host: &str) -> Result<Box<dyn BrokerStream>> {
        let Some(tls) = &self.tls else { return Ok(Box::new(socket)) };
        let explain = |reason: &str| format!("{host}: {}", self.explain(reason));
        match tls.connect(socket, host).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(Error::Refused(reason)) => Err(Error::Refused(explain(&reason))),
            Err(error) => Err(Error::Unavailable(explain(&error.to_string()))),
        }
    }

    /// Nothing without SASL. It may wait for a token.
    pub async fn begin_sasl(&self) -> Result<Option<SaslSession>> {
        let exchange = match (&self.tokens, &self.password) {
            (Some(tokens), _) => Exchange::Token(tokens.current().await?),
            (None, Some(password)) => password.begin(),
            (None, None) => return Ok(None),
        };
        Ok(Some(SaslSession::new(exchange, self.explainer.clone())))
    }

    /// A broker's or a socket's error text, without secrets and with the likely remedy.
    pub fn explain(&self, reason: &str) -> String {
        self.explainer.explain(reason)
    }
}

/// Says what the properties lack for SASL. Makes no connection and reads no file.
pub fn check_sasl(settings: &KafkaSettings) -> Result<(), String> {
    let properties = Properties { brokers: &settings.brokers, all: &settings.properties };
    match properties.mechanism()? {
        Some(Mechanism::Oidc) => Oidc::new(properties).map(drop),
        Some(Mechanism::MskIam) => super::msk::region(properties.brokers).map(drop),
        _ => Password::new(properties).map(drop),
    }
}
