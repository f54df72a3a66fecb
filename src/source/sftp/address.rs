//! `sftp://user@host:port/path`.

use std::fmt;

use anyhow::{Context, ensure};
use percent_encoding::percent_decode_str;

const SCHEME: &str = "sftp://";
const DEFAULT_PORT: u16 = 22;

/// A server, and the user who signs in there.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Account {
    pub user: String,
    pub host: String,
    pub port: u16,
}

/// The URL of a file, a folder or a glob on a server.
#[derive(Debug)]
pub struct SftpAddress<'a> {
    pub account: Account,
    /// All that comes before the path, as it is written.
    pub base: &'a str,
}

impl<'a> SftpAddress<'a> {
    /// Errors do not repeat the text, since a wrong one may hold a password. In the path, `%`, `?`
    /// and `#` escape nothing.
    pub fn parse(text: &'a str) -> anyhow::Result<Self> {
        const FORM: &str = "expected sftp://USER@HOST/PATH, or sftp://USER@HOST:PORT/PATH";
        let rest = text.strip_prefix(SCHEME).context(FORM)?;
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        // A password may hold a slash, so all before the last @ is suspect unless a user is found.
        let (user, server) = authority.rsplit_once('@').or(rest.rsplit_once('@')).context(FORM)?;
        ensure!(!user.contains(':'), "a password belongs in store.password, not in the URL");
        let user = percent_decode_str(user).decode_utf8().ok().context(FORM)?.into_owned();
        ensure!(!user.is_empty() && authority.contains('@'), FORM);

        let (host, port) = match server.rsplit_once(':').filter(|_| !server.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok().context(FORM)?),
            None => (server, DEFAULT_PORT),
        };
        let ipv6 = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        ensure!(ipv6.is_some() || !host.is_empty() && host.bytes().all(is_plain), FORM);
        ensure!(rest.contains('/'), "{FORM}; /~/ is the home folder");
        ensure!(
            !path.split_terminator('/').any(|name| ["", ".", ".."].contains(&name)),
            "the path must have no empty, \".\" or \"..\" part"
        );
        let account = Account { user, host: ipv6.unwrap_or(host).to_lowercase(), port };
        Ok(Self { account, base: &text[..SCHEME.len() + authority.len()] })
    }
}

impl Account {
    /// The server's name in `known_hosts`.
    pub fn server_name(&self) -> String {
        let Self { host, port, .. } = self;
        if *port == DEFAULT_PORT { host.clone() } else { format!("[{host}]:{port}") }
    }
}

impl fmt::Display for Account {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}@{}", self.user, self.server_name())
    }
}

/// The path on the server that a URL stands for. A server resolves a relative one from the home
/// folder.
pub fn server_path(url: &str) -> &str {
    let rest = url.strip_prefix(SCHEME).unwrap_or(url);
    match rest.find('/').map_or("", |slash| rest[slash..].trim_end_matches('/')) {
        "" => "/",
        "/~" => ".",
        path => path.strip_prefix("/~/").unwrap_or(path),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_names_an_account_and_a_path() {
        for (url, account, path) in [
            ("sftp://u@Host/in/100%25 #?@.csv", "u@host", "/in/100%25 #?@.csv"),
            ("sftp://u@example.com@host:2222/~/in/", "u@example.com@[host]:2222", "in"),
            ("sftp://d%5Cu@[::1]/~/", "d\\u@::1", "."),
            ("sftp://u@[::1]:23/", "u@[::1]:23", "/"),
        ] {
            assert_eq!(SftpAddress::parse(url).unwrap().account.to_string(), account);
            assert_eq!(server_path(url), path);
        }
    }

    #[test]
    fn a_wrong_address_is_not_repeated() {
        for url in [
            "sftp://u:hidden@host/in",
            "sftp://u:hid/den@host/in",
            "sftp://u:p@hidden/x@host/in",
            "sftp://u@host:hidden/in",
            "sftp://hidden/in",
            "sftp://u@hidden",
            "sftp://u@host/in/../hidden",
            "sftp://u@host//hidden",
        ] {
            let error = format!("{:#}", SftpAddress::parse(url).unwrap_err());
            assert!(!error.contains("hid"), "{url}");
        }
    }
}
