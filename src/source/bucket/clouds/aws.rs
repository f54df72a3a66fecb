//! Amazon S3, and where AWS credentials come from.

use std::sync::Arc;

use anyhow::{bail, ensure};
use object_store::ClientConfigKey;
use object_store::aws::{AmazonS3, AmazonS3Builder as Builder, AmazonS3ConfigKey as S3Key};
use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::client::HttpRequest;

use super::aws_profile::{Profile, ProfileCredentials};
use super::options::{CloudOptions, OptionKey, StoreSettings, configured, variable};
use crate::source::bucket::{Cloud, Connector, SigningStore, Store};

impl OptionKey for S3Key {
    const PREFIX: &str = "AWS_";
    const VARIABLES: &[(&str, Self)] = &[
        ("AWS_DEFAULT_REGION", Self::Region),
        ("AWS_EC2_METADATA_SERVICE_ENDPOINT", Self::MetadataEndpoint),
    ];
    const CREDENTIALS: &[Self] =
        &[Self::AccessKeyId, Self::SecretAccessKey, Self::Token, Self::WebIdentityTokenFile];
    const ENDPOINTS: &[Self] = &[Self::Endpoint, Self::S3Endpoint];
    const NEEDS: &[(Self, Self)] =
        &[(Self::WebIdentityTokenFile, Self::RoleArn), (Self::Token, Self::AccessKeyId)];
}

/// The options of `store`, completed from the environment and from an AWS profile.
pub struct AwsSettings {
    pub region: String,
    options: CloudOptions<S3Key>,
    /// The name of the profile, if the credentials come from one.
    profile: Option<String>,
}

impl AwsSettings {
    /// As in the AWS tools, `store.profile` wins over the variables, and they win over any other
    /// profile. This makes no request.
    pub fn resolve(mut store: StoreSettings) -> anyhow::Result<Self> {
        let named = store.remove("profile");
        let mut given = CloudOptions::<S3Key>::from_store(&store)?;
        if given.get(S3Key::RoleArn).is_some() {
            require_web_identity(&mut given)?;
        }
        let is_preferred = named.is_some() && !given.has_credentials();
        let options = given.or(CloudOptions::from_environment());
        options.check_needs(&store)?;
        let uses_profile = is_preferred || !options.has_credentials();
        let profile = Profile::load(named, uses_profile || options.get(S3Key::Endpoint).is_none())?;
        let inherited = [(S3Key::Region, profile.region), (S3Key::Endpoint, profile.endpoint)];
        let options = options.or(CloudOptions::new(inherited));
        let region = options.get(S3Key::Region).or(options.get(S3Key::DefaultRegion));
        Ok(Self {
            region: region.unwrap_or("us-east-1").into(),
            profile: (uses_profile && profile.has_credentials).then_some(profile.name),
            options,
        })
    }

    /// The credentials for any AWS service. They are fetched at their first use, and renewed.
    pub fn credentials(&self) -> anyhow::Result<AwsCredentialProvider> {
        if let Some(profile) = &self.profile {
            return Ok(Arc::new(ProfileCredentials::new(profile, &self.region)));
        }
        // object_store finds all other credentials, but only as a part of a bucket's client.
        let client =
            self.build(|builder| builder.with_bucket_name("any").with_s3_express(false))?;
        Ok(client.credentials().clone())
    }

    pub fn proxy_url(&self) -> Option<&str> {
        self.options.get(S3Key::Client(ClientConfigKey::ProxyUrl))
    }

    fn build(&self, finish: impl FnOnce(Builder) -> Builder) -> anyhow::Result<AmazonS3> {
        let may_ask_metadata = variable("AWS_EC2_METADATA_DISABLED")
            .is_none_or(|value| !value.eq_ignore_ascii_case("true"));
        let connector = Connector { cloud: Cloud::Amazon, may_ask_metadata };
        self.options.build(|options| finish(configured!(Builder, connector, options)).build())
    }
}

pub(super) fn connect(bucket: &str, store: StoreSettings) -> anyhow::Result<SigningStore> {
    let settings = AwsSettings::resolve(store)?;
    let credentials = settings.credentials()?;
    let store =
        settings.build(|builder| builder.with_bucket_name(bucket).with_credentials(credentials))?;
    Ok((Box::new(store), settings.region))
}

/// object_store assumes a role only with a token file, and only if it has no keys. With the file
/// among the given options, no keys are taken from the environment or from a profile.
fn require_web_identity(given: &mut CloudOptions<S3Key>) -> anyhow::Result<()> {
    const ADVICE: &str = "to assume the role with other credentials, put role_arn in an AWS \
                          profile and name that in store.profile";
    ensure!(
        given.get(S3Key::AccessKeyId).is_none(),
        "store.role_arn cannot be used with store.access_key_id; {ADVICE}"
    );
    let token_file = given.get(S3Key::WebIdentityTokenFile).map(String::from);
    let Some(token_file) = token_file.or_else(|| variable("AWS_WEB_IDENTITY_TOKEN_FILE")) else {
        bail!(
            "store.role_arn needs store.web_identity_token_file or AWS_WEB_IDENTITY_TOKEN_FILE; \
             {ADVICE}"
        );
    };
    given.insert(S3Key::WebIdentityTokenFile, token_file);
    Ok(())
}

#[async_trait::async_trait]
impl Store for AmazonS3 {
    async fn sign(&self, request: &mut HttpRequest, region: &str) -> object_store::Result<()> {
        AwsAuthorizer::new(&*self.credentials().get_credential().await?, "s3", region)
            .try_authorize(request, None)
    }
}
