//! Tokens for the IAM access control of Amazon MSK. Each is a presigned URL in base64.

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use object_store::aws::{AwsCredential, AwsCredentialProvider};
use object_store::client::{HttpError, HttpErrorKind};
use reqwest::Url;

use super::token::{NO_TOKEN, Token};
use crate::kafka::{Error, Result};
use crate::source::bucket::clouds::aws::AwsSettings;

const LIFETIME: Duration = Duration::from_secs(900);
/// A token ends with the temporary keys that signed it, and those may have five minutes left.
pub const MAX_USE: Duration = Duration::from_secs(60);

/// The AWS credentials that sign tokens for one region.
pub struct MskIam {
    region: String,
    credentials: AwsCredentialProvider,
}

impl MskIam {
    /// Reads the AWS profiles, and makes no request.
    pub fn new(region: String) -> Result<Self, String> {
        let settings = AwsSettings::resolve([("region".into(), region.clone())].into());
        let credentials = settings.and_then(|settings| settings.credentials());
        let credentials = credentials.map_err(|error| format!("AWS_MSK_IAM: {error:#}"))?;
        Ok(Self { region, credentials })
    }

    pub async fn fetch(&self) -> Result<Token> {
        let keys =
            self.credentials.get_credential().await.map_err(|error| failure(error.into()))?;
        let now = SystemTime::now();
        let url = presign(&keys, &self.region, now).map_err(failure)?;
        let value = BASE64_URL_SAFE_NO_PAD.encode(url.as_str());
        Ok(Token { value, extensions: Vec::new(), expires: now + LIFETIME })
    }
}

fn failure(error: anyhow::Error) -> Error {
    let cause = error.root_cause().to_string();
    let cause = cause.split_once("; for a public bucket").map_or(&*cause, |(cause, _)| cause);
    let reason = format!("{NO_TOKEN} for AWS_MSK_IAM: {cause}");
    // The transport for buckets gives the kind `Unknown` to what another try cannot fix.
    match error.chain().find_map(|cause| cause.downcast_ref::<HttpError>()) {
        Some(http) if http.kind() != HttpErrorKind::Unknown => Error::Unavailable(reason),
        _ => Error::Refused(reason),
    }
}

fn presign(keys: &AwsCredential, region: &str, now: SystemTime) -> anyhow::Result<Url> {
    let address = format!("https://kafka.{region}.amazonaws.com/?Action=kafka-cluster%3AConnect");
    let identity =
        Credentials::new(&keys.key_id, &keys.secret_key, keys.token.clone(), None, "tailsift");
    let identity = identity.into();
    let mut settings = SigningSettings::default();
    settings.signature_location = SignatureLocation::QueryParams;
    settings.expires_in = Some(LIFETIME);
    let signer = SigningParams::builder().identity(&identity).region(region).name("kafka-cluster");
    let signer = signer.time(now).settings(settings).build()?.into();
    let request = SignableRequest::new("GET", &address, std::iter::empty(), SignableBody::empty())?;
    let signed = sign(request, &signer)?;
    let mut url = Url::parse(&address)?;
    let agent = concat!("tailsift/", env!("CARGO_PKG_VERSION"));
    url.query_pairs_mut().extend_pairs(signed.output().params()).append_pair("User-Agent", agent);
    Ok(url)
}

/// The cluster's region. A broker's name wins, since a client may run in another region.
pub fn region(brokers: &str) -> Result<String, String> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let region = brokers.split(',').find_map(region_in_name).map(String::from);
    region.or_else(|| variable("AWS_REGION")).or_else(|| variable("AWS_DEFAULT_REGION")).ok_or(
        "AWS_MSK_IAM needs the cluster's region, and no name in kafka.brokers has one; set the \
         variable AWS_REGION"
            .into(),
    )
}

fn region_in_name(broker: &str) -> Option<&str> {
    let (rest, region) = broker.split_once(".amazonaws.com")?.0.rsplit_once('.')?;
    (rest.ends_with(".kafka") || rest.ends_with(".kafka-serverless")).then_some(region)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_names_that_msk_gives_have_a_region() {
        for (broker, region) in [
            ("b-1.orders.a1b2c3.c2.kafka.eu-west-1.amazonaws.com:9098", Some("eu-west-1")),
            ("boot-a1b2.c1.kafka-serverless.us-east-2.amazonaws.com:9098", Some("us-east-2")),
            ("b-2.orders.a1.c3.kafka.cn-north-1.amazonaws.com.cn:9098", Some("cn-north-1")),
            ("front-123.us-east-1.elb.amazonaws.com:9098", None),
            ("b-1.kafka.example.com:9098", None),
        ] {
            assert_eq!(region_in_name(broker), region);
        }
    }
}
