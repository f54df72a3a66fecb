//! Google Cloud Storage.

use object_store::ObjectMeta;
use object_store::client::HttpRequest;
use object_store::gcp::{
    GoogleCloudStorage, GoogleCloudStorageBuilder, GoogleConfigKey as GoogleKey,
};
use reqwest::header::{AUTHORIZATION, HeaderValue};

use super::options::{CloudOptions, OptionKey, StoreSettings, configured};
use crate::source::bucket::{Cloud, Connector, SigningStore, Store};

impl OptionKey for GoogleKey {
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

pub fn connect(bucket: &str, mut store: StoreSettings) -> anyhow::Result<SigningStore> {
    if let Some(endpoint) = store.remove("endpoint") {
        store.insert("base_url".into(), endpoint);
    }
    let options =
        CloudOptions::<GoogleKey>::from_store(&store)?.or(CloudOptions::from_environment());
    let connector = Connector { cloud: Cloud::Google, may_ask_metadata: true };
    let store = options.build(|options| {
        configured!(GoogleCloudStorageBuilder, connector, options).with_bucket_name(bucket).build()
    })?;
    Ok((Box::new(store), String::new()))
}

#[async_trait::async_trait]
impl Store for GoogleCloudStorage {
    async fn sign(&self, request: &mut HttpRequest, _: &str) -> object_store::Result<()> {
        let bearer = format!("Bearer {}", self.credentials().get_credential().await?.bearer);
        let header = HeaderValue::try_from(bearer).map(|value| (AUTHORIZATION, value));
        request.headers_mut().extend(header);
        Ok(())
    }

    fn condition<'a>(&self, meta: &'a ObjectMeta) -> Option<(&'static str, &'a str)> {
        Some(("x-goog-if-generation-match", meta.version.as_deref()?))
    }
}
