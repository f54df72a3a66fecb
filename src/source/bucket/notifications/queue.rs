//! Receives and deletes the messages of an SQS queue, in SQS's JSON protocol.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::client::HttpRequest;
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{Client, Method, Proxy, StatusCode};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::QueueAddress;
use crate::source::bucket::clouds::aws::AwsSettings;
use crate::source::bucket::error::{is_word, root_cause, signing_problem, text_after};
use crate::source::remote::RUNTIME;

/// The most that SQS allows.
const MAX_MESSAGES: u8 = 10;
/// A message comes back after this long if the instance that received it has stopped.
const VISIBILITY_SECONDS: u8 = 5;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(Queue::MAX_WAIT.as_secs() + 10);

/// A client for one queue. Its calls can be awaited on any runtime.
pub struct Queue {
    address: QueueAddress,
    region: String,
    credentials: AwsCredentialProvider,
    client: Client,
}

/// A message that was received.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Message {
    pub body: String,
    receipt_handle: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Received {
    messages: Option<Vec<Message>>,
}

impl Queue {
    /// The longest that SQS lets a request wait for a message.
    pub const MAX_WAIT: Duration = Duration::from_secs(20);

    /// It has the credentials and the proxy of the bucket's `store`, and makes no request.
    pub fn new(address: &QueueAddress, store: &BTreeMap<String, String>) -> Result<Self> {
        let settings = AwsSettings::resolve(store.clone())?;
        // A redirect would take the session token elsewhere.
        let mut client = Client::builder().redirect(Policy::none());
        if let Some(url) = settings.proxy_url() {
            client = client.proxy(Proxy::all(url).ok().context("store.proxy_url is no URL")?);
        }
        if address.0.scheme() == "http" {
            // A machine with no authorities installed can still speak plain HTTP.
            client = client.tls_certs_only([]);
        }
        Ok(Self {
            address: address.clone(),
            region: address.region().unwrap_or(&settings.region).into(),
            credentials: settings.credentials()?,
            client: client.connect_timeout(CONNECT_TIMEOUT).timeout(TIMEOUT).build()?,
        })
    }

    /// Gives some messages, or none if there are none within `wait`.
    pub async fn receive(&self, wait: Duration) -> Result<Vec<Message>> {
        self.receive_with(MAX_MESSAGES, wait.as_secs(), VISIBILITY_SECONDS).await
    }

    pub async fn delete(&self, messages: &[Message]) -> Result<()> {
        let entry = |(index, message): (usize, &Message)| json!({ "Id": index.to_string(), "ReceiptHandle": message.receipt_handle });
        let entries = Vec::from_iter(messages.iter().enumerate().map(entry));
        // An entry that fails by itself comes back, and is deleted then.
        let action = ("DeleteMessageBatch", "sqs:DeleteMessage");
        self.call::<IgnoredAny>(action, json!({ "Entries": entries })).await.map(drop)
    }

    /// Tries both permissions, and neither hides nor deletes a message.
    pub async fn check(&self) -> Result<()> {
        self.check_deletion().await?;
        self.receive_with(1, 0, 0).await.map(drop)
    }

    /// Tries the permission to delete, on a message that does not exist.
    pub async fn check_deletion(&self) -> Result<()> {
        self.delete(&[Message { body: String::new(), receipt_handle: "check".into() }]).await
    }

    async fn receive_with(&self, max: u8, wait: u64, visibility: u8) -> Result<Vec<Message>> {
        let request = json!({
            "MaxNumberOfMessages": max,
            "WaitTimeSeconds": wait,
            "VisibilityTimeout": visibility,
        });
        let answer: Received = self.call(("ReceiveMessage", "sqs:ReceiveMessage"), request).await?;
        Ok(answer.messages.unwrap_or_default())
    }

    async fn call<T: DeserializeOwned>(
        &self,
        (action, permission): (&str, &str),
        mut body: Value,
    ) -> Result<T> {
        let host = self.address.0.authority();
        body["QueueUrl"] = self.address.0.as_str().into();
        let (status, answer) = self.send(action, body.to_string()).await?;
        if !status.is_success() {
            let code = error_code(&answer);
            let (reason, status) = (diagnose(&code, status, permission), status.as_u16());
            bail!("{reason} ({host} answered {})", format!("{status} {code}").trim_end());
        }
        let parsed = serde_json::from_slice(&answer).ok();
        parsed.with_context(|| format!("{host} does not answer as SQS does; check notifications"))
    }

    async fn send(&self, action: &str, body: String) -> Result<(StatusCode, Bytes)> {
        let url = self.address.0.join("/")?;
        let mut request = HttpRequest::new(body.clone().into());
        (*request.method_mut(), *request.uri_mut()) = (Method::POST, url.as_str().parse()?);
        let headers = request.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-amz-json-1.0"));
        headers.insert("x-amz-target", format!("AmazonSQS.{action}").parse()?);
        let (client, credentials) = (self.client.clone(), self.credentials.clone());
        let (region, host) = (self.region.clone(), url.authority().to_owned());
        // Only the buckets' runtime can wait for a socket.
        let exchange = RUNTIME.spawn(async move {
            let keys = credentials.get_credential().await.map_err(|error| {
                let cause = root_cause(&error);
                anyhow!("{}", cause.split("; for a public bucket").next().unwrap_or_default())
            })?;
            AwsAuthorizer::new(&keys, "sqs", &region).try_authorize(&mut request, None)?;
            let unreachable = |error| anyhow!("cannot reach {host}: {}", root_cause(&error));
            let request = client.post(url).headers(request.headers().clone()).body(body);
            let answer = request.send().await.map_err(&unreachable)?;
            Ok((answer.status(), answer.bytes().await.map_err(&unreachable)?))
        });
        // A request that went on waiting for a pipeline that has stopped would hide the next message.
        AbortOnDropHandle::new(exchange).await?
    }
}

/// Of the server's text only this word is kept, since the rest can quote a session token.
fn error_code(answer: &[u8]) -> String {
    let text = String::from_utf8_lossy(answer);
    let json: Value = serde_json::from_str(&text).unwrap_or_default();
    // An error about the signature can come in XML, whatever the request's protocol is.
    let name = json["__type"].as_str().or_else(|| text_after(&text, "<Code>"));
    let code = name.and_then(|name| name.rsplit(['#', '.']).next());
    code.filter(|code| is_word(code)).unwrap_or_default().into()
}

fn diagnose(code: &str, status: StatusCode, permission: &str) -> String {
    match (code, signing_problem(code)) {
        (_, Some(problem)) => problem.into(),
        ("QueueDoesNotExist" | "NonExistentQueue", _) => "the queue does not exist".into(),
        _ if code.starts_with("Kms") => {
            "the queue's KMS key cannot be used; allow kms:Decrypt on it".into()
        }
        _ if code.starts_with("AccessDenied") || status == StatusCode::FORBIDDEN => {
            format!("the credentials do not have the permission {permission}")
        }
        _ => "the request to the queue failed".into(),
    }
}
