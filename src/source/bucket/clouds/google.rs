//! Google Cloud Storage.

use object_store::ObjectMeta;
use object_store::client::HttpRequest;
use object_store::gcp::{
    GoogleCloudStorage, GoogleCloudStorageBuilder, GoogleConfigKey as GoogleKey,
};
use reqwest::header::{AUTHORIZATION, HeaderValue};

use super::options::{Key, Options, StoreSettings, configured};
use crate::source::bucket::address::Cloud;
use crate::source::bucket::client::Store;
use crate::source::bucket::transport::Connector;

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

pub fn connect(bucket: &str, mut store: StoreSettings) -> anyhow::Result<(Box<dyn Store>, String)> {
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
