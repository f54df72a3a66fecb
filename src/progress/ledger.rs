//! The progress topic, folded into what it says now.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::de::IgnoredAny;

use super::note::{Columns, Lanes, decode};
use super::{Beginning, Claim, Key, Position, Scope, Unreadable};
use crate::format::Layout;
use crate::record::FileId;
use crate::schema::Inferred;

type Wanted = Box<dyn Fn(&Scope, FileId) -> bool + Send>;

/// What the topic says about one pipeline, and the positions that were asked for.
pub struct Ledger {
    pipeline: Arc<str>,
    wanted: Wanted,
    pub files: BTreeMap<Scope, HashMap<FileId, Box<Position>>>,
    /// Of all pipelines.
    pub beginnings: BTreeMap<(Scope, u16), Beginning>,
    pub claims: BTreeMap<Scope, Claim>,
    pub types: Vec<Inferred>,
    pub lanes: Option<u16>,
    pub void: HashSet<FileId>,
    /// Most files have the same layout, and share one copy of it.
    layouts: HashSet<Arc<Layout>>,
}

impl Ledger {
    pub fn new(
        pipeline: Arc<str>,
        wanted: impl Fn(&Scope, FileId) -> bool + Send + 'static,
    ) -> Self {
        Self {
            pipeline,
            wanted: Box::new(wanted),
            files: BTreeMap::new(),
            beginnings: BTreeMap::new(),
            claims: BTreeMap::new(),
            types: Vec::new(),
            lanes: None,
            void: HashSet::default(),
            layouts: HashSet::default(),
        }
    }

    /// Takes the topic's records in order.
    pub fn apply(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), Unreadable> {
        let applied = Key::parse(key)
            .ok_or_else(|| "the key is of an unknown kind".into())
            .and_then(|key| self.apply_known(key, value));
        applied.map_err(|reason| Unreadable { key: String::from_utf8_lossy(key).into(), reason })
    }

    fn apply_known(&mut self, key: Key, value: Option<&[u8]>) -> Result<(), String> {
        match (key, value) {
            (Key::File(scope, id), _) if !(self.wanted)(&scope, id) => {}
            (Key::File(scope, id), None) => drop(self.files.entry(scope).or_default().remove(&id)),
            (Key::File(scope, id), Some(value)) => {
                let mut position = Box::new(Position { id, ..decode(value)? });
                if position.path.is_empty() || position.bookmark.cursor.offset > position.offset() {
                    return Err("it is not a position".into());
                }
                position.layout = position.layout.take().map(|layout| self.shared(layout));
                self.files.entry(scope).or_default().insert(id, position);
            }
            (Key::Beginning(scope, lane), Some(value)) => {
                drop(self.beginnings.insert((scope, lane), decode(value)?))
            }
            (Key::Claim(scope), Some(value)) => drop(self.claims.insert(scope, decode(value)?)),
            (Key::Types(pipeline, _), Some(value)) if pipeline == self.pipeline => {
                let known: HashSet<String> =
                    self.types.iter().map(|inferred| inferred.name.clone()).collect();
                self.types.extend(
                    decode::<Columns>(value)?
                        .columns
                        .into_iter()
                        .filter(|inferred| !known.contains(&inferred.name)),
                );
            }
            (Key::Lanes(pipeline), Some(value)) if pipeline == self.pipeline => {
                self.lanes = Some(decode::<Lanes>(value)?.lanes)
            }
            (Key::Void(_, id), Some(_)) => drop(self.void.insert(id)),
            (_, Some(value)) => drop(decode::<IgnoredAny>(value)?),
            (_, None) => {}
        }
        Ok(())
    }

    fn shared(&mut self, layout: Arc<Layout>) -> Arc<Layout> {
        self.layouts.get(&layout).cloned().unwrap_or_else(|| {
            self.layouts.insert(layout.clone());
            layout
        })
    }

    /// The positions that have not been rewound.
    pub fn positions(&self) -> impl Iterator<Item = (&Scope, &Position)> {
        let all = self
            .files
            .iter()
            .flat_map(|(scope, files)| files.values().map(move |position| (scope, &**position)));
        all.filter(|(_, position)| !self.void.contains(&position.id))
    }
}
