//! Random tables in random dialects, read with no setting: each row comes back with its values, or
//! tailsift says that it may not.
//!
//! `TAILSIFT_SEEDS` chooses the tables, as one seed or a range such as `0..100000`.

mod table;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::value::RawValue;

use self::table::{Cell, Table};
use super::{ReadError, ReadRequest, Reader, ReaderContext, ThreadPool};
use crate::record::Origin;
use crate::seeds::seeds;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    Right,
    RightWithWarning,
    /// With the beginning of what was said.
    WrongAloud(String),
    WrongSilently,
}

#[derive(Debug, Default)]
struct Outcome {
    records: Vec<String>,
    /// A failure, dead letters and guesses, in that order.
    messages: Vec<String>,
}

fn read(table: &Table, pool: &Arc<ThreadPool>) -> Outcome {
    let reader_context =
        ReaderContext::new(Arc::default(), Arc::default(), Arc::default(), pool.clone());
    let snapshot = super::properties::snapshot(&table.bytes, table.name);
    let request = ReadRequest::whole(Origin { path: table.name.into(), ..Origin::default() });
    let mut outcome = Outcome::default();
    let mut read_all = || {
        let mut reader = Reader::open(&reader_context, &snapshot, request.clone())?;
        while let Some(batch) = reader.next_batch()? {
            let values = batch.messages.iter().map(|message| batch.slice(message.value));
            outcome.records.extend(values.map(|value| String::from_utf8_lossy(value).into()));
            let kinds = batch.dead_letters.iter().map(|letter| letter.fault.kind);
            outcome.messages.extend(kinds.map(|kind| format!("a dead letter: {kind}")));
        }
        Ok::<_, ReadError>(())
    };
    if let Err(error) = read_all() {
        outcome.messages.insert(0, error.to_string());
    }
    let decisions =
        reader_context.guesses.decisions().into_iter().map(|guess| guess.message.to_string());
    // A word about one column's type is no excuse for a lost row or a changed value.
    outcome.messages.extend(decisions.filter(|message| !message.starts_with("column ")));
    outcome
}

fn judge(table: &Table, outcome: &Outcome) -> Verdict {
    let is_right = |(record, row): (&String, &Vec<Cell>)| {
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(record).unwrap();
        let has_cell = |(name, cell): (&String, &Cell)| {
            fields.get(name).is_some_and(|value| cell.is_kept_in(value.get()))
        };
        fields.len() == row.len() && table.names.iter().zip(row).all(has_cell)
    };
    if outcome.records.len() == table.rows.len()
        && outcome.records.iter().zip(&table.rows).all(is_right)
    {
        return if outcome.messages.is_empty() {
            Verdict::Right
        } else {
            Verdict::RightWithWarning
        };
    }
    let beginning = |message: &String| message.split(';').next().unwrap_or_default().into();
    outcome.messages.first().map(beginning).map_or(Verdict::WrongSilently, Verdict::WrongAloud)
}

#[test]
fn no_row_is_lost_and_no_value_changed_in_silence() {
    let seeds = seeds(0..3000);
    let pool = Arc::new(ThreadPool::new("test", 1));
    let mut verdicts = BTreeMap::<Verdict, Vec<u64>>::new();
    for seed in seeds.clone() {
        let table = Table::generate(seed);
        let outcome = read(&table, &pool);
        if seeds == (seed..seed + 1) {
            println!("{}:\n{}\n{outcome:#?}", table.name, String::from_utf8_lossy(&table.bytes));
        }
        verdicts.entry(judge(&table, &outcome)).or_default().push(seed);
    }
    for (verdict, seeds) in &verdicts {
        println!("{:>7} {verdict:?}, such as {:?}", seeds.len(), &seeds[..seeds.len().min(8)]);
    }
    assert!(!verdicts.contains_key(&Verdict::WrongSilently));
    let count = |verdict| verdicts.get(&verdict).map_or(0, Vec::len);
    let right = count(Verdict::Right) + count(Verdict::RightWithWarning);
    assert!(right * 100 >= seeds.count() * 99);
}
