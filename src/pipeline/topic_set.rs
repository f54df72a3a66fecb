//! The topics that a pipeline writes to.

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

    pub fn try_map<U, E>(self, mut map: impl FnMut(T) -> Result<U, E>) -> Result<TopicSet<U>, E> {
        Ok(TopicSet {
            data: map(self.data)?,
            dead_letters: map(self.dead_letters)?,
            progress: map(self.progress)?,
            events: self.events.map(map).transpose()?,
        })
    }
}
