//! Shows people what a consumer would read from the Avro messages of one table.

use super::avro::NULL;
use super::json;
use super::scalar::{self, EPOCH, Resolution};
use super::table::{Form, Kind, OutputSchema, TableField};
use crate::record::Value;
use jiff::SignedDuration;
use jiff::civil::Time;

#[derive(Debug)]
pub struct AvroDecoder {
    fields: Vec<TableField>,
}

impl AvroDecoder {
    pub fn new(table: &OutputSchema) -> Self {
        let rename = |(field, name): (&TableField, _)| TableField { name, ..*field };
        Self { fields: table.fields().zip(table.plain_names()).map(rename).collect() }
    }

    /// One line of JSON, or nothing if `message` was not written for this table.
    pub fn to_json(&self, message: &[u8]) -> Option<Vec<u8>> {
        let (mut unread, mut out) = (Unread(message), Vec::new());
        unread.take(1 + size_of::<u32>())?;
        for (index, field) in self.fields.iter().enumerate() {
            json::write_key(&field.name, index == 0, &mut out);
            unread.value(field.form(), &mut out)?;
        }
        json::end_object(self.fields.len(), &mut out);
        unread.0.is_empty().then_some(out)
    }
}

struct Unread<'a>(&'a [u8]);

impl<'a> Unread<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn long(&mut self) -> Option<i64> {
        let length = self.0.iter().take(10).position(|&byte| byte < 0x80)? + 1;
        let groups = self.take(length)?.iter();
        let zigzag = groups.rfold(0, |zigzag, byte| zigzag << 7 | u64::from(byte & 0x7f));
        Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.long()?.try_into().ok()?;
        self.take(length)
    }

    fn string(&mut self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }

    fn moment(&mut self, kind: Kind, resolution: Resolution) -> Option<String> {
        let microseconds = match (kind, resolution) {
            (Kind::Date, _) => 86_400_000_000,
            (_, Resolution::Milliseconds) => 1000,
            (_, Resolution::Microseconds) => 1,
        };
        let since_1970 = SignedDuration::from_micros(self.long()?.checked_mul(microseconds)?);
        let moment = EPOCH.to_datetime(Time::midnight()).checked_add(since_1970).ok()?;
        Some(match kind {
            Kind::Date => moment.date().to_string(),
            Kind::Time => moment.time().to_string(),
            Kind::Instant => format!("{moment}Z"),
            _ => moment.to_string(),
        })
    }

    fn value(&mut self, form: Form, out: &mut Vec<u8>) -> Option<()> {
        let Form { kind, nullable, resolution } = form;
        if nullable && self.take(1)? == [NULL] {
            json::write_value(Value::Null, out);
            return Some(());
        }
        match kind {
            Kind::String | Kind::Json => json::write_string(self.string()?, out),
            Kind::Integer => json::write_integer(self.long()?, out),
            Kind::Number => {
                let double = f64::from_le_bytes(*self.take(8)?.first_chunk()?);
                serde_json::to_writer(out, &double).ok()?;
            }
            Kind::Decimal { scale, .. } => {
                out.extend(scalar::decimal_text(self.bytes()?, scale as usize).bytes());
            }
            Kind::Boolean => json::write_value(Value::Boolean(self.take(1)? != [0]), out),
            Kind::Date | Kind::Time | Kind::Instant | Kind::LocalTimestamp => {
                json::write_string(&self.moment(kind, resolution)?, out);
            }
            Kind::Map => {
                let count = self.long()?.try_into().ok()?;
                for index in 0..count {
                    json::write_key(self.string()?, index == 0, out);
                    self.value(Form::TEXT, out)?;
                }
                self.take(usize::from(count > 0))?;
                json::end_object(count, out);
            }
        }
        Some(())
    }
}
