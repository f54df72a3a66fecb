//! What differs between the clouds: their options, credentials and signatures.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as S3Key, AwsAuthorizer};
use object_store::azure::{
    AzureAuthorizer, AzureConfigKey as AzureKey, MicrosoftAzure, MicrosoftAzureBuilder,
};
use object_store::client::HttpRequest;
use object_store::gcp::{
    GoogleCloudStorage, GoogleCloudStorageBuilder, GoogleConfigKey as GoogleKey,
};
use object_store::{BackoffConfig, ClientOptions, ObjectMeta, RetryConfig};
use reqwest::header::{AUTHORIZATION, HeaderValue};
use tokio::sync::Semaphore;

use super::address::{Address, Cloud};
use super::client::{Client, Store};
use super::options::{Key, Options, variable};
use super::profile::Profile;
use super::transport::Connector;
use crate::source::SMALL_FILES_BUDGET;

/// A request that has been silent for this long is made again, from the byte that it reached.
const READ_TIMEOUT: Duration = Duration::from_secs(15);
/// Few, so that a fault is soon reported. Whoever asked tries again later.
const MAX_RETRIES: usize = 5;
const LONGEST_BACKOFF: Duration = Duration::from_secs(1);

type Settings = BTreeMap<String, String>;

/// Makes no request.
pub fn connect(address: &Address, store: &Settings) -> anyhow::Result<Client> {
    let (store, signing_name) = match address.cloud {
        Cloud::Amazon => amazon(address.bucket, store.clone())?,
        Cloud::Google => google(address.bucket, store.clone())?,
        Cloud::Azure => azure(address.bucket, store.clone())?,
    };
    Ok(Client {
        store,
        signing_name,
        base: address.base(),
        is_directory_bucket: address.is_directory_bucket(),
        room: Arc::new(Semaphore::new(SMALL_FILES_BUDGET as usize)),
    })
}

/// The three builders have the same methods, but no trait in common.
macro_rules! configured {
    ($builder:ty, $connector:expr, $options:expr) => {{
        let backoff = BackoffConfig { max_backoff: LONGEST_BACKOFF, ..BackoffConfig::default() };
        let builder = <$builder>::new()
            .with_http_connector($connector)
            .with_retry(RetryConfig { backoff, max_retries: MAX_RETRIES, ..RetryConfig::default() })
            .with_client_options(
                ClientOptions::new().with_timeout_disabled().with_read_timeout(READ_TIMEOUT),
            );
        $options.into_iter().fold(builder, |builder, (key, value)| builder.with_config(key, value))
    }};
}

impl Key for S3Key {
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

/// As in the AWS tools: a profile that is named here beats the variables, and they beat any other.
fn amazon(bucket: &str, mut store: Settings) -> anyhow::Result<(Box<dyn Store>, String)> {
    let named = store.remove("profile");
    let mut given = Options::<S3Key>::from_store(&store)?;
    if given.get(S3Key::RoleArn).is_some() {
        require_web_identity(&mut given)?;
    }
    let is_preferred = named.is_some() && !given.has_credentials();
    let profile = Profile::load(named)?;
    let inherited = [(S3Key::Region, "region"), (S3Key::Endpoint, "endpoint_url")];
    let inherited = Options::new(
        inherited.into_iter().filter_map(|(key, name)| Some((key, profile.get(name)?.into()))),
    );
    let options = given.or(Options::from_environment()).or(inherited);
    options.check_needs(&store)?;

    let uses_profile = is_preferred || !options.has_credentials();
    let region = options
        .get(S3Key::Region)
        .or(options.get(S3Key::DefaultRegion))
        .unwrap_or("us-east-1")
        .to_owned();
    let may_ask_metadata = variable("AWS_EC2_METADATA_DISABLED")
        .is_none_or(|value| !value.eq_ignore_ascii_case("true"));
    let store = options.build(|options| {
        let builder = configured!(
            AmazonS3Builder,
            Connector { cloud: Cloud::Amazon, may_ask_metadata },
            options
        )
        .with_bucket_name(bucket);
        match profile.into_credentials().filter(|_| uses_profile) {
            Some(credentials) => builder.with_credentials(Arc::new(credentials)).build(),
            None => builder.build(),
        }
    })?;
    Ok((Box::new(store), region))
}

/// object_store assumes a role only with a token file, and only if it has no keys. With the file
/// among the given options, no keys are taken from the environment or from a profile.
fn require_web_identity(given: &mut Options<S3Key>) -> anyhow::Result<()> {
    const ADVICE: &str = "to assume the role with other credentials, put role_arn in an AWS \
                          profile and name that in store.profile";
    ensure!(
        given.get(S3Key::AccessKeyId).is_none(),
        "store.role_arn cannot be used with store.access_key_id; {ADVICE}"
    );
    let token_file = given
        .get(S3Key::WebIdentityTokenFile)
        .map(String::from)
        .or_else(|| variable("AWS_WEB_IDENTITY_TOKEN_FILE"))
        .with_context(|| {
            format!(
                "store.role_arn needs store.web_identity_token_file or \
                 AWS_WEB_IDENTITY_TOKEN_FILE; {ADVICE}"
            )
        })?;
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

impl Key for GoogleKey {
    const PREFIX: &str = "GOOGLE_";
    const VARIABLES: &[(&str, Self)] = &[];
    const CREDENTIALS: &[Self] = &[
        Self::ServiceAccount,
        Self::ServiceAccountKey,
        Self::ApplicationCredentials,
        Self::BearerToken,
    ];
    const ENDPOINTS: &[Self] = &[Self::BaseUrl];
}

fn google(bucket: &str, mut store: Settings) -> anyhow::Result<(Box<dyn Store>, String)> {
    if let Some(endpoint) = store.remove("endpoint") {
        store.insert("base_url".into(), endpoint);
    }
    let store = Options::<GoogleKey>::from_store(&store)?.or(Options::from_environment()).build(
        |options| {
            let connector = Connector { cloud: Cloud::Google, may_ask_metadata: true };
            configured!(GoogleCloudStorageBuilder, connector, options)
                .with_bucket_name(bucket)
                .build()
        },
    )?;
    Ok((Box::new(store), String::new()))
}

#[async_trait::async_trait]
impl Store for GoogleCloudStorage {
    async fn sign(&self, request: &mut HttpRequest, _: &str) -> object_store::Result<()> {
        let bearer = format!("Bearer {}", self.credentials().get_credential().await?.bearer);
        request
            .headers_mut()
            .extend(HeaderValue::try_from(bearer).map(|value| (AUTHORIZATION, value)));
        Ok(())
    }

    fn condition<'a>(&self, meta: &'a ObjectMeta) -> Option<(&'static str, &'a str)> {
        Some(("x-goog-if-generation-match", meta.version.as_deref()?))
    }
}

impl Key for AzureKey {
    const PREFIX: &str = "AZURE_";
    const VARIABLES: &[(&str, Self)] = &[
        ("AZURE_STORAGE_ACCOUNT", Self::AccountName),
        ("AZURE_STORAGE_KEY", Self::AccessKey),
        ("IDENTITY_ENDPOINT", Self::MsiEndpoint),
    ];
    const CREDENTIALS: &[Self] = &[
        Self::AccessKey,
        Self::SasKey,
        Self::Token,
        Self::ClientSecret,
        Self::FederatedTokenFile,
        Self::UseAzureCli,
    ];
    const ENDPOINTS: &[Self] = &[Self::Endpoint];
    const NEEDS: &[(Self, Self)] = &[
        (Self::ClientSecret, Self::ClientId),
        (Self::ClientSecret, Self::AuthorityId),
        (Self::FederatedTokenFile, Self::ClientId),
        (Self::FederatedTokenFile, Self::AuthorityId),
    ];
}

fn azure(container: &str, mut store: Settings) -> anyhow::Result<(Box<dyn Store>, String)> {
    let given = connection_string(store.remove("connection_string"));
    let inherited = connection_string(variable("AZURE_STORAGE_CONNECTION_STRING"));
    let options =
        Options::from_store(&store)?.or(given).or(Options::from_environment()).or(inherited);
    options.check_needs(&store)?;
    let account = options
        .get(AzureKey::AccountName)
        .context("name the storage account in store.account_name or AZURE_STORAGE_ACCOUNT")?
        .to_owned();
    let store = options.build(|options| {
        let connector = Connector { cloud: Cloud::Azure, may_ask_metadata: true };
        configured!(MicrosoftAzureBuilder, connector, options)
            .with_container_name(container)
            .build()
    })?;
    Ok((Box::new(store), account))
}

fn connection_string(text: Option<String>) -> Options<AzureKey> {
    let fields: BTreeMap<&str, &str> = text
        .iter()
        .flat_map(|text| text.split(';'))
        .filter_map(|field| field.trim().split_once('='))
        .collect();
    let field = |name| fields.get(name).map(|value| value.to_string());
    let by_suffix =
        || Some(format!("https://{}.blob.{}", field("AccountName")?, field("EndpointSuffix")?));
    let by_endpoint =
        || Some(field("BlobEndpoint")?.split_once("://")?.1.split_once(".blob.")?.0.into());
    let options = [
        (AzureKey::AccountName, field("AccountName").or_else(by_endpoint)),
        (AzureKey::AccessKey, field("AccountKey")),
        (AzureKey::SasKey, field("SharedAccessSignature")),
        (AzureKey::Endpoint, field("BlobEndpoint").or_else(by_suffix)),
    ];
    Options::new(options.into_iter().filter_map(|(key, value)| Some((key, value?))))
}

#[async_trait::async_trait]
impl Store for MicrosoftAzure {
    async fn sign(&self, request: &mut HttpRequest, account: &str) -> object_store::Result<()> {
        AzureAuthorizer::new(&*self.credentials().get_credential().await?, account)
            .try_authorize(request)
    }
}
