//! What OAUTHBEARER presents to a broker.

use std::time::SystemTime;

/// How the text of each failure to get a token starts. The rest has its own remedy.
pub const NO_TOKEN: &str = "cannot get a token";

/// A bearer token. It is a secret, so it has no `Debug`.
pub struct Token {
    pub value: String,
    /// Keys and values that the broker gets with the token.
    pub extensions: Vec<(String, String)>,
    pub expires: SystemTime,
}
