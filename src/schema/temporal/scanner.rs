//! Reads dates and times that are written in figures, in any of the usual ways.

use jiff::civil::Date;

use super::format::{DateFormat, write_date, write_pairs};
use crate::schema::Type;

pub fn by_order(text: &str, kind: Type, order: &DateFormat, out: &mut String) -> Option<()> {
    let mut text = Scanner(text);
    if kind != Type::Time {
        write_date(text.date(order)?, out)?;
    }
    if kind == Type::Timestamp {
        text.take_any(&["T", "t", ", ", " "])?;
        out.push('T');
    }
    if kind != Type::Date {
        text.time(out)?;
    }
    if kind == Type::Timestamp && !text.0.is_empty() {
        text.zone(out)?;
    }
    text.0.is_empty().then_some(())
}

/// The text that is still to be read.
struct Scanner<'a>(&'a str);

impl<'a> Scanner<'a> {
    #[inline]
    fn take_any(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        let choice = choices.iter().find(|choice| self.0.starts_with(**choice))?;
        self.0 = &self.0[choice.len()..];
        Some(choice)
    }

    #[inline]
    fn digits(&mut self, min: usize, max: usize) -> Option<&'a str> {
        let (digits, rest) =
            self.0.split_at(self.0.bytes().take(max).take_while(u8::is_ascii_digit).count());
        self.0 = rest;
        (digits.len() >= min).then_some(digits)
    }

    #[inline]
    fn number(&mut self, min: usize, max: usize) -> Option<u16> {
        let digits = self.digits(min, max)?.bytes();
        Some(digits.fold(0, |number, digit| number * 10 + u16::from(digit - b'0')))
    }

    fn date(&mut self, order: &DateFormat) -> Option<Date> {
        // A year that comes first cannot be mistaken, so it is accepted under any order.
        let year_first = self.0.bytes().take_while(u8::is_ascii_digit).count() == 4;
        let first = self.number(1, if year_first { 4 } else { 2 })?;
        let separator = self.take_any(&["-", "/", "."])?;
        let second = self.number(1, 2)?;
        self.take_any(&[separator])?;
        let (year, month, day) = match order {
            _ if year_first => {
                (first, second, self.number(if separator == "." { 2 } else { 1 }, 2)?)
            }
            DateFormat::DayFirst => (self.number(4, 4)?, second, first),
            DateFormat::MonthFirst => (self.number(4, 4)?, first, second),
            _ => return None,
        };
        Date::new(year as i16, month as i8, day as i8).ok()
    }

    fn time(&mut self, out: &mut String) -> Option<()> {
        let mut hour = self.number(1, 2)?;
        self.take_any(&[":"])?;
        let minute = self.number(2, 2)?;
        let (mut second, mut fraction) = (0, "");
        if self.take_any(&[":"]).is_some() {
            second = self.number(2, 2)?;
            if self.take_any(&[".", ","]).is_some() {
                fraction = self.digits(1, 9)?;
            }
        }
        if !self.0.is_empty()
            && let Some(half) = self.take_any(&[" AM", " PM", " am", " pm", "AM", "PM", "am", "pm"])
        {
            (1..=12).contains(&hour).then_some(())?;
            hour = hour % 12 + if half.contains(['P', 'p']) { 12 } else { 0 };
        }
        (hour < 24 && minute < 60 && second <= 60).then_some(())?;
        write_pairs(&[hour, minute, second], ":", out);
        if !fraction.is_empty() {
            out.push('.');
            out.push_str(fraction);
        }
        Some(())
    }

    fn zone(&mut self, out: &mut String) -> Option<()> {
        self.take_any(&[" "]);
        if self.take_any(&["Z", "z", "UTC", "GMT"]).is_some() {
            out.push('Z');
            return Some(());
        }
        out.push_str(self.take_any(&["+", "-"])?);
        let hours = self.number(2, 2)?;
        let has_minutes = self.take_any(&[":"]).is_some() || !self.0.is_empty();
        let minutes = if has_minutes { self.number(2, 2)? } else { 0 };
        (hours < 24 && minutes < 60).then(|| write_pairs(&[hours, minutes], ":", out))
    }
}
