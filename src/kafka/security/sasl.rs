//! The messages of PLAIN, SCRAM and OAUTHBEARER, without I/O.

use std::sync::Arc;

use rsasl::prelude::{Mechname, SASLClient, SASLConfig, Session};

use super::hints::{Explainer, SIGN_IN_FAILED};
use super::properties::{Mechanism, Properties};
use super::token::Token;
use crate::kafka::{Error, Result};

/// Hashing blocks the thread. This is librdkafka's limit too, and Kafka's own is 16,384.
const MAX_SCRAM_ITERATIONS: u32 = 1_000_000;

/// A user name and a password, and the mechanism that presents them.
pub struct Password {
    mechanism: Mechanism,
    config: Arc<SASLConfig>,
}

impl Password {
    /// Nothing if the mechanism uses no password.
    pub fn new(properties: Properties) -> Result<Option<Self>, String> {
        let mechanism = match properties.mechanism()? {
            None | Some(Mechanism::Oidc | Mechanism::MskIam) => return Ok(None),
            Some(mechanism) => mechanism,
        };
        let user = properties.require("sasl.username", mechanism)?;
        let password = properties.require("sasl.password", mechanism)?;
        // Like Kafka, rsasl's client takes the password's bytes as they are, without SASLprep.
        let config = SASLConfig::with_credentials(None, user.into(), password.into());
        Ok(Some(Self { mechanism, config: config.map_err(|error| error.to_string())? }))
    }

    pub fn begin(&self) -> Exchange {
        let name = Mechname::parse(self.mechanism.name().as_bytes()).expect("the name is valid");
        let session = SASLClient::new(self.config.clone()).start_suggested(&[name]);
        Exchange::Password(self.mechanism, session.expect("rsasl is built with this mechanism"))
    }
}

/// How far a sign-in has come.
pub enum Exchange {
    Password(Mechanism, Session),
    Token(Arc<Token>),
    /// The last message is sent. Only a broker that rejects it has more to say.
    Sent,
    Ended,
}

/// One sign-in on one connection.
pub struct SaslSession {
    mechanism: Mechanism,
    exchange: Exchange,
    explainer: Explainer,
}

impl SaslSession {
    pub(super) fn new(exchange: Exchange, explainer: Explainer) -> Self {
        let mechanism = match exchange {
            Exchange::Password(mechanism, _) => mechanism,
            _ => Mechanism::Oidc,
        };
        Self { mechanism, exchange, explainer }
    }

    /// The name for SaslHandshake.
    pub fn mechanism(&self) -> &'static str {
        self.mechanism.name()
    }

    /// Takes `None` first, and then each answer of the broker. Gives the next message, or `None`
    /// when the sign-in is complete.
    pub fn step(&mut self, challenge: Option<&[u8]>) -> Result<Option<Vec<u8>>> {
        self.advance(challenge).map_err(|reason| {
            Error::Refused(self.explainer.explain(&format!("{SIGN_IN_FAILED}: {reason}")))
        })
    }

    fn advance(&mut self, challenge: Option<&[u8]>) -> Result<Option<Vec<u8>>, String> {
        match std::mem::replace(&mut self.exchange, Exchange::Ended) {
            Exchange::Password(mechanism, mut session) => {
                if challenge.is_some_and(|challenge| !is_safe_for_scram(challenge)) {
                    return Err("the broker's answer is not valid SCRAM".into());
                }
                let mut message = Vec::new();
                let state = session.step(challenge, &mut message);
                let state = state.map_err(|error| error.to_string())?;
                if state.is_running() {
                    self.exchange = Exchange::Password(mechanism, session);
                } else if state.has_sent_message() {
                    self.exchange = Exchange::Sent;
                }
                Ok(state.has_sent_message().then_some(message))
            }
            Exchange::Token(token) => {
                self.exchange = Exchange::Sent;
                // RFC 7628, section 3.1.
                let mut message = format!("n,,\x01auth=Bearer {}\x01", token.value);
                for (key, value) in &token.extensions {
                    message += &format!("{key}={value}\x01");
                }
                Ok(Some((message + "\x01").into()))
            }
            Exchange::Sent => match challenge {
                None | Some([]) => Ok(None),
                Some(reason) => Err(String::from_utf8_lossy(reason).into()),
            },
            Exchange::Ended => Err("the broker went on after the last message".into()),
        }
    }
}

/// rsasl panics at an attribute of under two bytes, and hashes as often as it is told to.
fn is_safe_for_scram(challenge: &[u8]) -> bool {
    String::from_utf8_lossy(challenge).split(',').all(|attribute| match attribute.split_once('=') {
        Some(("i", count)) => count.parse().is_ok_and(|n: u32| n <= MAX_SCRAM_ITERATIONS),
        Some((name, _)) => !name.is_empty(),
        None => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn session(mechanism: &str, password: &str) -> SaslSession {
        let all = [
            ("security.protocol", "sasl_ssl"),
            ("sasl.mechanisms", mechanism),
            ("sasl.username", "u"),
            ("sasl.password", password),
        ];
        let all = all.map(|(name, value)| (name.into(), value.into())).into();
        let properties = Properties { brokers: "", all: &all };
        let exchange = Password::new(properties).unwrap().unwrap().begin();
        SaslSession::new(exchange, Explainer::new(properties, None))
    }

    #[test]
    fn plain_sends_the_password_as_librdkafka_does() {
        let mut session = session("PLAIN", " Ⅸ\u{ad}é ");
        assert_eq!(session.step(None), Ok(Some("\0u\0Ⅸ\u{ad}é ".into())));
        assert_eq!(session.step(Some(b"")), Ok(None));
    }

    #[test]
    fn a_bad_scram_answer_is_an_error_wherever_it_is_cut() {
        let started = || {
            let mut session = session("SCRAM-SHA-256", "p");
            let first = String::from_utf8(session.step(None).unwrap().unwrap()).unwrap();
            (session, format!("r={}x,s=c2FsdA==,i=1", first.split_once(",r=").unwrap().1))
        };
        for cut in 0..started().1.len() {
            let (mut session, answer) = started();
            assert!(session.step(Some(&answer.as_bytes()[..cut])).is_err(), "cut at {cut}");
            assert!(session.step(Some(answer.as_bytes())).is_err());
        }
        let (mut session, answer) = started();
        assert!(session.step(Some(format!("{answer}000000000").as_bytes())).is_err());
        // A broker that does not know the password cannot prove that it does.
        for proof in ["", "v", "v=", "v=AAAA", "e=other-error", "x=1"] {
            let (mut session, answer) = started();
            assert!(session.step(Some(answer.as_bytes())).unwrap().is_some());
            assert!(session.step(Some(proof.as_bytes())).is_err(), "{proof}");
        }
    }
}
