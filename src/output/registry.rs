//! A client for Confluent's schema registry API. Its calls block.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::redirect::Policy;
use reqwest::{Certificate, Identity, StatusCode, Url};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{OutputSchema, TimeUnits, avro};
use crate::text::{head, redact};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REASON_BYTES: usize = 2_000;

/// A client of a schema registry.
#[derive(Clone, PartialEq, Eq)]
pub struct Registry {
    /// Without credentials, so that it can be shown.
    url: Url,
    credentials: Option<Credentials>,
    tls: RegistryTls,
}

/// The secret with which tailsift signs in to a registry.
#[derive(Clone, PartialEq, Eq)]
pub enum Credentials {
    Basic { username: String, password: String },
    Bearer(String),
}

/// The PEM files for TLS. They are read for each connection, so they can be renewed in place.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct RegistryTls {
    /// Trusted instead of the system's authorities.
    pub ca_file: Option<PathBuf>,
    /// A client certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

/// The reason why a request to the registry failed.
#[derive(Debug, thiserror::Error)]
pub enum RegistryError {
    /// Trying again can help.
    #[error("the schema registry at {registry} is not available: {reason}")]
    Unavailable { registry: String, reason: String },
    #[error("the schema registry refuses the schema for {subject}: {reason}")]
    Refused { subject: String, reason: String },
}

/// What `Registry::register` would do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compatibility {
    Registered(u32),
    NewVersion,
    NewSubject,
}

/// The members of the registry's answers that matter here.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    id: Option<u32>,
    is_compatible: Option<bool>,
    messages: Vec<String>,
    error_code: Option<u32>,
    message: Option<String>,
    schema: Option<String>,
    /// The whole answer, if that is a list of a subject's versions.
    #[serde(skip)]
    versions: Option<Vec<u32>>,
}

impl Registry {
    /// The error does not repeat `url`, which might hold a password.
    pub fn new(
        url: &str,
        credentials: Option<Credentials>,
        tls: RegistryTls,
    ) -> Result<Self, &'static str> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("expected a URL that starts with http:// or https://")?;
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
            return Err("give credentials as username and password, or as token, not in the URL");
        }
        Ok(Self { url, credentials, tls })
    }

    /// The schema's id. One that is registered already needs no permission to write.
    pub fn register(&self, topic: &str, schema: &Value) -> Result<u32, RegistryError> {
        let call = Call::new(self, topic)?;
        if let Some(id) = call.look_up(schema)? {
            return Ok(id);
        }
        let answer = call.post(&["subjects", &call.subject, "versions"], None, schema)?;
        answer.and_then(|answer| answer.id).ok_or_else(|| self.unavailable(NO_REGISTRY))
    }

    /// Says what `register` would do, and changes nothing.
    pub fn check(&self, topic: &str, schema: &Value) -> Result<Compatibility, RegistryError> {
        let call = Call::new(self, topic)?;
        if let Some(id) = call.look_up(schema)? {
            return Ok(Compatibility::Registered(id));
        }
        let path = ["compatibility", "subjects", &call.subject, "versions", "latest"];
        match call.post(&path, Some("verbose=true"), schema)? {
            None => Ok(Compatibility::NewSubject),
            Some(Answer { is_compatible: Some(true), .. }) => Ok(Compatibility::NewVersion),
            Some(Answer { messages, .. }) => {
                let headline = "it is incompatible with the latest version".to_owned();
                Err(call.refused(&[vec![headline], messages].concat().join("; ")))
            }
        }
    }

    /// The units of those times and timestamps of `table` that have none in the settings, each from
    /// the last version that has the field. A registry takes a change of unit for compatible, but a
    /// consumer with the earlier schema would be wrong by a factor of 1,000.
    pub fn time_units(
        &self,
        topic: &str,
        table: &OutputSchema,
    ) -> Result<TimeUnits, RegistryError> {
        let mut open = table.without_time_unit();
        let mut found = TimeUnits::new();
        if open.is_empty() {
            return Ok(found);
        }
        let call = Call::new(self, topic)?;
        let mut versions = call.versions()?;
        versions.sort_unstable();
        while !open.is_empty()
            && let Some(version) = versions.pop()
        {
            let schema = call.schema(version)?;
            open.retain(|(field, name)| {
                let time_unit = avro::time_unit_in(&schema, name);
                found.extend(time_unit.map(|time_unit| (field.name.clone(), time_unit)));
                time_unit.is_none()
            });
        }
        Ok(found)
    }

    fn client(&self) -> anyhow::Result<Client> {
        let read = |path: &PathBuf| {
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
        };
        // A redirect would turn the POST into a GET, or take credentials elsewhere.
        let mut builder = Client::builder().timeout(TIMEOUT).redirect(Policy::none());
        if let Some(path) = &self.tls.ca_file {
            builder = builder.tls_certs_only(Certificate::from_pem_bundle(&read(path)?)?);
        } else if self.url.scheme() == "http" {
            // A machine with no authorities installed can still speak plain HTTP.
            builder = builder.tls_certs_only([]);
        }
        if let Some((certificate, key)) = &self.tls.identity {
            let pem = [read(certificate)?, read(key)?].join(&b'\n');
            builder = builder.identity(Identity::from_pem(&pem)?);
        }
        Ok(builder.build()?)
    }

    fn unavailable(&self, reason: impl fmt::Display) -> RegistryError {
        RegistryError::Unavailable { registry: self.to_string(), reason: format!("{reason:#}") }
    }

    /// A server's words as one line, without any secret of ours that it repeats.
    fn printable(&self, words: &str) -> String {
        let secret = self.credentials.as_ref().map(|credentials| match credentials {
            Credentials::Basic { password: secret, .. } | Credentials::Bearer(secret) => secret,
        });
        head(&redact(words, secret), MAX_REASON_BYTES)
    }
}

const NO_REGISTRY: &str =
    "the answer is not a registry's; check the path in output.schema_registry.url";

/// Requests about one subject.
struct Call<'a> {
    registry: &'a Registry,
    client: Client,
    subject: String,
}

impl<'a> Call<'a> {
    fn new(registry: &'a Registry, topic: &str) -> Result<Self, RegistryError> {
        let client = registry.client().map_err(|error| registry.unavailable(error))?;
        Ok(Self { registry, client, subject: format!("{topic}-value") })
    }

    fn look_up(&self, schema: &Value) -> Result<Option<u32>, RegistryError> {
        Ok(self.post(&["subjects", &self.subject], None, schema)?.and_then(|answer| answer.id))
    }

    fn versions(&self) -> Result<Vec<u32>, RegistryError> {
        let url = self.url(&["subjects", &self.subject, "versions"]);
        Ok(self.send(self.client.get(url))?.and_then(|answer| answer.versions).unwrap_or_default())
    }

    /// Null if the version has gone, or is not Avro.
    fn schema(&self, version: u32) -> Result<Value, RegistryError> {
        let url = self.url(&["subjects", &self.subject, "versions", &version.to_string()]);
        let text = self.send(self.client.get(url))?.and_then(|answer| answer.schema);
        Ok(text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default())
    }

    fn post(
        &self,
        path: &[&str],
        query: Option<&str>,
        schema: &Value,
    ) -> Result<Option<Answer>, RegistryError> {
        let mut url = self.url(path);
        url.set_query(query);
        let request = self.client.post(url).body(json!({"schema": schema.to_string()}).to_string());
        self.send(request.header("content-type", "application/vnd.schemaregistry.v1+json"))
    }

    fn url(&self, path: &[&str]) -> Url {
        let mut url = self.registry.url.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(path);
        url
    }

    /// Nothing if the registry does not know the subject or the schema.
    fn send(&self, request: RequestBuilder) -> Result<Option<Answer>, RegistryError> {
        let registry = self.registry;
        let request = match &registry.credentials {
            Some(Credentials::Basic { username, password }) => {
                request.basic_auth(username, Some(password))
            }
            Some(Credentials::Bearer(token)) => request.bearer_auth(token),
            None => request,
        };
        let broken =
            |error: reqwest::Error| registry.unavailable(anyhow::Error::new(error.without_url()));
        let response = request.send().map_err(broken)?;
        let status = response.status();
        let body = response.bytes().map_err(broken)?;
        let answer = match serde_json::from_slice(&body) {
            Ok(versions) => Answer { versions: Some(versions), ..Answer::default() },
            Err(_) => serde_json::from_slice(&body).unwrap_or_default(),
        };
        let is_registrys =
            answer.id.is_some() || answer.is_compatible.is_some() || answer.versions.is_some();
        let words = answer.message.clone().unwrap_or_else(|| status.to_string());
        match status {
            StatusCode::OK if is_registrys => Ok(Some(answer)),
            StatusCode::NOT_FOUND if answer.error_code.is_some_and(|code| code > 40_400) => {
                Ok(None)
            }
            StatusCode::CONFLICT | StatusCode::UNPROCESSABLE_ENTITY => Err(self.refused(&words)),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(self.refused(&format!(
                "{words}; check the credentials in output.schema_registry, and their rights"
            ))),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT => {
                Err(registry.unavailable(registry.printable(&words)))
            }
            _ if status.is_server_error() => Err(registry.unavailable(registry.printable(&words))),
            _ => Err(registry.unavailable(format!("{status}: {NO_REGISTRY}"))),
        }
    }

    fn refused(&self, reason: &str) -> RegistryError {
        let reason = self.registry.printable(reason);
        RegistryError::Refused { subject: self.subject.clone(), reason }
    }
}

impl fmt::Display for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.url.as_str().trim_end_matches('/'))
    }
}

/// Leaves out the credentials.
impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
