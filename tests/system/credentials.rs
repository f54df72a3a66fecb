//! Where a bucket's credentials come from, and what is said when they or the address are wrong.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Fault, Finished, Proxy, Store, csv, run, variable};

const WRONG_SECRET: &str = "d3Jvbmctc2VjcmV0";

/// A user with a home of their own, who previews one object.
struct User {
    home: TempDir,
    store: Store,
    /// Stands in for every cloud's metadata service.
    metadata: Proxy,
}

impl User {
    fn of(store: Store) -> Self {
        store.put("in/a.csv", csv(0..3));
        let metadata = Proxy::start(&store, |_| Fault::Answer(404, String::new()));
        Self { home: TempDir::new().unwrap(), store, metadata }
    }

    fn write(&self, name: &str, content: &str) {
        let path = self.home.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o700)).unwrap();
    }

    fn preview(&self, variables: &[(&str, &str)], options: &[(&str, &str)]) -> Finished {
        self.preview_at(&self.store.address("in/"), variables, options)
    }

    /// Only these variables and options are set, and no secret may come out.
    fn preview_at(
        &self,
        address: &str,
        variables: &[(&str, &str)],
        options: &[(&str, &str)],
    ) -> Finished {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tailsift"));
        let (home, metadata) = (self.home.path(), &self.metadata.endpoint);
        command.env_clear().env("HOME", home).env("PATH", format!("{}:/bin", home.display()));
        command.env("AWS_METADATA_ENDPOINT", metadata).env("AZURE_MSI_ENDPOINT", metadata);
        for name in [
            "AWS_EC2_METADATA_SERVICE_ENDPOINT",
            "AWS_ENDPOINT_URL_STS",
            "AWS_ENDPOINT_URL_SSO",
            "AWS_ENDPOINT_URL_SSO_OIDC",
        ] {
            command.env(name, metadata);
        }
        for name in ["GCE_METADATA_HOST", "GCE_METADATA_IP"] {
            command.env(name, metadata.trim_start_matches("http://"));
        }
        command.envs(variables.iter().copied()).args(["preview", address]);
        for (name, value) in [("endpoint", &*self.store.endpoint)].iter().chain(options) {
            command.arg("--set").arg(format!("store.{name}='{value}'"));
        }
        let finished = run(&mut command);
        for secret in [WRONG_SECRET, &secret_key(), &variable("TAILSIFT_TEST_AZURE_KEY")] {
            assert!(
                !finished.stderr.contains(secret) && !finished.stdout.contains(secret),
                "{finished:?}"
            );
        }
        finished
    }
}

fn access_key() -> String {
    variable("TAILSIFT_TEST_S3_ACCESS_KEY")
}

fn secret_key() -> String {
    variable("TAILSIFT_TEST_S3_SECRET_KEY")
}

#[track_caller]
fn assert_read(finished: Finished) {
    assert_eq!(finished.success().json_lines().len(), 3);
}

#[track_caller]
fn assert_says(finished: Finished, code: i32, words: &str) {
    let stderr = finished.exited_with(code).stderr;
    assert!(stderr.contains(words), "{stderr}");
}

#[test]
fn aws_keys_come_from_store_then_variables_then_profiles() {
    let (user, id, secret) = (User::of(Store::s3()), access_key(), secret_key());
    let keys = |secret: &str| format!("aws_access_key_id = {id}\naws_secret_access_key = {secret}");
    user.write(
        ".aws/credentials",
        &format!("[default]\n{}\n[wrong]\n{}", keys(&secret), keys(WRONG_SECRET)),
    );
    let right =
        [("AWS_ACCESS_KEY_ID", &*id), ("AWS_SECRET_ACCESS_KEY", &secret), ("AWS_PROFILE", "wrong")];
    let wrong = [
        ("AWS_ACCESS_KEY_ID", &*id),
        ("AWS_SECRET_ACCESS_KEY", WRONG_SECRET),
        ("AWS_SESSION_TOKEN", WRONG_SECRET),
    ];
    assert_read(user.preview(&[], &[]));
    assert_says(user.preview(&[("AWS_PROFILE", "wrong")], &[]), 1, "secret access key is wrong");
    assert_read(user.preview(&right, &[]));
    assert_read(user.preview(&wrong, &[("profile", "default")]));
    assert_read(user.preview(&wrong, &[("access_key_id", &id), ("secret_access_key", &secret)]));
    assert_says(user.preview(&[], &[("profile", "absent")]), 2, "profile \"absent\"");
    assert_eq!(user.metadata.count(|_| true), 0);
}

#[test]
fn an_aws_profile_can_run_a_process() {
    let user = User::of(Store::s3());
    let keys = format!(
        r#"{{"Version":1,"AccessKeyId":"{}","SecretAccessKey":"{}"}}"#,
        access_key(),
        secret_key()
    );
    user.write("keys", &format!("#!/bin/sh\necho '{keys}'"));
    user.write(
        ".aws/config",
        &format!(
            "[profile process]\ncredential_process = keys\nregion = eu-north-1\n\
             [profile failing]\ncredential_process = echo {WRONG_SECRET} >&2 && false\n\
             [profile broken]\ncredential_process = echo {WRONG_SECRET}"
        ),
    );
    let proxy = Proxy::start(&user.store, |_| Fault::None);
    assert_read(user.preview(&[("AWS_PROFILE", "process")], &[("endpoint", &proxy.endpoint)]));
    assert!(proxy.count(|request| request.0.contains("/eu-north-1/s3/")) > 0);
    for profile in ["broken", "failing"] {
        assert_says(user.preview(&[("AWS_PROFILE", profile)], &[]), 1, "credential_process");
    }
    assert_eq!(user.metadata.count(|_| true), 0);
}

#[test]
fn an_aws_profile_can_assume_a_role() {
    let user = User::of(Store::s3());
    user.write(
        ".aws/config",
        &format!(
            "[profile base]\naws_access_key_id = base\naws_secret_access_key = {WRONG_SECRET}\n\
             [profile role]\nrole_arn = arn:aws:iam::1:role/r\nsource_profile = base\n\
             [profile instance]\nrole_arn = arn:aws:iam::1:role/r\n\
             credential_source = Ec2InstanceMetadata"
        ),
    );
    let keys = format!(
        "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>{}</AccessKeyId>\
         <SecretAccessKey>{}</SecretAccessKey><SessionToken></SessionToken>\
         <Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult>\
         </AssumeRoleResponse>",
        access_key(),
        secret_key()
    );
    let sts = Proxy::start(&user.store, move |_| Fault::Answer(200, keys.clone()));
    assert_read(user.preview(&[("AWS_ENDPOINT_URL_STS", &sts.endpoint)], &[("profile", "role")]));
    assert_eq!(sts.count(|request| request.0.contains("Credential=base/")), 1);

    let quoting =
        format!("<ErrorResponse><Error><Message>{WRONG_SECRET}</Message></Error></ErrorResponse>");
    let sts = Proxy::start(&user.store, move |_| Fault::Answer(403, quoting.clone()));
    let denied = user.preview(&[("AWS_ENDPOINT_URL_STS", &sts.endpoint)], &[("profile", "role")]);
    assert_says(denied, 1, "\"role\" gave no credentials");
    let disabled =
        user.preview(&[("AWS_EC2_METADATA_DISABLED", "true")], &[("profile", "instance")]);
    assert_says(disabled, 1, "\"instance\" gave no credentials");
    assert_eq!(user.metadata.count(|_| true), 0);
}

#[test]
fn an_aws_profile_can_use_single_sign_on() {
    let user = User::of(Store::s3());
    user.write(
        ".aws/config",
        "[default]\nsso_session = work\nsso_account_id = 1\nsso_role_name = reader\n\
         [sso-session work]\nsso_region = eu-west-1\nsso_start_url = http://127.0.0.1/start",
    );
    assert_says(user.preview(&[], &[]), 1, "single sign-on failed");
    // `aws sso login` names this file by the SHA-1 of the session's name.
    user.write(
        ".aws/sso/cache/e274eeff768c6396088ec6eb091f4bf4d47ab1e0.json",
        r#"{"accessToken":"signed-in","expiresAt":"2999-01-01T00:00:00Z"}"#,
    );
    let keys = format!(
        r#"{{"roleCredentials":{{"accessKeyId":"{}","secretAccessKey":"{}","expiration":32000000000000}}}}"#,
        access_key(),
        secret_key()
    );
    let portal = Proxy::start(&user.store, move |_| Fault::Answer(200, keys.clone()));
    assert_read(user.preview(&[("AWS_ENDPOINT_URL_SSO", &portal.endpoint)], &[]));
    assert_eq!(portal.count(|request| request.0.contains("signed-in")), 1);
    assert_eq!(user.metadata.count(|_| true), 0);
}

#[test]
fn a_malformed_aws_file_stops_only_those_who_need_its_credentials() {
    let (user, id, secret) = (User::of(Store::s3()), access_key(), secret_key());
    user.write(".aws/credentials", &format!("[default]\n{WRONG_SECRET}"));
    assert_says(user.preview(&[], &[]), 2, "credentials on line 2");
    assert_read(user.preview(&[], &[("access_key_id", &id), ("secret_access_key", &secret)]));
    assert_eq!(user.metadata.count(|_| true), 0);
}

#[test]
fn a_profiles_own_keys_win_over_its_credential_process() {
    let (user, id, secret) = (User::of(Store::s3()), access_key(), secret_key());
    let keys = format!("[default]\naws_access_key_id = {id}\naws_secret_access_key = {secret}\n");
    user.write(".aws/credentials", &keys);
    user.write(".aws/config", "[default]\ncredential_process = false\n");
    assert_read(user.preview(&[], &[]));
}

#[test]
fn an_instance_role_is_the_last_resort() {
    let user = User::of(Store::s3());
    let metadata = Proxy::start(&user.store, |request| {
        let keys = format!(
            r#"{{"AccessKeyId":"{}","SecretAccessKey":"{}","Token":"","Expiration":"2999-01-01T00:00:00Z"}}"#,
            access_key(),
            secret_key()
        );
        Fault::Answer(200, if request.0.contains("/role ") { keys } else { "role".into() })
    });
    let role = ("AWS_METADATA_ENDPOINT", &*metadata.endpoint);
    assert_says(
        user.preview(&[role, ("AWS_EC2_METADATA_DISABLED", "true")], &[]),
        1,
        "no credentials were found",
    );
    assert_eq!(metadata.count(|_| true), 0);
    assert_read(user.preview(&[role], &[]));
}

#[test]
fn a_role_in_store_is_never_passed_over_for_other_credentials() {
    let (user, id, secret) = (User::of(Store::s3()), access_key(), secret_key());
    user.write(
        ".aws/credentials",
        &format!("[default]\naws_access_key_id = {id}\naws_secret_access_key = {secret}"),
    );
    let server = Proxy::start(&user.store, |_| Fault::None);
    let role = [
        ("role_arn", "arn:aws:iam::123456789012:role/reader"),
        ("endpoint", &server.endpoint),
        ("endpoint_url_sts", &user.metadata.endpoint),
    ];
    let keys = [("AWS_ACCESS_KEY_ID", &*id), ("AWS_SECRET_ACCESS_KEY", &secret)];
    assert_says(user.preview(&[], &role), 2, "store.profile");
    assert_says(user.preview(&keys, &role), 2, "store.profile");

    let token_file = user.home.path().join("absent-token");
    let with_token =
        [keys[0], keys[1], ("AWS_WEB_IDENTITY_TOKEN_FILE", token_file.to_str().unwrap())];
    assert_says(user.preview(&with_token, &role), 1, "absent-token");
    let with_keys = [&role[..], &[("access_key_id", &id), ("secret_access_key", &secret)]].concat();
    assert_says(user.preview(&with_token, &with_keys), 2, "cannot be used with");
    assert_eq!(server.count(|_| true) + user.metadata.count(|_| true), 0);
}

#[test]
fn half_of_a_sign_in_is_refused() {
    let user = User::of(Store::s3());
    assert_says(user.preview(&[], &[("web_identity_token_file", "token")]), 2, "role_arn too");
    assert_says(user.preview(&[], &[("session_token", WRONG_SECRET)]), 2, "access_key_id too");
    let options = [("account_name", "any"), ("client_id", "any"), ("client_secret", WRONG_SECRET)];
    assert_says(User::of(Store::azure()).preview(&[], &options), 2, "tenant_id too");
}

#[test]
fn missing_credentials_are_named() {
    assert_says(User::of(Store::s3()).preview(&[], &[]), 1, "AWS_ACCESS_KEY_ID");
    assert_says(User::of(Store::google()).preview(&[], &[]), 1, "GOOGLE_APPLICATION_CREDENTIALS");
    let user = User::of(Store::azure());
    assert_says(user.preview(&[], &[]), 2, "store.account_name");
    assert_says(user.preview(&[], &[("account_name", "any")]), 1, "AZURE_STORAGE_KEY");
}

#[test]
fn azure_takes_the_variables_of_its_own_tools() {
    let user = User::of(Store::azure());
    let (account, key) =
        (variable("TAILSIFT_TEST_AZURE_ACCOUNT"), variable("TAILSIFT_TEST_AZURE_KEY"));
    let named = ("AZURE_STORAGE_ACCOUNT", &*account);
    assert_read(user.preview(&[named, ("AZURE_STORAGE_KEY", &key)], &[]));
    assert_read(user.preview(
        &[("AZURE_STORAGE_CONNECTION_STRING", &format!("AccountName={account};AccountKey={key}"))],
        &[],
    ));
    assert_says(
        user.preview(&[named, ("AZURE_STORAGE_KEY", WRONG_SECRET)], &[]),
        1,
        "account key or token is wrong",
    );
    assert_says(
        user.preview(&[named], &[("sas_token", &format!("sv=2024-11-04&sig={WRONG_SECRET}"))]),
        1,
        "token is wrong",
    );
    assert_says(
        user.preview_at("az://absent/", &[named, ("AZURE_STORAGE_KEY", &key)], &[]),
        1,
        "container does not exist",
    );
}

#[test]
fn google_takes_a_key_file() {
    let user = User::of(Store::google());
    user.write("key.json", &user.store.options()["service_account_key"]);
    let path = user.home.path().join("key.json");
    assert_read(user.preview(&[("GOOGLE_SERVICE_ACCOUNT", path.to_str().unwrap())], &[]));
    let in_place_of_path = format!(r#"{{"private_key":"{WRONG_SECRET}"}}"#);
    assert_says(user.preview(&[], &[("service_account", &in_place_of_path)]), 2, "service account");
}

#[test]
fn a_wrong_key_bucket_region_or_option_is_named() {
    let (user, id, secret) = (User::of(Store::s3()), access_key(), secret_key());
    let keys = [("AWS_ACCESS_KEY_ID", &*id), ("AWS_SECRET_ACCESS_KEY", &secret)];
    assert_says(
        user.preview(&[("AWS_ACCESS_KEY_ID", "other"), keys[1]], &[]),
        1,
        "access key id is not known",
    );
    assert_says(user.preview_at("s3://absent/in/", &keys, &[]), 1, "bucket does not exist");
    assert_says(user.preview(&keys, &[("regoin", "eu-west-1")]), 2, "did you mean \"region\"?");
    assert_says(
        user.preview_at(&format!("s3://{id}:{secret}@bucket/"), &keys, &[]),
        2,
        "belong in store",
    );

    let quoting =
        format!("<Error><Code>ExpiredToken</Code><Token-0>{WRONG_SECRET}</Token-0></Error>");
    let elsewhere =
        "<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-west-1</Region></Error>";
    for (status, body, words) in [
        (400, elsewhere.into(), "in region eu-west-1; set store.region"),
        (400, quoting, "session token is wrong or has expired"),
        (200, "<html></html>".into(), "check store.endpoint"),
    ] {
        let server =
            Proxy::start(&user.store, move |_| Fault::Answer(status, String::clone(&body)));
        assert_says(user.preview(&keys, &[("endpoint", &server.endpoint)]), 1, words);
    }
}

#[test]
fn check_tries_the_keys() {
    let store = Store::s3();
    store.put("in/a.csv", csv(0..3));
    let pipeline = store.pipeline("");
    pipeline.tailsift(&["check"]).success();
    pipeline.set(&format!("store.secret_access_key = '{WRONG_SECRET}'"));
    let report = pipeline.tailsift(&["check"]).exited_with(1).stdout;
    assert!(
        report.contains("secret access key is wrong") && !report.contains(WRONG_SECRET),
        "{report}"
    );
}
