//! Tokens from an OAuth server, for client credentials or for an assertion.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Context;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client, RequestBuilder, StatusCode, Url};
use serde_json::Value;

use super::properties::{JWT_BEARER, Mechanism, Properties};
use super::token::{NO_TOKEN, Token};
use crate::kafka::{Error, Result};
use crate::text::redact;

const URL: &str = "sasl.oauthbearer.token.endpoint.url";
const MAX_ANSWER_BYTES: usize = 1 << 20;
/// A longer lifetime is taken as this one, which every clock can count to.
const MAX_LIFETIME: Duration = Duration::from_secs(365 * 24 * 3600);

/// A token endpoint, and what is sent to it.
pub struct Oidc {
    url: Url,
    grant: Grant,
    scope: Option<String>,
    extensions: Vec<(String, String)>,
    ca_location: Option<String>,
    ca_pem: Option<String>,
}

enum Grant {
    ClientCredentials { id: String, secret: String },
    AssertionFile(String),
}

impl Oidc {
    /// Makes no request and reads no file.
    pub fn new(properties: Properties) -> Result<Self, String> {
        if !properties.is_one_of("sasl.oauthbearer.method", &["oidc"]) {
            return Err("OAUTHBEARER needs sasl.oauthbearer.method = \"oidc\"".into());
        }
        let require = |name| properties.require(name, Mechanism::Oidc).map(String::from);
        let get = |name| properties.non_empty(name).map(String::from);
        let url = Url::parse(&require(URL)?).ok();
        let url = url.filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or(format!("{URL} must be a URL that starts with https:// or http://"))?;
        let grant = if properties.is_one_of("sasl.oauthbearer.grant.type", &[JWT_BEARER]) {
            Grant::AssertionFile(require("sasl.oauthbearer.assertion.file")?)
        } else {
            Grant::ClientCredentials {
                id: require("sasl.oauthbearer.client.id")?,
                secret: require("sasl.oauthbearer.client.secret")?,
            }
        };
        let extensions = properties.get("sasl.oauthbearer.extensions").unwrap_or_default();
        let (ca_location, ca_pem) = (get("https.ca.location"), get("https.ca.pem"));
        if ca_location.is_some() && ca_pem.is_some() {
            return Err("set only one of https.ca.location and https.ca.pem".into());
        }
        Ok(Self {
            url,
            grant,
            scope: get("sasl.oauthbearer.scope"),
            extensions: parse_extensions(extensions).ok_or(
                "sasl.oauthbearer.extensions must look like \"key=value,other=value\", with only \
                 letters in a key, and no key named auth",
            )?,
            ca_location: ca_location.filter(|location| location != "probe"),
            ca_pem,
        })
    }

    pub async fn fetch(&self) -> Result<Token> {
        let request = self.request();
        let request = request.map_err(|error| Error::Refused(format!("{NO_TOKEN}: {error:#}")))?;
        let (status, answer) = send(request).await.map_err(|error| {
            let cause = error.root_cause().to_string();
            if cause.contains("certificate") {
                Error::Refused(format!("{NO_TOKEN} from {URL}: {cause}; check https.ca.location"))
            } else {
                Error::Unavailable(format!("{NO_TOKEN} from {URL}: {cause}"))
            }
        })?;
        if !status.is_success() {
            return Err(self.rejection(status, &answer));
        }
        let unusable = |what| Error::Refused(format!("{NO_TOKEN}: the answer of {URL} has {what}"));
        let value = answer["access_token"].as_str().filter(|value| is_printable(value));
        let value = value.ok_or_else(|| unusable("no access_token"))?;
        let expires = expiry(value, &answer).ok_or_else(|| unusable("no exp or expires_in"))?;
        Ok(Token { value: value.into(), extensions: self.extensions.clone(), expires })
    }

    /// Reads the files each time, since other programs renew them.
    fn request(&self) -> anyhow::Result<RequestBuilder> {
        // A redirect would take the credentials to a server that the user did not name.
        let mut client = Client::builder().redirect(Policy::none());
        if let Some(location) = &self.ca_location {
            let found = read_certificates(Path::new(location)).context("https.ca.location")?;
            client = client.tls_certs_only(found);
        } else if let Some(pem) = &self.ca_pem {
            let found = Certificate::from_pem_bundle(pem.as_bytes()).context("https.ca.pem")?;
            client = client.tls_certs_only(found);
        } else if self.url.scheme() == "http" {
            // The system's CA certificates are not needed, and may not be installed.
            client = client.tls_certs_only([]);
        }
        let mut request = client.build()?.post(self.url.clone());
        let mut form = match &self.grant {
            Grant::ClientCredentials { id, secret } => {
                request = request.basic_auth(id, Some(secret));
                "grant_type=client_credentials".into()
            }
            Grant::AssertionFile(path) => {
                let jwt = fs::read_to_string(path).context("sasl.oauthbearer.assertion.file")?;
                format!("grant_type={JWT_BEARER}&assertion={}", jwt.trim())
            }
        };
        // librdkafka sends the scope as it is written, so a user's may be encoded already.
        if let Some(scope) = &self.scope {
            form += &format!("&scope={}", scope.replace(' ', "%20"));
        }
        let request = request.header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        Ok(request.header(ACCEPT, "application/json").body(form))
    }

    /// Shows only the error's code, since its description can repeat the request in any encoding.
    fn rejection(&self, status: StatusCode, answer: &Value) -> Error {
        let (secret, credentials) = match &self.grant {
            Grant::ClientCredentials { secret, .. } => (&**secret, ".client.id, .client.secret"),
            Grant::AssertionFile(_) => ("", ".assertion.file"),
        };
        let is_code = |text: &&str| text.chars().all(|c| c.is_ascii_lowercase() || c == '_');
        let code = answer["error"].as_str().filter(is_code);
        let code = code.map(|code| format!(" ({})", redact(code, [secret]))).unwrap_or_default();
        let reason = format!("{NO_TOKEN}: the server answered {status}{code}");
        if status.is_server_error() || matches!(status.as_u16(), 408 | 429) {
            Error::Unavailable(reason)
        } else if status.is_redirection() {
            Error::Refused(format!("{reason}; redirects are not followed, so change {URL}"))
        } else {
            Error::Refused(format!("{reason}; check {URL}, {credentials} and .scope"))
        }
    }
}

/// An answer that is not JSON is null.
async fn send(request: RequestBuilder) -> anyhow::Result<(StatusCode, Value)> {
    let mut response = request.send().await.map_err(reqwest::Error::without_url)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        body.extend_from_slice(&chunk);
        anyhow::ensure!(body.len() <= MAX_ANSWER_BYTES, "the answer is too large for a token");
    }
    Ok((response.status(), serde_json::from_slice(&body).unwrap_or_default()))
}

/// From a file, or from each file in a directory.
fn read_certificates(path: &Path) -> anyhow::Result<Vec<Certificate>> {
    if !path.is_dir() {
        return Ok(Certificate::from_pem_bundle(&fs::read(path)?)?);
    }
    let files = fs::read_dir(path)?.flatten().map(|entry| entry.path()).filter(|at| at.is_file());
    Ok(files.filter_map(|file| read_certificates(&file).ok()).flatten().collect())
}

/// The broker goes by the `exp` claim of a JWT, so that wins over the answer's `expires_in`.
fn expiry(token: &str, answer: &Value) -> Option<SystemTime> {
    let seconds = |value: &Value| {
        let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
        Duration::try_from_secs_f64(number).ok()
    };
    let claimed = || {
        let claims = token.split('.').nth(1)?.trim_end_matches('=');
        let claims = BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?;
        UNIX_EPOCH.checked_add(seconds(&serde_json::from_slice::<Value>(&claims).ok()?["exp"])?)
    };
    let now = SystemTime::now();
    let expires = claimed().or_else(|| now.checked_add(seconds(&answer["expires_in"])?))?;
    Some(expires.min(now + MAX_LIFETIME))
}

fn parse_extensions(list: &str) -> Option<Vec<(String, String)>> {
    let pairs = list.split(',').map(str::trim).filter(|pair| !pair.is_empty());
    let parse = |pair: &str| {
        let (key, value) = pair.split_once('=')?;
        let is_key = !["", "auth"].contains(&key) && key.chars().all(|c| c.is_ascii_alphabetic());
        (is_key && is_printable(value)).then(|| (key.into(), value.into()))
    };
    pairs.map(parse).collect()
}

/// Whether a text may be a value in a message of OAUTHBEARER.
fn is_printable(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_graphic() || c == ' ')
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_token_expires_as_it_claims_or_else_as_the_answer_says() {
        let jwt =
            |claims: Value| format!("x.{}.", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()));
        let answer = json!({"expires_in": "600"});
        let claimed = expiry(&jwt(json!({"exp": 1000})), &answer);
        assert_eq!(claimed, Some(UNIX_EPOCH + Duration::from_secs(1000)));
        let left = |expires: Option<SystemTime>| expires?.duration_since(SystemTime::now()).ok();
        assert!((590..=600).contains(&left(expiry("opaque", &answer)).unwrap().as_secs()));
        assert!(left(expiry(&jwt(json!({"exp": 9e18})), &answer)).unwrap() <= MAX_LIFETIME);
        assert_eq!(expiry(&jwt(json!([])), &json!({"expires_in": -1})), None);
    }

    #[test]
    fn extensions_follow_the_rules_of_oauthbearer() {
        let expected = vec![("a".into(), "b=c".into()), ("pool".into(), "x-1".into())];
        assert_eq!(parse_extensions("a=b=c, pool=x-1"), Some(expected));
        for wrong in ["a", "=b", "a1=b", "auth=b", "a=\x01"] {
            assert_eq!(parse_extensions(wrong), None, "{wrong}");
        }
    }
}
