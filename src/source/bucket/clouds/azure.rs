//! Azure Blob Storage.

use std::collections::BTreeMap;

use anyhow::Context;
use object_store::azure::{
    AzureAuthorizer, AzureConfigKey as AzureKey, MicrosoftAzure, MicrosoftAzureBuilder,
};
use object_store::client::HttpRequest;

use super::options::{CloudOptions, OptionKey, StoreSettings, configured, variable};
use crate::source::bucket::{Cloud, Connector, SigningStore, Store};

impl OptionKey for AzureKey {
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

pub fn connect(container: &str, mut store: StoreSettings) -> anyhow::Result<SigningStore> {
    let given = connection_string(store.remove("connection_string"));
    let inherited = connection_string(variable("AZURE_STORAGE_CONNECTION_STRING"));
    let options = CloudOptions::from_store(&store)?
        .or(given)
        .or(CloudOptions::from_environment())
        .or(inherited);
    options.check_needs(&store)?;
    let account = options
        .get(AzureKey::AccountName)
        .context("the storage account is missing; set store.account_name or AZURE_STORAGE_ACCOUNT")?
        .to_owned();
    let store = options.build(|options| {
        let connector = Connector { cloud: Cloud::Azure, may_ask_metadata: true };
        configured!(MicrosoftAzureBuilder, connector, options)
            .with_container_name(container)
            .build()
    })?;
    Ok((Box::new(store), account))
}

fn connection_string(text: Option<String>) -> CloudOptions<AzureKey> {
    let fields = text.iter().flat_map(|text| text.split(';'));
    let fields = BTreeMap::from_iter(fields.filter_map(|field| field.trim().split_once('=')));
    let field = |name| fields.get(name).map(|value| value.to_string());
    let by_suffix =
        || Some(format!("https://{}.blob.{}", field("AccountName")?, field("EndpointSuffix")?));
    let by_endpoint =
        || Some(field("BlobEndpoint")?.split_once("://")?.1.split_once(".blob.")?.0.into());
    CloudOptions::new([
        (AzureKey::AccountName, field("AccountName").or_else(by_endpoint)),
        (AzureKey::AccessKey, field("AccountKey")),
        (AzureKey::SasKey, field("SharedAccessSignature")),
        (AzureKey::Endpoint, field("BlobEndpoint").or_else(by_suffix)),
    ])
}

#[async_trait::async_trait]
impl Store for MicrosoftAzure {
    async fn sign(&self, request: &mut HttpRequest, account: &str) -> object_store::Result<()> {
        AzureAuthorizer::new(&*self.credentials().get_credential().await?, account)
            .try_authorize(request)
    }
}
