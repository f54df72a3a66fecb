//! The topics that a pipeline writes to.

use std::panic::resume_unwind;
use std::thread;
/// One `T` for each of them.
#[derive(Debug, Clone)]
pub struct TopicSet<T> {
    pub data: T,
    pub dead_letters: T,
    pub progress: T,
    pub events: Option<T>,
}

impl<T> TopicSet<T> {
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        [&self.data, &self.dead_letters, &self.progress].into_iter().chain(&self.events)
    }

    /// Each call has a thread of its own, so that their round trips overlap.
    pub fn try_map_at_once<U: Send, E: Send>(
        self,
        map: impl Fn(T) -> Result<U, E> + Sync,
    ) -> Result<TopicSet<U>, E>
    where
        T: Send,
    {
        thread::scope(|threads| {
            let calls = self.try_map(|item| Ok(threads.spawn(|| map(item))))?;
            calls.try_map(|call| call.join().unwrap_or_else(|panic| resume_unwind(panic)))
        })
    }

    fn try_map<U, E>(self, mut map: impl FnMut(T) -> Result<U, E>) -> Result<TopicSet<U>, E> {
        Ok(TopicSet {
            data: map(self.data)?,
            dead_letters: map(self.dead_letters)?,
            progress: map(self.progress)?,
            events: self.events.map(map).transpose()?,
        })
    }
}
