//! What differs between the clouds: their options, credentials and signatures.

pub mod aws;
mod aws_profile;
mod azure;
mod google;
mod options;

use std::sync::Arc;

use tokio::sync::Semaphore;

use self::options::StoreSettings;
use super::address::{BucketAddress, Cloud};
use super::client::{BucketClient, SMALL_FILES_BUDGET};

/// Makes no request.
pub(super) fn connect(
    address: &BucketAddress,
    store: &StoreSettings,
) -> anyhow::Result<BucketClient> {
    let (store, signing_name) = match address.cloud {
        Cloud::Amazon => aws::connect(address.bucket, store.clone())?,
        Cloud::Google => google::connect(address.bucket, store.clone())?,
        Cloud::Azure => azure::connect(address.bucket, store.clone())?,
    };
    Ok(BucketClient {
        store,
        signing_name,
        base: address.base(),
        is_directory_bucket: address.is_directory_bucket(),
        memory: Arc::new(Semaphore::new(SMALL_FILES_BUDGET as usize)),
    })
}
