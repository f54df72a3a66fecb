//! The settings that filter, route and compute records. The stages carry them out.

use crate::record::MetadataField;
use crate::schema::ValueTest;

/// A pipeline's conditions, templates, message time and headers.
#[derive(Debug, Clone, Default)]
pub struct Shaping {
    /// The columns that the settings below name.
    pub inputs: Vec<NamedColumn>,
    /// The index of each declared column that has a `value`, and its parts.
    pub templates: Vec<(usize, Vec<TemplatePart>)>,
    pub skip_when: Option<Condition>,
    pub tombstone_when: Option<Condition>,
    pub routes: Vec<Route>,
    pub timestamp: Option<InputIndex>,
    pub headers: Vec<(String, HeaderSource)>,
    /// The metadata that `headers` names without `@`. A file may have columns of these names.
    pub bare_metadata: Vec<String>,
}

/// An index into `Shaping::inputs`. A binding maps it to a slot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct InputIndex(pub usize);

/// A column that a setting names. It need not be declared.
#[derive(Debug, Clone)]
pub struct NamedColumn {
    pub name: String,
    /// The first setting that names it.
    pub setting: &'static str,
}

/// Alternatives, of which one must hold. Each has tests, which must all hold.
#[derive(Debug, Clone)]
pub struct Condition(pub Vec<Vec<(InputIndex, ValueTest)>>);

/// One entry of `routes`.
#[derive(Debug, Clone)]
pub struct Route {
    pub when: Condition,
    /// The index of its topic among the pipeline's data topics.
    pub topic: u16,
}

/// One piece of a column's `value`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TemplatePart {
    Text(String),
    Column(InputIndex),
    /// The whole value, as the column publishes it.
    Constant(String),
}

/// What a header of `output.headers` holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HeaderSource {
    Column(InputIndex),
    Metadata(MetadataField),
}
