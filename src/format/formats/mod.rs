//! The table of formats. `CONTRIBUTING.md` shows how to add one.

pub(super) mod container;
pub(super) mod csv;
pub(super) mod excel;
pub(super) mod excel_letter;
mod fixed;
pub(super) mod json;
pub(super) mod later_header;
mod lines;
pub(super) mod presets;
pub mod protected_header;
mod xml;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumDiscriminants, EnumIter, IntoEnumIterator};

use super::settings::FileSettings;
use super::{Decoder, Table};

/// A file's format, with whatever the format keeps about the file. The names are stored.
#[derive(
    Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, Display, EnumDiscriminants, EnumIter,
)]
#[serde(tag = "type", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[strum_discriminants(
    name(FormatType),
    doc = "A value of the setting `format.type`.",
    derive(Serialize, Deserialize, Display),
    serde(rename_all = "snake_case"),
    strum(serialize_all = "snake_case")
)]
pub enum Shape {
    Csv(Table),
    Jsonl,
    Json,
    Fixed,
    Lines,
    Excel(Table),
    Parquet,
    Avro,
    Xml,
}

impl Shape {
    pub fn table_mut(&mut self) -> Option<&mut Table> {
        if let Self::Csv(table) | Self::Excel(table) = self { Some(table) } else { None }
    }

    pub fn decoder(&self, file: FileSettings) -> Box<dyn Decoder> {
        match self {
            Self::Csv(table) => Box::new(csv::Csv::new(table, file)),
            Self::Excel(table) => Box::new(excel::Excel::new(table, file)),
            Self::Jsonl => Box::new(json::Json::Lines),
            Self::Json => Box::new(json::Json::Document),
            Self::Parquet | Self::Avro => Box::new(json::Json::Rows),
            Self::Xml => Box::new(xml::Xml::default()),
            Self::Fixed => Box::new(fixed::Fixed::new(file)),
            Self::Lines => match file.format.preset {
                Some(preset) => Box::new(presets::PresetLines::new(preset)),
                None => Box::new(lines::Lines::new(file)),
            },
        }
    }
}

impl FormatType {
    /// Whether a file's rows are turned into lines of JSON before they are framed. The settings for
    /// text, such as the encoding, do not apply to those.
    pub fn is_converted(self) -> bool {
        matches!(self, Self::Excel | Self::Parquet | Self::Avro | Self::Xml)
    }

    /// The shape of all files of this format. Tables have none, because each has its own header.
    pub fn shape(self) -> Option<Shape> {
        Shape::iter()
            .find(|shape| Self::from(shape) == self && !matches!(self, Self::Csv | Self::Excel))
    }
}
