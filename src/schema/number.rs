//! Numbers as people write them, rewritten in JSON's syntax without losing a digit.

use std::cmp::Ordering;
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

/// A file's decimal separator, as far as it is known.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decimal {
    Point,
    Comma,
    /// Nothing suggests a comma: `1.234` is a fraction, but `1,234` could be anything.
    #[default]
    AssumedPoint,
    /// Only numbers that can be read in just one way are accepted.
    Unknown,
}

/// The separators with which a file writes numbers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Notation {
    pub decimal: Decimal,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thousands: Option<char>,
    /// It follows from the settings, so it is not stored.
    #[serde(skip)]
    pub source: NotationSource,
}

/// The origin of a notation.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum NotationSource {
    #[default]
    Detected,
    Configured,
    /// JSON's syntax, in which a number is never a code.
    Json,
}

impl Notation {
    pub const JSON: Self =
        Self { decimal: Decimal::Point, thousands: None, source: NotationSource::Json };
}

/// A number taken apart. `whole` may still hold group separators.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NumberParts<'a> {
    sign: Sign,
    whole: &'a str,
    pub fraction: &'a str,
    exponent: &'a str,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Sign {
    None,
    Plus,
    Minus,
    /// As accountants write it: `(12.50)` or `12.50-`.
    Debit,
}

/// Whether `text` is already a JSON number without exponent, and if so whether it is whole.
/// Nearly all numbers are, so this is the path that has to be fast.
#[inline]
pub fn plain(text: &str, notation: Notation) -> Option<bool> {
    let digits = text.as_bytes().strip_prefix(b"-").unwrap_or(text.as_bytes());
    let whole = digits.iter().take_while(|byte| byte.is_ascii_digit()).count();
    if whole == 0 || whole > 1 && digits[0] == b'0' {
        return None;
    }
    match &digits[whole..] {
        [] => Some(true),
        [b'.', fraction @ ..]
            if matches!(notation.decimal, Decimal::Point | Decimal::AssumedPoint) =>
        {
            (!fraction.is_empty() && fraction.iter().all(u8::is_ascii_digit)).then_some(false)
        }
        _ => None,
    }
}

/// The decimal separator that `text` shows by being a number in only one notation.
pub fn evident_separator(text: &str) -> Option<Decimal> {
    match (NumberParts::with_decimal(text, b'.', None), NumberParts::with_decimal(text, b',', None))
    {
        (Some(_), None) => Some(Decimal::Point),
        (None, Some(number)) if !number.is_address() => Some(Decimal::Comma),
        _ => None,
    }
}

/// Whether `text` is one number with a decimal point, and another with a decimal comma.
pub fn is_ambiguous(text: &str) -> bool {
    let [point, comma] = [b'.', b','].map(|decimal| NumberParts::with_decimal(text, decimal, None));
    point.zip(comma).is_some_and(|(point, comma)| point != comma)
}

/// Whether `text` is a number in some notation.
pub fn is_numeric(text: &str) -> bool {
    [b'.', b','].into_iter().any(|decimal| NumberParts::with_decimal(text, decimal, None).is_some())
}

impl<'a> NumberParts<'a> {
    pub fn parse(text: &'a str, notation: Notation) -> Option<Self> {
        let with = |decimal| Self::with_decimal(text, decimal, notation.thousands);
        let is_ambiguous = |number: &Self| with(b',').is_some_and(|other| other != *number);
        match notation.decimal {
            Decimal::Point => with(b'.'),
            Decimal::Comma => with(b','),
            Decimal::AssumedPoint => {
                with(b'.').filter(|number| !text.contains(',') || !is_ambiguous(number))
            }
            Decimal::Unknown => match with(b'.') {
                Some(number) => (!is_ambiguous(&number)).then_some(number),
                None => with(b','),
            },
        }
    }

    fn with_decimal(text: &'a str, decimal: u8, thousands: Option<char>) -> Option<Self> {
        let all_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        let (sign, unsigned) = match text.as_bytes() {
            [b'(', .., b')'] => (Sign::Debit, &text[1..text.len() - 1]),
            [b'+', ..] => (Sign::Plus, &text[1..]),
            [.., b'-'] => (Sign::Debit, &text[..text.len() - 1]),
            _ => {
                text.strip_prefix(['-', '−']).map_or((Sign::None, text), |rest| (Sign::Minus, rest))
            }
        };
        let exponent_start = unsigned.bytes().position(|byte| byte | 0x20 == b'e');
        let (mantissa, exponent) = unsigned.split_at(exponent_start.unwrap_or(unsigned.len()));
        if let Some(power) = exponent.get(1..) {
            let digits = power.strip_prefix(['-', '+']).unwrap_or(power);
            ((1..=4).contains(&digits.len()) && all_digits(digits)).then_some(())?;
        }
        let (whole, fraction) = match mantissa.bytes().position(|byte| byte == decimal) {
            Some(at) => (&mantissa[..at], &mantissa[at + 1..]),
            None => (mantissa, ""),
        };
        let has_digits = !whole.is_empty() || !fraction.is_empty();
        (has_digits && all_digits(fraction) && (all_digits(whole) || is_grouped(whole, thousands)))
            .then_some(Self { sign, whole, fraction, exponent })
    }

    /// A leading zero or an unusual sign suggests a code or a telephone number rather than an
    /// amount.
    pub fn looks_like_code(&self) -> bool {
        matches!(self.sign, Sign::Plus | Sign::Debit)
            || self.whole.len() > 1 && self.whole.starts_with('0')
            || self.is_address()
    }

    /// As in the lot number `12E5`. Programs write an exponent with a sign, or after a fraction.
    pub fn has_bare_exponent(&self) -> bool {
        self.fraction.is_empty() && self.exponent.as_bytes().get(1).is_some_and(u8::is_ascii_digit)
    }

    /// Some IP addresses pass for groups of thousands.
    fn is_address(&self) -> bool {
        self.whole.len() > 12 && self.is_whole() && self.whole.parse::<Ipv4Addr>().is_ok()
    }

    pub fn is_whole(&self) -> bool {
        self.fraction.is_empty() && self.exponent.is_empty()
    }

    pub fn is_negative(&self) -> bool {
        matches!(self.sign, Sign::Minus | Sign::Debit)
    }

    /// The digits before the separator, without leading zeros.
    pub fn whole_digits(&self) -> impl Iterator<Item = u8> + Clone {
        self.whole.bytes().filter(u8::is_ascii_digit).skip_while(|&digit| digit == b'0')
    }

    pub fn write(&self, out: &mut String) {
        self.write_sign_and_whole(self.whole_digits(), out);
        if !self.fraction.is_empty() {
            out.push('.');
            out.push_str(self.fraction);
        }
        out.push_str(self.exponent);
    }

    /// Writes the number divided by ten to the `shift`, with exactly `scale` digits after the
    /// separator. Returns the count of digits before it, or nothing if that would need rounding or
    /// hundreds of zeros.
    pub fn write_scaled(&self, shift: u32, scale: u32, out: &mut String) -> Option<usize> {
        let (digits, point) = self.significant();
        let (point, scale) = (point - i64::from(shift), i64::from(scale));
        if digits.clone().skip((point + scale).max(0) as usize).any(|digit| digit != b'0') {
            return None;
        }
        let whole = if digits.clone().next().is_some() { point.max(0) as usize } else { 0 };
        // No double is larger, and a few bytes must not grow to ten thousand.
        const MAX_ADDED_ZEROS: usize = 308;
        if whole > self.whole.len() + self.fraction.len() + MAX_ADDED_ZEROS {
            return None;
        }
        let zeros = std::iter::repeat(b'0');
        let mut padded = zeros.clone().take((-point).max(0) as usize).chain(digits).chain(zeros);
        self.write_sign_and_whole(padded.by_ref().take(whole), out);
        if scale > 0 {
            out.push('.');
            out.extend(padded.take(scale as usize).map(char::from));
        }
        Some(whole)
    }

    fn write_sign_and_whole(&self, digits: impl Iterator<Item = u8>, out: &mut String) {
        if self.is_negative() {
            out.push('-');
        }
        let start = out.len();
        out.extend(digits.map(char::from));
        if out.len() == start {
            out.push('0');
        }
    }

    /// The digits from the first that is not zero, and how many of them stand before the separator.
    fn significant(&self) -> (impl Iterator<Item = u8> + Clone, i64) {
        let power: i64 = self.exponent.get(1..).and_then(|power| power.parse().ok()).unwrap_or(0);
        let digits = self.whole_digits().chain(self.fraction.bytes());
        let zeros = digits.clone().take_while(|&digit| digit == b'0').count();
        (digits.skip(zeros), self.whole_digits().count() as i64 - zeros as i64 + power)
    }

    /// Compares exactly, however many digits there are.
    pub fn compare(&self, other: &NumberParts) -> Ordering {
        let ((mut ours, our_point), (mut theirs, their_point)) =
            (self.significant(), other.significant());
        let signum =
            |negative, first: Option<u8>| first.map_or(0, |_| if negative { -1 } else { 1 });
        let sign = signum(self.is_negative(), ours.clone().next());
        let by_sign = sign.cmp(&signum(other.is_negative(), theirs.clone().next()));
        if by_sign.is_ne() || sign == 0 {
            return by_sign;
        }
        let mut by_size = our_point.cmp(&their_point);
        while by_size.is_eq() {
            match (ours.next(), theirs.next()) {
                (None, None) => break,
                (ours, theirs) => by_size = ours.unwrap_or(b'0').cmp(&theirs.unwrap_or(b'0')),
            }
        }
        if sign < 0 { by_size.reverse() } else { by_size }
    }
}

/// Compares two numbers in JSON's syntax.
pub fn compare(left: &str, right: &str) -> Ordering {
    // Of two positive numbers with equally many digits before the separator, the text tells.
    if let (Some(ours), Some(theirs)) = (point_index(left), point_index(right))
        && (ours != theirs || left.len() == right.len())
    {
        return ours.cmp(&theirs).then_with(|| left.cmp(right));
    }
    // Rounding can make two numbers equal, but cannot swap them.
    if let (Ok(left), Ok(right)) = (left.parse::<f64>(), right.parse::<f64>())
        && left != right
    {
        return left.total_cmp(&right);
    }
    match (NumberParts::parse(left, Notation::JSON), NumberParts::parse(right, Notation::JSON)) {
        (Some(left), Some(right)) => left.compare(&right),
        _ => Ordering::Equal,
    }
}

/// Where the separator is or would be in a JSON number, unless that has a sign or an exponent.
#[inline]
fn point_index(number: &str) -> Option<usize> {
    let mut position = number.len();
    for (at, byte) in number.bytes().enumerate() {
        match byte {
            b'0'..=b'9' => {}
            b'.' => position = at,
            _ => return None,
        }
    }
    Some(position)
}

/// How many digits a JSON number needs before its separator, and has after it.
pub fn digits(number: &str) -> (usize, usize) {
    let number = number.trim_start_matches('-');
    if let Some(decimal) = point_index(number) {
        let whole = decimal - usize::from(number.starts_with('0'));
        return (whole, (number.len() - decimal).saturating_sub(1));
    }
    NumberParts::parse(number, Notation::JSON).map_or((0, 0), |number| {
        let (digits, point) = number.significant();
        (point.max(0) as usize, (digits.count() as i64 - point).max(0) as usize)
    })
}

/// Whether `whole` is groups of three digits with one kind of separator.
fn is_grouped(whole: &str, thousands: Option<char>) -> bool {
    // A plain space is not among them: it also separates the parts of codes and lists.
    const USUAL: [char; 6] = [',', '.', '\'', '’', '\u{a0}', '\u{202f}'];
    let Some(separator) = whole.chars().find(|character| !character.is_ascii_digit()) else {
        return false;
    };
    let is_group = |(index, group): (usize, &str)| {
        let fits = match index {
            0 => (1..=3).contains(&group.len()) && !group.starts_with('0'),
            _ => group.len() == 3,
        };
        fits && group.bytes().all(|byte| byte.is_ascii_digit())
    };
    thousands.map_or(USUAL.contains(&separator), |set| set == separator)
        && whole.split(separator).enumerate().all(is_group)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(text: &str, decimal: Decimal) -> Option<String> {
        let mut out = String::new();
        NumberParts::parse(text, Notation { decimal, ..Notation::default() })?.write(&mut out);
        Some(out)
    }

    #[test]
    fn separators_are_read_only_where_they_are_certain() {
        use Decimal::*;
        for (text, decimal, expected) in [
            ("1.234,50", Comma, Some("1234.50")),
            ("1.234", Comma, Some("1234")),
            ("1.5", Comma, None),
            ("1,234", Point, Some("1234")),
            ("1,234", AssumedPoint, None),
            ("1,234.5", AssumedPoint, Some("1234.5")),
            ("1.234", Unknown, None),
            ("0,234", Unknown, Some("0.234")),
            ("-.5e-3", Point, Some("-0.5e-3")),
            ("1.234,50-", Comma, Some("-1234.50")),
            ("(0.5)", Point, Some("-0.5")),
            ("-5-", Point, None),
            ("+007", Point, Some("7")),
            ("1.2.3", Unknown, None),
            ("e5", Point, None),
        ] {
            assert_eq!(rewritten(text, decimal).as_deref(), expected, "{text} as {decimal:?}");
        }
    }

    #[test]
    fn scaling_pads_but_never_rounds() {
        for (text, shift, scale, expected) in [
            ("12.5", 0, 2, Some("12.50")),
            ("12.505", 0, 2, None),
            ("000105", 2, 2, Some("1.05")),
            ("-5", 3, 3, Some("-0.005")),
            ("1.5e3", 0, 0, Some("1500")),
            ("0.00", 0, 1, Some("0.0")),
            ("0.004", 0, 1, None),
        ] {
            let mut out = String::new();
            let fits = NumberParts::parse(text, Notation::JSON)
                .unwrap()
                .write_scaled(shift, scale, &mut out);
            assert_eq!(fits.map(|_| out.as_str()), expected, "{text}");
        }
    }

    #[test]
    fn comparison_is_exact() {
        let rising = [
            "-1e3",
            "-2.5",
            "-0.01",
            "0",
            "0.009",
            "1",
            "1.00000000000000000001",
            "9.9",
            "1e1",
            "11",
        ];
        for (i, left) in rising.iter().enumerate() {
            for (j, right) in rising.iter().enumerate() {
                assert_eq!(compare(left, right), i.cmp(&j), "{left} and {right}");
            }
        }
    }
}
