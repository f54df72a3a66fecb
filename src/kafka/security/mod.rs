//! TLS, SASL and tokens, as `kafka.properties` set them.
//!
//! tailsift's own connections and librdkafka's read the same properties, get their tokens from the
//! same source, and explain their errors with the same hints.

mod connection;
pub mod hints;
mod msk;
mod oidc;
mod properties;
mod sasl;
mod tls;
mod token;
mod token_source;

pub use connection::{BrokerStream, Security, check_sasl};
pub use properties::{Properties, check_own_property, is_for_tokens};
pub use sasl::SaslSession;
pub use token::Token;
pub use token_source::TokenSource;
