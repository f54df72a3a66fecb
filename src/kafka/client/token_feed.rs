//! Hands tokens to a librdkafka client.
//!
//! librdkafka asks for a token only while a client is polled, and rdkafka's answer to that has no
//! extensions. So each token is set from outside, as soon as it is there.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char};
use std::sync::{Arc, Mutex};
use std::time::UNIX_EPOCH;

use rdkafka::bindings::{rd_kafka_oauthbearer_set_token, rd_kafka_oauthbearer_set_token_failure};
use rdkafka::types::{RDKafka, RDKafkaRespErr};
use tokio::task::AbortHandle;

use crate::kafka::security::{Token, TokenSource};

/// A task that gives one client its tokens, until this is dropped.
pub struct TokenFeed {
    client: Arc<Mutex<Option<Handle>>>,
    task: AbortHandle,
}

impl TokenFeed {
    /// # Safety
    ///
    /// The feed must be dropped before `client` is destroyed.
    pub unsafe fn start(tokens: &TokenSource, client: *mut RDKafka) -> Self {
        let client = Arc::new(Mutex::new(Some(Handle(client))));
        let shared = client.clone();
        let task = tokens.subscribe(move |token| {
            if let Some(client) = &*shared.lock().expect("no holder panics") {
                match token {
                    Ok(token) => client.set_token(&token),
                    Err(error) => client.set_failure(&error.to_string()),
                }
            }
        });
        Self { client, task }
    }
}

impl Drop for TokenFeed {
    fn drop(&mut self) {
        self.task.abort();
        // The lock waits for a call that is under way.
        *self.client.lock().expect("no holder panics") = None;
    }
}

/// A client that has not been destroyed.
struct Handle(*mut RDKafka);

// SAFETY: any thread may call a librdkafka client.
unsafe impl Send for Handle {}

impl Handle {
    fn set_token(&self, token: &Token) {
        let value = c_string(&token.value);
        let extensions: Vec<_> = token
            .extensions
            .iter()
            .flat_map(|(key, value)| [c_string(key), c_string(value)])
            .collect();
        let mut pointers: Vec<_> = extensions.iter().map(|text| text.as_ptr()).collect();
        let expires = token.expires.duration_since(UNIX_EPOCH).unwrap_or_default();
        let mut reason: [c_char; 1] = [0];
        // SAFETY: the client is alive, the lengths are those of the arrays, and librdkafka copies
        // the strings. It only logs the principal's name.
        let code = unsafe {
            rd_kafka_oauthbearer_set_token(
                self.0,
                value.as_ptr(),
                expires.as_millis() as i64,
                c"tailsift".as_ptr(),
                pointers.as_mut_ptr(),
                pointers.len(),
                reason.as_mut_ptr(),
                reason.len(),
            )
        };
        // librdkafka's own reason can quote the token.
        if code != RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR {
            self.set_failure("the token has expired or is malformed");
        }
    }

    fn set_failure(&self, reason: &str) {
        // SAFETY: the client is alive, and librdkafka copies the string.
        unsafe { rd_kafka_oauthbearer_set_token_failure(self.0, c_string(reason).as_ptr()) };
    }
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).expect("no NUL is left")
}
