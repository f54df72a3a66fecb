//! Matches the names in a file with the columns of the pipeline.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::binding::Encoders;
use super::missing::{NO_NAME_MATCHES, check_needed, check_protected, check_shared_fields};
use super::{Binding, FieldSource, PlanCache, Slot};
use crate::format::{Decoder, FormatType, Layout, Shape};
use crate::output::{DeadLetterWriter, EncoderSettings, OutputSchema, OutputType};
use crate::reader::settings::{ConversionSettings, DEFAULT_MESSAGE_BYTES, DataTopic};
use crate::record::{Fault, FaultKind, FileColumns, Origin};
use crate::schema::{
    Column, ColumnNames, ExtraColumns, Inferred, MAX_COLUMNS, Notation, NotationSource, Type,
    ValueSyntax, lower_case, match_names,
};

/// JSON records can bring new keys without end. Columns beyond these limits get no type.
pub const MAX_INFERRED_COLUMNS: usize = 2 * MAX_COLUMNS;
const MAX_INFERRED_NAME_BYTES: usize = 4096;

/// All that is needed to convert the records of one file under one layout.
#[derive(Debug)]
pub struct FilePlan {
    pub conversion: Arc<ConversionSettings>,
    pub layout: Layout,
    pub syntax: ValueSyntax,
    pub dead_letters: DeadLetterWriter,
    pub inferred: Arc<[Inferred]>,
    /// The columns of `inferred`, under their names in lower case.
    inferred_columns: OnceLock<HashMap<String, Vec<InferredColumn>>>,
    output_schema: OutputSchema,
    /// For records that have only declared columns.
    plain_encoders: OnceLock<Encoders>,
    /// The names and the values of the groups of `path_pattern`.
    pub path_fields: Vec<(String, Option<String>)>,
    /// It is `None` if each record has its own names, as in JSON.
    pub binding: Option<Arc<Binding>>,
    /// No row changes the layout of the rows after it.
    pub keeps_layout: bool,
}

/// An index in `FilePlan::inferred`, and its column once a record has had it.
type InferredColumn = (usize, OnceLock<Arc<Column>>);

impl FilePlan {
    /// Fails if no record of the file could pass.
    pub fn new(
        conversion: Arc<ConversionSettings>,
        layout: &Layout,
        origin: Arc<Origin>,
        inferred: Arc<[Inferred]>,
        cache: &PlanCache,
    ) -> Result<Self, Fault> {
        let layout = layout.under(&conversion.format);
        let path_fields = conversion.path_pattern.iter().flat_map(|pattern| {
            let groups = pattern.captures(&origin.path);
            let value = move |name| Some(groups.as_ref()?.name(name)?.as_str().into());
            pattern.capture_names().flatten().map(move |name| (name.into(), value(name)))
        });
        let path_fields = path_fields.collect();
        let context = serde_json::value::to_raw_value(&layout).ok();
        let (max_bytes, key) =
            (conversion.limits.dead_letter_bytes, conversion.schema.protection().cloned());
        let dead_letters = DeadLetterWriter { origin, context, max_bytes, key };
        let syntax = syntax(&conversion, &layout);
        let output_schema = conversion.table(&[]);
        let mut plan = Self {
            conversion,
            layout,
            syntax,
            dead_letters,
            inferred,
            inferred_columns: OnceLock::new(),
            output_schema,
            plain_encoders: OnceLock::new(),
            path_fields,
            binding: None,
            keeps_layout: false,
        };
        plan.binding = cache.binding(&plan.layout, &plan.inferred, || {
            plan.decoder().field_names().map(|names| plan.bind_header(names)).transpose()
        })?;
        Ok(plan)
    }

    fn bind_header(&self, names: &[String]) -> Result<Binding, Fault> {
        check_protected(self, names)?;
        let binding = self.bind(names)?;
        check_needed(self, &binding, names)?;
        let header = || Arc::new(FileColumns { names: names.into(), optional: Vec::new() });
        Ok(Binding { header: self.layout.table().map(|_| header()), ..binding })
    }

    pub fn origin(&self) -> &Arc<Origin> {
        &self.dead_letters.origin
    }

    pub fn decoder(&self) -> Box<dyn Decoder> {
        self.layout.decoder(&self.conversion.format, &self.conversion.schema)
    }

    /// Nothing unless `record` is a trailer. Then the count in it, if it has one.
    #[inline]
    pub fn trailer_count(&self, record: &str) -> Option<Option<u64>> {
        self.layout.trailer_count(&self.conversion.format, record)
    }

    /// The room for the types that are stored at one time. They are one progress record, of which
    /// half is left for the key and the framing.
    pub fn proposal_bytes(&self) -> usize {
        self.conversion.limits.position_bytes.min(DEFAULT_MESSAGE_BYTES) / 2
    }

    /// Whether there is room to store a type for one more column of this name.
    fn can_learn(&self, name: &str) -> bool {
        const MAX_ESCAPE_BYTES: usize = r"\u0000".len();
        let max_name_bytes = MAX_INFERRED_NAME_BYTES.min(self.proposal_bytes() / MAX_ESCAPE_BYTES);
        self.inferred.len() < MAX_INFERRED_COLUMNS && name.len() <= max_name_bytes
    }

    /// What to add to the reason for a record that is too large.
    pub fn remedy_for_size(&self) -> &'static str {
        match self.layout.is_json()
            && !self.layout.is_converted()
            && self.layout.container.is_none()
            && self.conversion.format.records.is_empty()
        {
            true => "; if it holds an array of records, point format.records at that",
            false => "",
        }
    }

    fn infers(&self) -> bool {
        self.conversion.infers(&self.layout)
    }

    /// Whether the records are JSON, and the columns and the output change nothing in them.
    pub fn keeps_json(&self) -> bool {
        let ConversionSettings { schema, output, .. } = &*self.conversion;
        let keeps_names =
            schema.column_names == ColumnNames::Keep && schema.extra_columns == ExtraColumns::Keep;
        let keeps_values = schema.columns.is_empty()
            && !schema.trim
            && schema.null_values.is_none()
            && !self.infers();
        let is_plain = matches!(output.kind, OutputType::Json | OutputType::Raw);
        self.layout.is_json()
            && self.layout.container.is_none()
            && !self.syntax.is_xml
            && is_plain
            && keeps_names
            && keeps_values
            && self.path_fields.is_empty()
    }

    /// Binds the names of a header, or of one JSON object.
    pub fn bind(&self, written: &[impl AsRef<str>]) -> Result<Binding, Fault> {
        let ConversionSettings { schema, output, shaping, .. } = &*self.conversion;
        let mut names = schema.column_names.apply_borrowing(written);
        names.extend(self.path_fields.iter().map(|(name, _)| Cow::from(name)));
        let source_of = |index: usize| {
            index.checked_sub(written.len()).map_or(FieldSource::Field(index), FieldSource::Path)
        };

        let mut is_declared = vec![false; names.len()];
        let mut slots = Vec::with_capacity(schema.columns.len().max(names.len()));
        for (column, index) in schema.columns.iter().zip(schema.find_declared(&names, written)) {
            let index = index.inspect(|&index| is_declared[index] = true);
            slots.push(Slot::new(column.clone(), index.map_or(FieldSource::Nowhere, source_of)));
        }
        check_shared_fields(&slots)?;
        // A second field with the name of such a column must not pass for an undeclared one.
        let has_name = schema.has_name_of(Column::is_withheld);
        // XML tells such fields apart as `@pin` or `n:pin`.
        let is_withheld = |name: &str| {
            let bare = name.rsplit_once(['@', ':']).filter(|_| self.syntax.is_xml);
            has_name(name) || bare.is_some_and(|(_, bare)| has_name(bare))
        };
        let undeclared = names.iter().enumerate().filter(|(index, _)| {
            !is_declared[*index]
                && !written.get(*index).is_some_and(|name| is_withheld(name.as_ref()))
        });
        let undeclared = undeclared.map(|(index, name)| (&**name, source_of(index)));
        let mut extras = self.undeclared_slots(&Vec::from_iter(undeclared));
        let drops = schema.extra_columns == ExtraColumns::Drop;
        let dropped = Vec::from_iter(extras.extract_if(.., |slot| drops && slot.is_from_file()));
        self.check_extras(&slots, &extras)?;
        let encoders = match extras.is_empty() {
            true => self.plain_encoders.get_or_init(|| self.encoders(&[])).clone(),
            false => self.encoders(&extras),
        };
        slots.append(&mut extras);

        let shown = slots.len();
        let mut slot_of = |name: &String| find_or_add(name, &mut slots, &dropped);
        let key = output.key.iter().map(&mut slot_of).collect();
        let inputs = shaping.inputs.iter().map(|input| slot_of(&input.name)).collect();
        let is_published = |&index: &usize| index < shown && slots[index].column.is_published();
        let published = (!(0..slots.len()).all(|index| is_published(&index))).then(|| {
            let metadata = (slots.len()..).take(output.fields.len());
            (0..shown).filter(is_published).chain(metadata).collect()
        });
        let undecided =
            slots.iter().filter(|slot| slot.is_undecided).map(|slot| slot.from).collect();
        Ok(Binding { slots, key, inputs, published, undecided, encoders, header: None })
    }

    fn check_extras(&self, declared: &[Slot], extras: &[Slot]) -> Result<(), Fault> {
        let are_refused = self.conversion.schema.extra_columns == ExtraColumns::Fail;
        match extras.iter().find(|slot| are_refused && slot.is_from_file()) {
            None => Ok(()),
            Some(_)
                if self.layout.table().is_some() && !declared.iter().any(Slot::is_from_file) =>
            {
                let reason = format!("extra_columns is \"fail\", and {NO_NAME_MATCHES}");
                Err(Fault::new(FaultKind::FieldCount, reason))
            }
            Some(extra) => {
                let reason = "this column is not in columns, and extra_columns is \"fail\"";
                Err(Fault::in_column(FaultKind::FieldCount, &extra.column.name, reason))
            }
        }
    }

    fn undeclared_slots(&self, undeclared: &[(&str, FieldSource)]) -> Vec<Slot> {
        let names = undeclared.iter().map(|(name, _)| *name);
        let known = self.inferred_among(names.clone());
        let matches = match_names(names, &Vec::from_iter(known.iter().map(|column| &column.name)));
        let slots =
            undeclared.iter().zip(matches).map(|(&(name, from), index)| match (from, index) {
                // One path says too little about a type: month 12 would rule out month 01.
                (FieldSource::Path(_), _) => {
                    Slot::new(Column::named(name, Some(Type::String)).into(), from)
                }
                (_, Some(index)) => Slot::new(known[index].clone(), from),
                (_, None) => Slot {
                    is_undecided: self.infers() && self.can_learn(name),
                    ..Slot::new(Column::named(name, None).into(), from)
                },
            });
        slots.collect()
    }

    /// The inferred columns that have one of `names`, in any case. Each JSON record can need
    /// binding, so the cost must not grow with the number of inferred columns.
    fn inferred_among<'a>(
        &self,
        names: impl ExactSizeIterator<Item = &'a str>,
    ) -> Vec<&Arc<Column>> {
        if !self.infers() {
            return Vec::new();
        }
        let by_name = self.inferred_columns.get_or_init(|| {
            let mut by_name = HashMap::<_, Vec<_>>::default();
            for (index, inferred) in self.inferred.iter().enumerate() {
                by_name
                    .entry(inferred.name.to_lowercase())
                    .or_default()
                    .push((index, OnceLock::new()));
            }
            by_name
        });
        let mut found = Vec::with_capacity(names.len());
        found.extend(names.filter_map(|name| by_name.get(&*lower_case(name))).flatten());
        found.sort_unstable_by_key(|(index, _)| *index);
        found.dedup_by_key(|(index, _)| *index);
        let found = found.into_iter();
        found.map(|(index, column)| column.get_or_init(|| self.inferred_column(*index))).collect()
    }

    fn inferred_column(&self, index: usize) -> Arc<Column> {
        let mut column = self.inferred[index].column();
        if self.layout.mixed_dates.contains(&self.inferred[index].name) {
            column.spelling.date_separators = Some(String::new());
        }
        column.into()
    }

    /// A column of the file is renamed if the settings use its name for another field.
    fn encoders(&self, extras: &[Slot]) -> Encoders {
        let output = &self.conversion.output;
        // Typed messages keep other columns in a map, where no name is taken.
        let chosen = self.output_schema.fields().filter(|_| !output.kind.is_typed());
        let chosen = chosen.map(|field| field.name.as_str());
        let names = Vec::from_iter(chosen.chain(extras.iter().map(|slot| &*slot.column.name)));
        let names = ColumnNames::Keep.apply_borrowing(&names);
        let extra_columns = &names[names.len() - extras.len()..];
        let topics = &self.conversion.topics;
        let are_alike = topics.iter().all(|topic| topic.schema_id == topics[0].schema_id);
        let encoder = |&DataTopic { schema_id, .. }| {
            output.kind.encoder(EncoderSettings {
                schema: &self.output_schema,
                extra_columns,
                schema_id,
            })
        };
        topics[..if are_alike { 1 } else { topics.len() }].iter().map(encoder).collect()
    }
}

/// The slot of the column that a setting means by `name`. It gets one if it is not published.
fn find_or_add(name: &str, slots: &mut Vec<Slot>, dropped: &[Slot]) -> usize {
    let names = Vec::from_iter(slots.iter().chain(dropped).map(|slot| &slot.column.name));
    slots.push(match match_names([name], &names)[0] {
        Some(index) if index < slots.len() => return index,
        Some(index) => dropped[index - slots.len()].clone(),
        None => Slot::new(Column::named(name, None).into(), FieldSource::Nowhere),
    });
    slots.len() - 1
}

fn syntax(conversion: &ConversionSettings, layout: &Layout) -> ValueSyntax {
    let ConversionSettings { format, schema, .. } = conversion;
    let is_configured = format.decimal.is_some() || matches!(format.thousands, Some('.' | ','));
    let source = if is_configured { NotationSource::Configured } else { NotationSource::Detected };
    // The decimal comma of another partner's CSV would make 1234 of `1.234`.
    let is_foreign = layout.shape == Shape::Xml && conversion.format_type != Some(FormatType::Xml);
    ValueSyntax {
        is_table: layout.table().is_some(),
        is_comma_separated: layout.table().is_some_and(|table| table.dialect.delimiter == ","),
        notation: if is_foreign {
            Notation::default()
        } else {
            Notation { source, ..layout.notation }
        },
        null_values: schema.null_values.clone(),
        trim: schema.trim,
        has_iso_times: layout.is_converted(),
        is_xml: layout.shape == Shape::Xml,
    }
}
