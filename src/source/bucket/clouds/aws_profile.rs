//! AWS profiles, which object_store does not read and aws-config does.
//!
//! Only aws-config's profile provider is used. Its default chains would also ask the instance
//! metadata service, for the region among other things.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, bail, ensure};
use aws_config::Region;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use tokio::sync::Mutex;

use super::options::variable;

/// Keys are fetched again this long before they expire, or this often if they do not expire.
const RENEWAL: Duration = Duration::from_secs(5 * 60);
const MIN_USE: Duration = Duration::from_secs(10);
const FETCH_TIMEOUT: Duration = Duration::from_secs(60);
/// A profile with one of these settings is never skipped for the instance's role.
const CREDENTIAL_SETTINGS: &str =
    "aws_access_key_id credential_process role_arn sso_session sso_start_url login_session";

/// The settings of one profile in the AWS config and credentials files.
#[derive(Default)]
pub struct Profile {
    pub name: String,
    pub region: Option<String>,
    pub endpoint: Option<String>,
    pub has_credentials: bool,
    /// The `aws` command prefers these to a `credential_process`, and aws-config does not.
    keys: Option<Credentials>,
}

impl Profile {
    /// Only the default profile may be missing. Unless the profile `is_needed`, for credentials or
    /// an endpoint, files that cannot be parsed cause only a warning.
    pub fn load(name: Option<String>, is_needed: bool) -> anyhow::Result<Self> {
        let name = name.or_else(|| variable("AWS_PROFILE")).unwrap_or("default".into());
        let (disk, environment, files) = Default::default();
        let loading = aws_config::profile::load(&disk, &environment, &files, None);
        let profiles = match futures::executor::block_on(loading).context("AWS profiles") {
            Err(error) if !is_needed => {
                tracing::warn!("no region is taken from the {error:#}");
                return Ok(Self::default());
            }
            loaded => loaded?,
        };
        let profile = profiles.get_profile(&name);
        ensure!(
            profile.is_some() || name == "default",
            "the AWS profile {name:?} is in neither the config file nor the credentials file"
        );
        let get = |key| profile?.get(key).filter(|value| !value.is_empty()).map(String::from);
        let has_credentials = CREDENTIAL_SETTINGS.split(' ').any(|key| get(key).is_some());
        let is_delegated =
            ["role_arn", "sso_session", "sso_start_url"].map(get) != [None, None, None];
        let keys =
            get("aws_access_key_id").zip(get("aws_secret_access_key")).filter(|_| !is_delegated);
        let token = get("aws_session_token");
        let keys = keys.map(|(id, secret)| Credentials::new(id, secret, token, None, "profile"));
        Ok(Self {
            region: get("region"),
            endpoint: get("endpoint_url"),
            has_credentials,
            keys,
            name,
        })
    }
}

/// A cache of a profile's keys. Each renewal reads the files again, since other tools change them.
#[derive(Debug)]
pub struct ProfileCredentials {
    name: String,
    region: Region,
    /// The keys, and the time until which they are used.
    cached: Mutex<Option<(Arc<AwsCredential>, SystemTime)>>,
}

impl ProfileCredentials {
    pub fn new(name: &str, region: &str) -> Self {
        Self { name: name.into(), region: Region::new(region.to_owned()), cached: Mutex::default() }
    }

    async fn renew(&self) -> anyhow::Result<(Arc<AwsCredential>, SystemTime)> {
        let config = ProviderConfig::without_region().with_region(Some(self.region.clone()));
        let builder = ProfileFileCredentialsProvider::builder().configure(&config);
        let provider = builder.profile_name(&self.name).build();
        let own_keys = Profile::load(Some(self.name.clone()), true)?.keys;
        let fetch = own_keys
            .as_ref()
            .map_or_else(|| provider.provide_credentials(), Credentials::provide_credentials);
        let keys = match tokio::time::timeout(FETCH_TIMEOUT, fetch).await {
            Ok(Ok(keys)) => keys,
            // This error quotes what a process or a server answered, which can hold a key.
            Ok(Err(CredentialsError::ProviderError(_))) => bail!(
                "its credential_process, role or single sign-on failed; to see why, run `aws sts \
                 get-caller-identity` with this profile, or the credential_process itself"
            ),
            Ok(Err(error)) => return Err(error.into()),
            Err(_) => bail!("there was no answer within {FETCH_TIMEOUT:?}"),
        };
        let credential = AwsCredential {
            key_id: keys.access_key_id().into(),
            secret_key: keys.secret_access_key().into(),
            token: keys.session_token().filter(|token| !token.is_empty()).map(String::from),
        };
        let in_headers = [keys.access_key_id(), keys.session_token().unwrap_or_default()];
        let has_control = in_headers.iter().any(|text| text.contains(char::is_control));
        ensure!(!has_control, "a key contains a control character");
        let now = SystemTime::now();
        let until = keys.expiry().map_or(now + RENEWAL, |expiry| expiry.max(now) - RENEWAL);
        Ok((Arc::new(credential), until.max(now + MIN_USE)))
    }
}

#[async_trait::async_trait]
impl CredentialProvider for ProfileCredentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut cached = self.cached.lock().await;
        if let Some((keys, _)) = cached.as_ref().filter(|(_, until)| SystemTime::now() < *until) {
            return Ok(keys.clone());
        }
        let renewed = self.renew().await.map_err(|error| {
            let message = format!("the AWS profile {:?} gave no credentials: {error:#}", self.name);
            object_store::Error::Generic { store: "S3", source: message.into() }
        })?;
        Ok(cached.insert(renewed).0.clone())
    }
}
