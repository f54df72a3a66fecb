//! AWS profiles, which object_store does not read.
//!
//! Keys and `credential_process` are handled here. Single sign-on and assumed roles are left to
//! the AWS command line, which owns their caches.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, ensure};
use jiff::Timestamp;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use serde::Deserialize;
use tokio::sync::Mutex;

use super::options::variable;

/// Keys are fetched anew this long before they expire, or this often if they do not say when.
const RENEWAL: Duration = Duration::from_secs(5 * 60);
const SHORTEST_USE: Duration = Duration::from_secs(10);
const LONGEST_PROCESS: Duration = Duration::from_secs(60);
const DELEGATED_SETTINGS: [&str; 4] = ["role_arn", "sso_session", "sso_start_url", "login_session"];

/// It holds secrets, so it is not `Debug`.
pub struct Profile {
    name: String,
    settings: BTreeMap<String, String>,
}

/// What a credential process prints.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Keys {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<Timestamp>,
}

impl Profile {
    /// Only the default profile may be missing.
    pub fn load(name: Option<String>) -> anyhow::Result<Self> {
        let name = name.or_else(|| variable("AWS_PROFILE")).unwrap_or("default".into());
        let read = |variable_name, file| {
            let usual = || Some(env::home_dir()?.join(".aws").join(file));
            fs::read_to_string(variable(variable_name).map(PathBuf::from).or_else(usual)?).ok()
        };
        let files =
            [read("AWS_CONFIG_FILE", "config"), read("AWS_SHARED_CREDENTIALS_FILE", "credentials")];
        let sections =
            Vec::from_iter(files.iter().flatten().filter_map(|text| section(text, &name)));
        ensure!(
            !sections.is_empty() || name == "default",
            "the AWS profile {name:?} is in neither the config file nor the credentials file"
        );
        Ok(Self { name, settings: sections.into_iter().flatten().collect() })
    }

    pub fn get(&self, setting: &str) -> Option<&str> {
        self.settings.get(setting).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Nothing if the profile does not say who is asking.
    pub fn into_credentials(self) -> Option<ProfileCredentials> {
        let has_any = self.command().is_some() || self.get("aws_access_key_id").is_some();
        has_any.then(|| ProfileCredentials { name: self.name, cached: Mutex::default() })
    }

    fn command(&self) -> Option<Command> {
        let (program, arguments): (_, &[&str]) =
            if DELEGATED_SETTINGS.iter().any(|setting| self.get(setting).is_some()) {
                (
                    "aws",
                    &[
                        "configure",
                        "export-credentials",
                        "--format",
                        "process",
                        "--profile",
                        &self.name,
                    ],
                )
            } else {
                (
                    "sh",
                    &[
                        "-c",
                        self.get("credential_process")
                            .filter(|_| self.get("aws_access_key_id").is_none())?,
                    ],
                )
            };
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::null());
        Some(command)
    }

    /// What a process prints is never repeated, since it may hold a key.
    fn keys(&self) -> anyhow::Result<Keys> {
        let Some(mut command) = self.command() else {
            let needed = |setting| {
                self.get(setting).map(String::from).with_context(|| format!("it has no {setting}"))
            };
            return Ok(Keys {
                access_key_id: needed("aws_access_key_id")?,
                secret_access_key: needed("aws_secret_access_key")?,
                session_token: needed("aws_session_token").ok(),
                expiration: None,
            });
        };
        let what = if command.get_program() == "aws" {
            "`aws configure export-credentials`"
        } else {
            "its credential_process"
        };
        let output = command.output().with_context(|| format!("cannot run {what}"))?;
        ensure!(
            output.status.success(),
            "{what} ended with {}; run it yourself to see why",
            output.status
        );
        serde_json::from_slice(&output.stdout)
            .ok()
            .with_context(|| format!("{what} printed no keys"))
    }
}

/// The settings of one profile in an INI file, without the indented ones of single services.
fn section(text: &str, profile: &str) -> Option<Vec<(String, String)>> {
    fn heading(line: &str) -> Option<&str> {
        let name = line.trim().strip_prefix('[')?.split_once(']')?.0.trim();
        Some(name.strip_prefix("profile ").unwrap_or(name).trim())
    }
    let mut lines = text.lines().skip_while(|line| heading(line) != Some(profile));
    lines.next()?;
    let lines = lines
        .take_while(|line| heading(line).is_none())
        .filter(|line| !line.trim_start().starts_with(['#', ';']));
    let settings = Vec::from_iter(lines.filter_map(|line| line.split_once('=')));
    let indent = |name: &str| name.len() - name.trim_start().len();
    let outermost = settings.first().map_or(0, |(name, _)| indent(name));
    let own = settings.into_iter().filter(|(name, _)| indent(name) <= outermost);
    Some(own.map(|(name, value)| (name.trim().to_ascii_lowercase(), value.trim().into())).collect())
}

/// A profile's keys. The files are read again from time to time, since other tools renew them.
#[derive(Debug)]
pub struct ProfileCredentials {
    name: String,
    /// With the time until which they are used.
    cached: Mutex<Option<(Arc<AwsCredential>, Timestamp)>>,
}

impl ProfileCredentials {
    async fn renew(&self) -> anyhow::Result<(Arc<AwsCredential>, Timestamp)> {
        let name = self.name.clone();
        let keys = tokio::task::spawn_blocking(move || Profile::load(Some(name))?.keys());
        let Keys {
            access_key_id: key_id,
            secret_access_key: secret_key,
            session_token: token,
            expiration,
        } = tokio::time::timeout(LONGEST_PROCESS, keys).await???;
        ensure!(
            !token.iter().chain([&key_id]).any(|text| text.contains(char::is_control)),
            "a key holds a control character"
        );
        let now = Timestamp::now();
        let until = expiration
            .map_or(now + RENEWAL, |expiration| expiration.max(now) - RENEWAL)
            .max(now + SHORTEST_USE);
        Ok((Arc::new(AwsCredential { key_id, secret_key, token }), until))
    }
}

#[async_trait::async_trait]
impl CredentialProvider for ProfileCredentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut cached = self.cached.lock().await;
        if let Some((keys, _)) = cached.as_ref().filter(|(_, until)| Timestamp::now() < *until) {
            return Ok(keys.clone());
        }
        let renewed = self.renew().await.map_err(|error| object_store::Error::Generic {
            store: "S3",
            source: format!("the AWS profile {:?} gave no credentials: {error:#}", self.name)
                .into(),
        })?;
        Ok(cached.insert(renewed).0.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_section_holds_only_its_own_settings() {
        let text = "[default]\nregion = a\n[profile b] # c\n; region = d\nRegion=e=f\ns3 =\n  region = g\n[h]\nregion = i";
        assert_eq!(
            section(text, "b").unwrap(),
            [("region".into(), "e=f".into()), ("s3".into(), String::new())]
        );
        assert_eq!(section(text, "c"), None);
    }
}
