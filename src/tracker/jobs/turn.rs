//! Under strict order, files are read side by side but send their records one after another.
//!
//! Each turn waits for the one before it. A turn that is dropped without being passed on cancels
//! all later ones, so no file overtakes one that has to be looked at again.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

/// A job's permission to send records.
pub struct Turn {
    state: TurnState,
    next: Option<SyncSender<()>>,
}

enum TurnState {
    Waiting(Receiver<()>),
    Granted,
    Cancelled,
}

impl Turn {
    /// Where order does not matter.
    pub fn granted() -> Self {
        Self { state: TurnState::Granted, next: None }
    }

    /// For a job that has to come back with a real turn if it finds a record.
    pub fn cancelled() -> Self {
        Self { state: TurnState::Cancelled, next: None }
    }

    /// Blocks until all earlier turns have ended. Says whether this one may send.
    pub fn wait(&mut self) -> bool {
        if let TurnState::Waiting(previous) = &self.state {
            self.state = previous.recv().map_or(TurnState::Cancelled, |()| TurnState::Granted);
        }
        matches!(self.state, TurnState::Granted)
    }

    /// Says whether the next turn may begin.
    pub fn pass_on(mut self) -> bool {
        let is_granted = self.wait();
        if let Some(next) = self.next.filter(|_| is_granted) {
            // It fails only if there is no next turn.
            let _ = next.send(());
        }
        is_granted
    }
}

/// The issuer of turns, in order.
#[derive(Default)]
pub struct Turns {
    last: Option<Receiver<()>>,
    running: usize,
    /// A turn was not passed on. Any that was issued now would be cancelled too.
    is_broken: bool,
}

impl Turns {
    pub fn can_issue(&self) -> bool {
        !self.is_broken
    }

    pub fn issue(&mut self) -> Turn {
        let (sender, receiver) = sync_channel(1);
        self.running += 1;
        let state = self.last.replace(receiver).map_or(TurnState::Granted, TurnState::Waiting);
        Turn { state, next: Some(sender) }
    }

    pub fn ended(&mut self, was_passed_on: bool) {
        self.running -= 1;
        self.is_broken |= !was_passed_on;
        if self.running == 0 {
            *self = Self::default();
        }
    }
}
