//! A fresh folder, bucket or SFTP server, filled and inspected without the code under test.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::azure::{AzureAccessKey, AzureAuthorizer, AzureCredential};
use object_store::client::HttpRequest;
use reqwest::blocking::Response;
use reqwest::{Method, StatusCode};
use tailsift::source::SourceSettings;
use tempfile::TempDir;

use super::{Pipeline, Process, Sshd, eventually, free_ports, http, unique_name, variable};

pub struct Store {
    kind: Kind,
    name: String,
    /// The server's URL.
    pub endpoint: String,
}

enum Kind {
    Directory(TempDir),
    S3,
    Azure,
    Google { _server: Process },
    Sftp(Arc<Sshd>),
}

impl Store {
    pub fn directory() -> Self {
        Self {
            kind: Kind::Directory(TempDir::new().unwrap()),
            name: String::new(),
            endpoint: String::new(),
        }
    }

    pub fn s3() -> Self {
        Self::s3_named(unique_name("test"))
    }

    pub fn s3_named(name: String) -> Self {
        let store = Self { kind: Kind::S3, name, endpoint: variable("TAILSIFT_TEST_S3") };
        store.expect(Method::PUT, &store.name, &[], Vec::new());
        store
    }

    /// A bucket that exists already, on another server than the shared one.
    pub fn s3_at(endpoint: &str, name: &str) -> Self {
        Self { kind: Kind::S3, name: name.into(), endpoint: endpoint.into() }
    }

    pub fn azure() -> Self {
        let endpoint = variable("TAILSIFT_TEST_AZURE");
        let store = Self { kind: Kind::Azure, name: unique_name("test"), endpoint };
        store.expect(Method::PUT, &format!("{}?restype=container", store.name), &[], Vec::new());
        store
    }

    /// On an emulator of its own, which starts in an instant.
    pub fn google() -> Self {
        Self::google_named(unique_name("test"))
    }

    pub fn google_named(name: String) -> Self {
        let port = free_ports(1).to_string();
        let host = format!("127.0.0.1:{port}");
        let mut command = Command::new(variable("TAILSIFT_TEST_FAKE_GCS"));
        command.args(["-scheme", "http", "-host", "127.0.0.1", "-port", &port]);
        command.args(["-public-host", &host, "-backend", "memory", "-log-level", "error"]);
        let kind = Kind::Google { _server: Process::spawn(&mut command) };
        let store = Self { kind, name, endpoint: format!("http://{host}") };
        let create = || {
            http()
                .post(format!("http://{host}/storage/v1/b"))
                .json(&BTreeMap::from([("name", &store.name)]))
        };
        eventually("the Google emulator", || {
            create().send().is_ok_and(|answer| answer.status().is_success())
        });
        store
    }

    pub fn sftp() -> Self {
        Self::on_sshd(Sshd::start().into())
    }

    /// A new folder in the user's home folder.
    pub fn on_sshd(server: Arc<Sshd>) -> Self {
        let endpoint = Sshd::url(server.port);
        let store = Self { kind: Kind::Sftp(server), name: unique_name("test"), endpoint };
        store.put("in/", "");
        store
    }

    pub fn sshd(&self) -> &Arc<Sshd> {
        let Kind::Sftp(server) = &self.kind else { panic!("not an SFTP server") };
        server
    }

    /// Where a key is on this machine, unless it is in a bucket.
    pub fn local_path(&self, key: &str) -> Option<PathBuf> {
        match &self.kind {
            Kind::Directory(root) => Some(root.path().join(key)),
            Kind::Sftp(server) => Some(server.path("home").join(&self.name).join(key)),
            Kind::S3 | Kind::Azure | Kind::Google { .. } => None,
        }
    }

    /// Another of the same kind.
    pub fn sibling(&self) -> Self {
        match &self.kind {
            Kind::Directory(_) => Self::directory(),
            Kind::Sftp(server) => Self::on_sshd(server.clone()),
            Kind::S3 => Self::s3(),
            Kind::Azure => Self::azure(),
            Kind::Google { .. } => Self::google(),
        }
    }

    /// A key or a glob as a `source`.
    pub fn address(&self, key: &str) -> String {
        match &self.kind {
            Kind::Directory(root) => format!("{}/{key}", root.path().display()),
            Kind::Sftp(_) => {
                format!("{}{}", self.endpoint, self.local_path(key).unwrap().display())
            }
            Kind::S3 => format!("s3://{}/{key}", self.name),
            Kind::Azure => format!("az://{}/{key}", self.name),
            Kind::Google { .. } => format!("gs://{}/{key}", self.name),
        }
    }

    /// `store`. Its keys are fixed, so no metadata service is ever asked.
    pub fn options(&self) -> BTreeMap<String, String> {
        let credentials = match &self.kind {
            Kind::Sftp(server) => return server.options(),
            Kind::Directory(_) => return BTreeMap::new(),
            Kind::S3 => vec![
                ("access_key_id", variable("TAILSIFT_TEST_S3_ACCESS_KEY")),
                ("secret_access_key", variable("TAILSIFT_TEST_S3_SECRET_KEY")),
            ],
            Kind::Azure => vec![
                ("account_name", variable("TAILSIFT_TEST_AZURE_ACCOUNT")),
                ("account_key", variable("TAILSIFT_TEST_AZURE_KEY")),
            ],
            Kind::Google { .. } => {
                let key = r#"{"disable_oauth":true,"client_email":"","private_key":"","private_key_id":""}"#;
                vec![("service_account_key", key.into())]
            }
        };
        let options = credentials.into_iter().chain([("endpoint", self.endpoint.clone())]);
        options.map(|(name, value)| (name.into(), value)).collect()
    }

    pub fn location(&self, key: &str) -> SourceSettings {
        SourceSettings {
            address: self.address(key),
            store: self.options(),
            ..SourceSettings::default()
        }
    }

    /// A pipeline that reads the folder `in`, and looks at it often.
    pub fn pipeline(&self, settings: &str) -> Pipeline {
        let pipeline =
            Pipeline::with(&format!("source = '{}'\nscan_interval = '200ms'", self.address("in/")));
        for (name, value) in self.options() {
            pipeline.set(&format!("store.{name} = '{value}'"));
        }
        pipeline.set(settings);
        pipeline
    }

    pub fn put(&self, key: &str, content: impl Into<Vec<u8>>) {
        self.put_encoded(key, content, "identity");
    }

    /// Stores a `Content-Encoding` with the object.
    pub fn put_encoded(&self, key: &str, content: impl Into<Vec<u8>>, encoding: &str) {
        let (name, content) = (&self.name, content.into());
        match &self.kind {
            Kind::Directory(_) | Kind::Sftp(_) => {
                let path = self.local_path(key).unwrap();
                if key.ends_with('/') {
                    fs::create_dir_all(&path).unwrap();
                } else {
                    fs::create_dir_all(path.parent().unwrap()).unwrap();
                    fs::write(&path, content).unwrap();
                }
                if let Kind::Sftp(server) = &self.kind {
                    server.give_to_user(&path);
                }
            }
            Kind::S3 => self.expect(
                Method::PUT,
                &self.resource(key),
                &[("content-encoding", encoding)],
                content,
            ),
            Kind::Azure => {
                let headers =
                    [("x-ms-blob-type", "BlockBlob"), ("x-ms-blob-content-encoding", encoding)];
                self.expect(Method::PUT, &self.resource(key), &headers, content);
            }
            Kind::Google { .. } => {
                let query =
                    format!("uploadType=media&contentEncoding={encoding}&name={}", escape(key));
                self.expect(
                    Method::POST,
                    &format!("upload/storage/v1/b/{name}/o?{query}"),
                    &[],
                    content,
                );
            }
        }
    }

    /// A multipart upload to S3, with one part.
    pub fn put_multipart(&self, key: &str, content: impl Into<Vec<u8>>) {
        let resource = self.resource(key);
        let begun = self.send(Method::POST, &format!("{resource}?uploads"), &[], Vec::new());
        let begun = begun.text().unwrap();
        let id = begun.split_once("<UploadId>").unwrap().1.split_once('<').unwrap().0;
        let upload = format!("{resource}?uploadId={id}");
        let part = self.send(Method::PUT, &format!("{upload}&partNumber=1"), &[], content.into());
        let etag = part.headers()["etag"].to_str().unwrap();
        let parts = format!(
            "<CompleteMultipartUpload><Part><PartNumber>1</PartNumber><ETag>{etag}</ETag></Part>\
             </CompleteMultipartUpload>"
        );
        self.expect(Method::POST, &upload, &[], parts.into());
    }

    /// Creates an Azure append blob, in place of any blob with this key.
    pub fn put_append_blob(&self, key: &str, content: impl AsRef<[u8]>) {
        let headers = [("x-ms-blob-type", "AppendBlob")];
        self.expect(Method::PUT, &self.resource(key), &headers, Vec::new());
        self.append(key, content);
    }

    pub fn append(&self, key: &str, content: impl AsRef<[u8]>) {
        const MAX_BLOCK_BYTES: usize = 4 << 20;
        let resource = format!("{}?comp=appendblock", self.resource(key));
        for block in content.as_ref().chunks(MAX_BLOCK_BYTES) {
            self.expect(Method::PUT, &resource, &[], block.into());
        }
    }

    /// Waits until a change would be dated later than all so far. Buckets count whole seconds.
    pub fn await_next_second(&self) {
        std::thread::sleep(Duration::from_millis(1100));
    }

    /// Puts `count` objects, several at a time.
    pub fn put_many(&self, count: u64, object: impl Fn(u64) -> (String, String) + Sync) {
        const THREADS: u64 = 8;
        std::thread::scope(|scope| {
            for first in 0..THREADS {
                let objects = (first..count).step_by(THREADS as usize).map(&object);
                scope.spawn(|| objects.for_each(|(key, content)| self.put(&key, content)));
            }
        });
    }

    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        if let Some(path) = self.local_path(key) {
            return fs::read(path).ok();
        }
        let answer = self.send(Method::GET, &self.resource(key), &[], Vec::new());
        (answer.status() != StatusCode::NOT_FOUND)
            .then(|| answer.error_for_status().unwrap().bytes().unwrap().into())
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn delete(&self, key: &str) {
        match self.kind {
            Kind::Directory(_) | Kind::Sftp(_) => {
                fs::remove_file(self.local_path(key).unwrap()).unwrap()
            }
            Kind::S3 | Kind::Azure => {
                self.expect(Method::DELETE, &self.resource(key), &[], Vec::new())
            }
            Kind::Google { .. } => {
                self.expect(
                    Method::DELETE,
                    &format!("storage/v1/b/{}/o/{}", self.name, escape(key)),
                    &[],
                    Vec::new(),
                );
            }
        }
    }

    fn resource(&self, key: &str) -> String {
        format!("{}/{}", self.name, escape(key))
    }

    fn expect(
        &self,
        method: Method,
        resource: &str,
        headers: &[(&'static str, &str)],
        body: Vec<u8>,
    ) {
        let answer = self.send(method, resource, headers, body);
        assert!(answer.status().is_success(), "{resource}: {:?}", answer.text());
    }

    fn send(
        &self,
        method: Method,
        resource: &str,
        headers: &[(&'static str, &str)],
        body: Vec<u8>,
    ) -> Response {
        let url = format!("{}/{resource}", self.endpoint);
        let mut request = HttpRequest::new(Vec::new().into());
        (*request.method_mut(), *request.uri_mut()) = (method.clone(), url.parse().unwrap());
        for (name, value) in headers.iter().chain(&[("content-length", &*body.len().to_string())]) {
            request.headers_mut().insert(*name, value.parse().unwrap());
        }
        let mut options = self.options();
        let mut option = |name: &str| options.remove(name).unwrap();
        match self.kind {
            Kind::S3 => {
                let keys = AwsCredential {
                    key_id: option("access_key_id"),
                    secret_key: option("secret_access_key"),
                    token: None,
                };
                AwsAuthorizer::new(&keys, "s3", "us-east-1")
                    .with_sign_payload(false)
                    .try_authorize(&mut request, None)
                    .unwrap();
            }
            Kind::Azure => {
                let key = AzureCredential::AccessKey(
                    AzureAccessKey::try_new(&option("account_key")).unwrap(),
                );
                AzureAuthorizer::new(&key, &option("account_name"))
                    .try_authorize(&mut request)
                    .unwrap();
            }
            Kind::Directory(_) | Kind::Sftp(_) | Kind::Google { .. } => {}
        }
        http().request(method, url).headers(request.headers().clone()).body(body).send().unwrap()
    }
}

impl Drop for Store {
    /// The shared servers may outlive many runs. Both delete a bucket with all that is in it.
    fn drop(&mut self) {
        let query = match self.kind {
            Kind::S3 if !std::thread::panicking() => "",
            Kind::Azure if !std::thread::panicking() => "?restype=container",
            _ => return,
        };
        self.send(Method::DELETE, &format!("{}{query}", self.name), &[], Vec::new());
    }
}

fn escape(key: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~/".contains(&byte);
    key.bytes()
        .map(|byte| if is_plain(byte) { char::from(byte).into() } else { format!("%{byte:02X}") })
        .collect()
}
