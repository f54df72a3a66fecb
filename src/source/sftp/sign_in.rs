//! Signs in with a key, a password or both. Each is sent at most once on a connection.

use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use itertools::Itertools;
use russh::MethodKind;
use russh::client::{AuthResult, Handle, KeyboardInteractiveAuthResponse as Answer};
use russh::keys::{HashAlg, PrivateKey, PrivateKeyWithHashAlg, decode_secret_key};

use super::options::Options;
use super::transport::Events;

/// PAM may send messages that ask nothing, before and after it asks for the password.
const MAX_ROUNDS: usize = 8;

/// The server has said no.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(String);

/// The credentials that have yet to be sent.
pub struct Credentials<'a> {
    user: &'a str,
    key: Option<Arc<PrivateKey>>,
    password: Option<&'a str>,
    /// The server has been sent the password, and has not accepted it.
    pub may_have_wrong_password: bool,
}

impl<'a> Credentials<'a> {
    /// The key is read for each connection, so a new one needs no restart.
    pub fn load(user: &'a str, options: &'a Options) -> anyhow::Result<Self> {
        let key = options.key_file.as_ref().map(|file| {
            let text = std::fs::read_to_string(file)
                .with_context(|| format!("cannot read store.key_file {file}"))?;
            let key = decode_secret_key(&text, options.passphrase.as_deref()).map_err(|error| {
                anyhow!(
                    "cannot use store.key_file {file}: {error}; it must hold a private key, and \
                     store.passphrase must be that key's passphrase"
                )
            });
            key.map(Arc::new)
        });
        let (key, password) = (key.transpose()?, options.password.as_deref());
        Ok(Self { user, key, password, may_have_wrong_password: false })
    }

    pub async fn sign_in(&mut self, ssh: &mut Handle<Events>) -> anyhow::Result<()> {
        let mut answer = ssh.authenticate_none(self.user).await?;
        let (mut last_sent, mut refused) = (None, Vec::new());
        while let AuthResult::Failure { remaining_methods: methods, partial_success } = answer {
            // russh reports a lost connection in this way.
            ensure!(!methods.is_empty(), "the server closed the connection during the sign-in");
            self.may_have_wrong_password &= !(partial_success && last_sent == Some("password"));
            refused.extend(last_sent.filter(|_| !partial_success));
            let takes = |method| methods.contains(&method);
            let takes_password =
                takes(MethodKind::Password) || takes(MethodKind::KeyboardInteractive);
            if let Some(key) = self.key.take_if(|_| takes(MethodKind::PublicKey)) {
                last_sent = Some("key_file");
                answer = self.send_key(ssh, key).await?;
            } else if let Some(password) = self.password.take_if(|_| takes_password) {
                (last_sent, self.may_have_wrong_password) = (Some("password"), true);
                answer = match takes(MethodKind::Password) {
                    true => ssh.authenticate_password(self.user, password).await?,
                    false => self.answer_prompt(ssh, password).await?,
                };
            } else if refused.is_empty() {
                let methods = methods.iter().map(<&str>::from).join(" or ");
                bail!(Refusal(format!("the server asks for {methods}, which store does not give")));
            } else {
                let refused = refused.join(" and store.");
                bail!(Refusal(format!("the server refused the user, or store.{refused}")));
            }
        }
        self.may_have_wrong_password = false;
        Ok(())
    }

    async fn send_key(
        &self,
        ssh: &mut Handle<Events>,
        key: Arc<PrivateKey>,
    ) -> anyhow::Result<AuthResult> {
        let hash = match key.algorithm().is_rsa() {
            true => ssh.best_supported_rsa_hash().await?.unwrap_or(Some(HashAlg::Sha256)),
            false => None,
        };
        Ok(ssh.authenticate_publickey(self.user, PrivateKeyWithHashAlg::new(key, hash)).await?)
    }

    /// The password answers one question, and only one whose answer is to be hidden.
    async fn answer_prompt(
        &self,
        ssh: &mut Handle<Events>,
        password: &str,
    ) -> anyhow::Result<AuthResult> {
        let mut password = Some(password);
        let mut answer = ssh.authenticate_keyboard_interactive_start(self.user, None).await?;
        for _ in 0..MAX_ROUNDS {
            let prompts = match answer {
                Answer::Success => return Ok(AuthResult::Success),
                Answer::Failure { remaining_methods, partial_success } => {
                    return Ok(AuthResult::Failure { remaining_methods, partial_success });
                }
                Answer::InfoRequest { prompts, .. } => prompts,
            };
            let replies = prompts.iter().map(|prompt| password.take_if(|_| !prompt.echo));
            let replies = replies.map(|reply| reply.map(String::from)).collect::<Option<_>>();
            let Some(replies) = replies else { break };
            answer = ssh.authenticate_keyboard_interactive_respond(replies).await?;
        }
        bail!(Refusal("the server refused store.password, or asks for more, such as a code".into()))
    }
}
