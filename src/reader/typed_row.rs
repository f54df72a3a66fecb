//! From a record's fields to values of their columns' types. Stages work on the result.

use bumpalo::Bump;

use super::decode::DecodedRow;
use super::faults::Faults;
use super::plan::Slot;
use super::settings::ErrorPolicy;
use super::shaping::InputIndex;
use crate::record::{Fault, FaultKind, Field, Reason, RecordLocation, Value};
use crate::schema::{self, ParseBuffers, TypeMismatch};

/// One record on its way from the decoder to the encoder.
pub struct TypedRow<'a> {
    pub decoded: DecodedRow<'a>,
    /// One value for each slot of the binding. A stage may change them, or add more.
    pub values: bumpalo::collections::Vec<'a, Value<'a>>,
    pub key: Option<&'a [u8]>,
    pub action: Action,
    /// The index of its topic among the pipeline's data topics.
    pub topic: u16,
    /// The message's time, in milliseconds since 1970.
    pub timestamp: Option<i64>,
    /// What `write_header` wrote for it.
    pub headers: &'a [u8],
    pub location: RecordLocation,
    /// When the record was read, in RFC 3339.
    pub time: &'a str,
    pub faults: &'a mut Faults,
    pub scratch: &'a mut Scratch,
    /// Holds whatever a stage makes, until the next record.
    pub arena: &'a Bump,
}

/// What is published for a record, unless it is bad.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Publish,
    Tombstone,
    /// No further stage sees it.
    Skip,
}

/// Buffers that any stage may use while it runs.
#[derive(Default)]
pub struct Scratch {
    pub parse: ParseBuffers,
    pub text: String,
    pub bytes: Vec<u8>,
}

/// The slot at this index has a date with day and month in the other order than was inferred.
pub struct MixedDates(pub usize);

impl<'a> TypedRow<'a> {
    /// Fills `values`. Each slot has its own buffer, since its value may be rewritten into it.
    #[inline]
    pub fn parse_fields(&mut self, buffers: &'a mut Vec<ParseBuffers>) -> Result<(), MixedDates> {
        let DecodedRow { plan, binding, .. } = self.decoded;
        if buffers.len() < binding.slots.len() {
            buffers.resize_with(binding.slots.len(), ParseBuffers::default);
        }
        for (slot, buffer) in binding.slots.iter().zip(buffers) {
            match slot.column.parse(self.decoded.field(slot.from), &plan.syntax, buffer) {
                Ok(value) => self.values.push(value),
                Err(TypeMismatch) => self.push_mismatch(slot)?,
            }
        }
        Ok(())
    }

    /// Fills only the values that the key and the shaping name, for JSON that is published as it
    /// was written. Its columns have no types.
    #[inline]
    pub fn take_inputs(&mut self) {
        let binding = self.decoded.binding;
        self.values.resize(binding.slots.len(), Value::Null);
        for &index in binding.key.iter().chain(&binding.inputs) {
            if let Field::Json(json) = self.decoded.field(binding.slots[index].from)
                && json != "null"
            {
                self.values[index] = Value::Json(json);
            }
        }
    }

    #[inline]
    pub fn slot_of(&self, InputIndex(input): InputIndex) -> usize {
        self.decoded.binding.inputs[input]
    }

    /// The value at `index`. A JSON string, number or boolean has the type that it has in JSON.
    #[inline]
    pub fn scalar(&mut self, index: usize) -> Value<'a> {
        match self.values[index] {
            value @ Value::Json(_) => schema::json::scalar(value, &mut self.scratch.text)
                .map_text(|text| self.arena.alloc_str(text)),
            value => value,
        }
    }

    /// What a message may show of the value at `index`, which has not been protected yet.
    #[inline]
    pub fn protected(&mut self, index: usize) -> Value<'a> {
        let value = self.scalar(index);
        let Some(how) = self.decoded.binding.slots[index].column.protect else { return value };
        let key = self.decoded.plan.conversion.schema.protect_key.as_ref();
        let protect = |text| key?.protect(how, text, self.arena.alloc([0; _]));
        value.text().and_then(protect).map_or(Value::Null, Value::Text)
    }

    /// Whether the column at `index`, or one that it is computed from, has lost its value to a fault.
    #[inline]
    pub fn is_faulty(&self, index: usize) -> bool {
        let has_lost_value =
            |slot| self.faults.policy_in(slot).is_some_and(|policy| policy != ErrorPolicy::Warn);
        !self.faults.is_empty() && self.with_sources(&[index]).into_iter().any(has_lost_value)
    }

    /// Forgets the faults of all columns but the key's, and those that it is computed from.
    #[inline]
    pub fn keep_faults_of_key(&mut self) {
        if !self.faults.is_empty() {
            let kept = self.with_sources(&self.decoded.binding.key);
            self.faults.retain(&kept);
        }
    }

    #[cold]
    fn with_sources(&self, slots: &[usize]) -> Vec<usize> {
        let DecodedRow { plan, binding, .. } = self.decoded;
        binding.with_sources(&plan.conversion.shaping, slots.iter().copied())
    }

    #[cold]
    fn push_mismatch(&mut self, slot: &Slot) -> Result<(), MixedDates> {
        let (plan, index) = (self.decoded.plan, self.values.len());
        if let Field::Error(error) = self.decoded.field(slot.from) {
            self.push_error(slot, error);
            return Ok(());
        }
        let text = unquoted(self.decoded.field(slot.from));
        if !plan.keeps_layout && slot.column.is_contradicted_by(&text) {
            return Err(MixedDates(index));
        }
        self.values.push(Value::Null);
        self.add_fault(index, FaultKind::TypeMismatch, slot.column.explain(&text, &plan.syntax));
        Ok(())
    }

    /// A cell's error is no fault in a column that nothing reads.
    fn push_error(&mut self, slot: &Slot, error: &str) {
        let (binding, index) = (self.decoded.binding, self.values.len());
        self.values.push(Value::Null);
        let is_named = binding.key.contains(&index) || binding.inputs.contains(&index);
        if is_named || !slot.column.drop || slot.column.rules.any() {
            let reason = Reason::quoting("the cell holds ", error, " in place of a value");
            self.add_fault(index, FaultKind::TypeMismatch, reason);
        }
    }

    /// Reports a fault in the slot at `index`. The value stays only under `warn`, so one that
    /// is never published cannot make the message too large.
    #[cold]
    pub fn add_fault(&mut self, index: usize, kind: FaultKind, reason: Reason) {
        let Slot { column, from, .. } = &self.decoded.binding.slots[index];
        let policy = self.decoded.plan.conversion.policy_for(kind);
        let fault = Fault::in_column(kind, &column.name, reason);
        self.faults.add(index, fault, policy, self.decoded.span(*from));
        if policy == ErrorPolicy::Permissive && !column.is_withheld() {
            let text = unquoted(self.decoded.field(*from));
            self.faults.rescued.insert(index, (column.name.clone(), text));
        }
        if policy != ErrorPolicy::Warn {
            self.values[index] = Value::Null;
        }
    }

    /// Reports that the output cannot hold the value at `index`. Returns whether the encoder
    /// should try null in its place.
    #[cold]
    pub fn add_encoding_fault(&mut self, index: usize, reason: Reason) -> bool {
        let DecodedRow { plan, binding, .. } = self.decoded;
        let (kind, settings) = (FaultKind::TypeMismatch, &plan.conversion);
        let name = match (binding.slots.get(index), self.faults.policy_in(index)) {
            (Some(_), None) => {
                self.add_fault(index, kind, reason);
                self.values[index] = Value::Null;
                return settings.on_error.publishes();
            }
            (_, Some(policy)) if !policy.publishes() => return false,
            (Some(slot), Some(_)) => slot.column.name.clone(),
            (None, _) => settings.output.fields[index - binding.slots.len()].0.as_str().into(),
        };
        let fault = Fault::in_column(kind, &name, reason);
        self.faults.add(index, fault, settings.on_error.without_publishing(), None);
        false
    }
}

/// A field's text, without JSON's quoting.
fn unquoted(field: Field) -> String {
    match field {
        Field::Json(json) => schema::json::text(json, &mut String::new()).into(),
        _ => field.written().into(),
    }
}
