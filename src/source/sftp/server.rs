//! The one connection that all sources with the same account and options share.

use std::io;
use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::time::{Duration, Instant};

use anyhow::anyhow;
use foldhash::HashMap;
use jiff::SignedDuration;
use tokio::time::{sleep, timeout};

use super::address::Account;
use super::host_keys::ExpectedKeys;
use super::options::Options;
use super::session::Session;
use super::sign_in::{Credentials, Refusal};
use super::transport::Transport;
use crate::source::remote::RUNTIME;

const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);
/// Servers ban an address that fails to sign in often.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(60);
/// Servers lock an account after a few wrong passwords.
const PAUSE_AFTER_WRONG_PASSWORD: Duration = Duration::from_secs(15 * 60);
/// A pause doubles with each failure in a row, this many times.
const MAX_DOUBLINGS: u32 = 3;

type Servers = HashMap<(Account, Options), Weak<Server>>;

static SERVERS: LazyLock<Mutex<Servers>> = LazyLock::new(Mutex::default);

/// A server, which is connected to when it is first needed, and again after a failure.
pub struct Server {
    account: Account,
    options: Options,
    state: Mutex<State>,
}

enum State {
    New,
    Connected { session: Arc<Session>, since: Instant },
    Failed { reason: String, until: Instant, doublings: u32 },
}

impl Server {
    pub fn shared(account: Account, options: Options) -> Arc<Self> {
        let mut servers = SERVERS.lock().expect("no holder panics");
        servers.retain(|_, server| server.strong_count() > 0);
        let known = servers.entry((account.clone(), options.clone())).or_default();
        known.upgrade().unwrap_or_else(|| {
            let server = Arc::new(Self { account, options, state: Mutex::new(State::New) });
            *known = Arc::downgrade(&server);
            server
        })
    }

    /// All callers wait for one attempt, and get its error until the pause after it is over.
    pub fn session(self: &Arc<Self>) -> io::Result<Arc<Session>> {
        let mut state = self.state.lock().expect("no holder panics");
        let doublings = match &*state {
            State::Connected { session, .. } if session.is_usable() => return Ok(session.clone()),
            // A server that ends each session at once must not get sign-ins without a pause.
            State::Connected { since, .. } => {
                std::thread::sleep(PAUSE_AFTER_ERROR.saturating_sub(since.elapsed()));
                0
            }
            State::Failed { reason, until, .. } if Instant::now() < *until => {
                return Err(io::Error::other(reason.clone()));
            }
            State::Failed { doublings, .. } => MAX_DOUBLINGS.min(doublings + 1),
            State::New => 0,
        };
        let (error, first_pause) = match self.connect() {
            Ok(session) => {
                let session = Arc::new(session);
                *state = State::Connected { session: session.clone(), since: Instant::now() };
                return Ok(session);
            }
            Err(failure) => failure,
        };
        let pause = first_pause * (1 << doublings);
        let mut reason = format!("cannot connect to {}: {error:#}", self.account);
        if first_pause > PAUSE_AFTER_ERROR {
            let pause = SignedDuration::from_secs(pause.as_secs() as i64);
            reason += &format!("; a daemon tries again after {pause:#}, or when store changes");
        }
        *state = State::Failed { reason: reason.clone(), until: Instant::now() + pause, doublings };
        // The pause also holds for a source that is opened after this one has been dropped.
        let kept = self.clone();
        RUNTIME.spawn(async move {
            sleep(pause).await;
            drop(kept);
        });
        Err(io::Error::other(reason))
    }

    /// An error comes with the pause that it calls for.
    fn connect(&self) -> Result<Session, (anyhow::Error, Duration)> {
        let Self { account, options, .. } = self;
        let local = |error| (error, PAUSE_AFTER_ERROR);
        let expected = ExpectedKeys::load(account, options).map_err(local)?;
        let mut credentials = Credentials::load(&account.user, options).map_err(local)?;
        let attempt = async {
            let mut ssh = Transport::connect(account, expected.into(), options.timeout).await?;
            credentials.sign_in(&mut ssh.handle).await?;
            Session::start(ssh, options.timeout).await
        };
        let outcome = RUNTIME.block_on(async { timeout(options.timeout, attempt).await });
        let outcome = outcome.unwrap_or_else(|_| Err(anyhow!(Session::SILENCE)));
        outcome.map_err(|error| {
            match (error.is::<Refusal>(), credentials.may_have_wrong_password) {
                (true, true) => (error, PAUSE_AFTER_WRONG_PASSWORD),
                // Some servers answer a wrong password by closing the connection.
                (true, false) | (false, true) => (error, PAUSE_AFTER_REFUSAL),
                (false, false) => (error, PAUSE_AFTER_ERROR),
            }
        })
    }
}
