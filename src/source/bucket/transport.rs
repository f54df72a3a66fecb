//! Stands between object_store and its HTTP client, for what it cannot do itself.
//!
//! - One odd key makes it drop a whole page of a listing, so pages are parsed here.
//! - Its errors quote the server's answer, which can quote a session token. Here such an answer is
//!   reduced to a `RequestError`.

use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use reqwest::StatusCode;
use reqwest::header::{ACCEPT_ENCODING, HeaderValue};

use super::address::Cloud;
use super::error::{ErrorResponse, RequestError, root_cause};
use super::page::ListingPage;
use super::version::BlobProperties;

/// What object_store is shown in place of a page. It is empty in each cloud's format.
const EMPTY_PAGE: &str = "<Page><Blobs/></Page>";
/// Each cloud's instance metadata service is first asked with one of these.
const METADATA_HEADERS: [&str; 3] =
    ["x-aws-ec2-metadata-token-ttl-seconds", "metadata-flavor", "metadata"];
pub const REQUEST_PAYER: &str = "x-amz-request-payer";

/// The reason for a request. It goes in the request's extensions, and the answer's extensions then
/// hold a `ListingPage`, or a `Route` and `BlobProperties`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Listing,
    Object,
}

/// How to reach an object with a request of our own.
#[derive(Debug, Clone)]
pub struct Route {
    pub url: String,
    /// A requester-pays bucket refuses a request without this header.
    pub request_payer: Option<HeaderValue>,
    pub client: HttpClient,
}

/// A factory of HTTP clients for object_store.
#[derive(Debug, Clone, Copy)]
pub struct Connector {
    pub cloud: Cloud,
    pub may_ask_metadata: bool,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = ReqwestConnector::default().connect(options)?;
        Ok(HttpClient::new(Transport { client, connector: *self }))
    }
}

#[derive(Debug, Clone)]
struct Transport {
    client: HttpClient,
    connector: Connector,
}

#[async_trait::async_trait]
impl HttpService for Transport {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if METADATA_HEADERS.iter().any(|header| request.headers().contains_key(*header)) {
            return self.ask_metadata(request).await;
        }
        let purpose = request.extensions().get::<Purpose>().copied();
        if purpose == Some(Purpose::Object) && self.connector.cloud == Cloud::Google {
            // Otherwise an object with `Content-Encoding: gzip` comes decompressed, and not by
            // range.
            request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let request_payer = request.headers().get(REQUEST_PAYER).cloned();
        let uri = request.uri().clone();
        let authority = uri.authority().map_or("", |authority| authority.as_str());
        let host = authority.rsplit('@').next().unwrap_or_default();
        let unreachable = |kind, error: HttpError| {
            let cause = root_cause(&error);
            HttpError::new(kind, RequestError::Unreachable { host: host.into(), cause })
        };
        let response = self.client.execute(request).await;
        let response = response.map_err(|error| unreachable(error.kind(), error))?;
        let (mut head, mut body) = response.into_parts();
        if !head.status.is_success() {
            let text = body.bytes().await.unwrap_or_default();
            let response =
                ErrorResponse::new(self.connector.cloud, host, head.status, &head.headers, &text);
            let kind = if response.is_retriable() {
                HttpErrorKind::Request
            } else {
                HttpErrorKind::Unknown
            };
            return Err(HttpError::new(kind, RequestError::Response(response)));
        }
        match purpose {
            Some(Purpose::Listing) => {
                let text = body.bytes().await;
                let text = text.map_err(|error| unreachable(HttpErrorKind::Interrupted, error))?;
                let Some(page) = ListingPage::parse(&text) else {
                    let error = RequestError::NotAListing { host: host.into() };
                    return Err(HttpError::new(HttpErrorKind::Decode, error));
                };
                head.extensions.insert(page);
                body = String::from(EMPTY_PAGE).into();
            }
            Some(Purpose::Object) => {
                let url = uri.to_string().split('?').next().unwrap_or_default().into();
                let client = HttpClient::new(self.clone());
                head.extensions.insert(Route { url, request_payer, client });
                head.extensions.insert(BlobProperties::new(&head.headers));
            }
            None => {}
        }
        Ok(HttpResponse::from_parts(head, body))
    }
}

impl Transport {
    /// The metadata service is the last resort, so its absence means that nothing was configured.
    async fn ask_metadata(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let Connector { cloud, may_ask_metadata } = self.connector;
        let response =
            if may_ask_metadata { self.client.execute(request).await.ok() } else { None };
        // object_store retries on a server error, and may fall back to IMDSv1 on a 403.
        let is_handled = |status: StatusCode| {
            status.is_success() || status.is_server_error() || status == StatusCode::FORBIDDEN
        };
        response.filter(|response| is_handled(response.status())).ok_or_else(|| {
            HttpError::new(HttpErrorKind::Unknown, RequestError::NoCredentials(cloud))
        })
    }
}
