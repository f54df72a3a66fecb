//! Why a request failed, in words that say what to fix and hold no secret.

use std::error::Error;
use std::io;
use std::{fmt, iter};

use reqwest::StatusCode;
use reqwest::header::HeaderMap;

use super::address::Cloud;
use crate::source::ErrorCause;

/// An error of a request to a bucket.
#[derive(Debug, Clone, thiserror::Error)]
pub enum RequestError {
    #[error("{0}")]
    Response(ErrorResponse),
    #[error("cannot reach {host}: {cause}")]
    Unreachable { host: String, cause: String },
    #[error("{host} did not answer with a bucket's listing; check store.endpoint")]
    NotAListing { host: String },
    #[error(
        "no credentials were found: {}; for a public bucket, set store.skip_signature = true",
        usual_credentials(*.0)
    )]
    NoCredentials(Cloud),
}

fn usual_credentials(cloud: Cloud) -> &'static str {
    match cloud {
        Cloud::Amazon => "set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
        Cloud::Google => "set GOOGLE_APPLICATION_CREDENTIALS",
        Cloud::Azure => "set AZURE_STORAGE_KEY, AZURE_STORAGE_SAS_TOKEN or store.use_azure_cli",
    }
}

/// An answer with an error status. Of the server's text, only single words are kept.
#[derive(Debug, Clone)]
pub struct ErrorResponse {
    cloud: Cloud,
    host: String,
    status: StatusCode,
    code: Option<String>,
    region: Option<String>,
}

impl ErrorResponse {
    pub fn new(
        cloud: Cloud,
        host: &str,
        status: StatusCode,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Self {
        let body = String::from_utf8_lossy(body);
        let word = |header: &str, element: &str| {
            let in_body = || text_after(&body, element);
            let text =
                headers.get(header).and_then(|value| value.to_str().ok()).or_else(in_body)?;
            is_word(text).then(|| text.to_owned())
        };
        let (code, region) =
            (word("x-ms-error-code", "<Code>"), word("x-amz-bucket-region", "<Region>"));
        Self { cloud, host: host.into(), status, code, region }
    }

    /// Whether the same request may succeed a moment later.
    pub fn is_retriable(&self) -> bool {
        matches!(self.status.as_u16(), 408 | 429 | 500 | 502..)
    }

    fn diagnose(&self) -> (ErrorCause, String) {
        let denied = |reason: &str| (ErrorCause::Denied, reason.into());
        let code = self.code.as_deref().unwrap_or_default();
        if let Some(problem) = signing_problem(code) {
            return denied(problem);
        }
        match (code, self.status.as_u16()) {
            ("NoSuchBucket" | "ContainerNotFound" | "InvalidBucketName", _) => {
                let noun = if self.cloud == Cloud::Azure { "container" } else { "bucket" };
                (ErrorCause::Other, format!("the {noun} does not exist"))
            }
            ("AuthorizationHeaderMalformed" | "IllegalLocationConstraintException", _)
            | (_, 301) => {
                let region = self.region.as_ref().map(|region| format!("region {region}"));
                let region = region.unwrap_or("another region".into());
                (ErrorCause::Other, format!("the bucket is in {region}; set store.region"))
            }
            ("InvalidObjectState" | "BlobArchived", _) => {
                denied("the object is archived and must be restored")
            }
            ("AuthenticationFailed" | "AuthorizationFailure", _) => {
                denied("the account key or token is wrong, or this network is not allowed")
            }
            (_, 401) => denied("the credentials are wrong or have expired"),
            (_, 403) => denied("the credentials do not have this permission"),
            (_, 404) => (ErrorCause::Gone, "the bucket or object does not exist".into()),
            (_, 412 | 416) => (ErrorCause::Gone, "the object was overwritten".into()),
            (_, 501) => {
                (ErrorCause::Unsupported, "the server does not support this request".into())
            }
            _ => (ErrorCause::Other, "the request failed".into()),
        }
    }
}

impl fmt::Display for ErrorResponse {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let code = self.code.as_deref().or(self.status.canonical_reason()).unwrap_or_default();
        let (reason, status) = (self.diagnose().1, self.status.as_u16());
        write!(out, "{reason} ({} answered {status} {code})", self.host)
    }
}

/// The text of the first XML element with this start tag.
pub fn text_after<'a>(body: &'a str, tag: &str) -> Option<&'a str> {
    Some(body.split_once(tag)?.1.split_once('<')?.0)
}

/// Whether a server's text is too short and plain to hold a token.
pub fn is_word(text: &str) -> bool {
    text.len() <= 64 && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

/// What an error code of AWS says about the request's signature.
pub fn signing_problem(code: &str) -> Option<&'static str> {
    Some(match code {
        "InvalidAccessKeyId" | "InvalidClientTokenId" => "the access key id is not known",
        "SignatureDoesNotMatch" => "the secret access key is wrong",
        "ExpiredToken" | "InvalidToken" => "the session token is wrong or has expired",
        "RequestTimeTooSkewed" | "RequestExpired" => "this machine's clock is wrong",
        _ => return None,
    })
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}

/// The outer errors name URLs, which can hold a token.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

/// `ErrorCause::Gone` says that the version that was asked for is not there.
pub fn explain(error: impl Error + 'static) -> io::Error {
    let cause = match causes(&error).find_map(|cause| cause.downcast_ref()) {
        Some(RequestError::Response(response)) => response.diagnose().0,
        _ => match (&error as &dyn Error).downcast_ref() {
            Some(object_store::Error::NotFound { .. }) => ErrorCause::Gone,
            _ => ErrorCause::Other,
        },
    };
    cause.error(root_cause(&error))
}
