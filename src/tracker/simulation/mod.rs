//! Checks the promise against random histories of files, faults and restarts.
//!
//! A `World` plans what other programs do to files, and keeps a `ExpectedRecords` of the records
//! that must arrive. The `Disk` plays that plan one system call at a time, also in between the
//! tracker's own calls. A `Driver` runs the real tracker, jobs and reader on it, in any order that
//! threads could. After each round the faults stop, and what was committed is compared with the
//! model. The tracker's invariants are checked after every call, and the updates' continuity at
//! every commit.
//!
//! `TAILSIFT_SEEDS=7` replays one seed, and `TAILSIFT_SEEDS=0..100000` runs many.

mod disk;
mod driver;
mod invariants;
mod memory;
mod model;
mod uploads;
mod world;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use fastrand::Rng;

use self::disk::{Data, Disk, DiskStep, SharedDisk};
use self::driver::Driver;
use self::world::World;
use crate::seeds::seeds;
use crate::source::After;
use crate::tracker::FileOrder;

const USUAL_SEEDS: Range<u64> = 0..1000;
const FOLDER: &str = "/in/";

/// What stays the same throughout one history.
#[derive(Debug, Clone)]
struct Scenario {
    /// Files are CSV with a common header, rather than plain lines.
    is_csv: bool,
    /// The source is `*.EXTENSION`, so rotation takes files out of it.
    is_glob: bool,
    /// There are no birth times to tell an inode from its last owner.
    reuses_inodes: bool,
    sees_writers: bool,
    /// The file system's clock is not ours. Writers cannot be seen there either.
    is_remote: bool,
    is_bucket: bool,
    /// Files are uploaded, rather than logged to.
    has_uploads: bool,
    marker: Option<&'static str>,
    settle: Option<Duration>,
    /// The pipeline has a key.
    strict_order: Option<FileOrder>,
    /// `start = "end"`.
    skips_existing: bool,
    /// Nothing crashes or fails, and there are descriptors enough.
    is_steady: bool,
    after: After,
    /// `accept` allows no bad record.
    accepts: bool,
    /// `rejected_to` is set.
    moves_rejected: bool,
    max_line_bytes: usize,
}

impl Scenario {
    fn new(random: &mut Rng) -> Self {
        let has_uploads = random.u8(..3) == 0;
        let after = match random.u8(..if has_uploads { 4 } else { 8 }) {
            0 => After::Delete,
            1 => After::Move("/done".into()),
            _ => After::Keep,
        };
        let is_bucket = has_uploads && random.u8(..3) == 0;
        // `after` may take a log from a writer that cannot be seen and has been quiet for long.
        let sees_writers = match has_uploads {
            true => !is_bucket && random.bool(),
            false => after != After::Keep || random.u8(..5) > 0,
        };
        let markers = [None, None, Some("{name}.ok"), Some("{name}.ok")];
        let orders = [None, None, None, Some(FileOrder::Modified), Some(FileOrder::Name)];
        let accepts = has_uploads && random.bool();
        Self {
            // A writer that appends by name does not know when a removed file needs a new header.
            is_csv: accepts || (after == After::Keep || has_uploads) && random.bool(),
            is_glob: random.bool(),
            reuses_inodes: !is_bucket && random.bool(),
            sees_writers,
            is_remote: !sees_writers && !is_bucket && random.bool(),
            is_bucket,
            has_uploads,
            marker: random.choice(markers).flatten().filter(|_| has_uploads),
            settle: random.bool().then_some(Duration::from_secs(10)),
            strict_order: random.choice(orders).flatten(),
            skips_existing: after == After::Keep && !has_uploads && random.u8(..8) == 0,
            is_steady: random.u8(..5) == 0,
            accepts,
            moves_rejected: accepts && (after != After::Keep || random.bool()),
            after,
            max_line_bytes: [20, 20, 200, 3000][random.usize(..4)],
        }
    }

    fn extension(&self) -> &'static str {
        if self.is_csv { "csv" } else { "log" }
    }
}

fn simulate(scenario: &Scenario, disk: &SharedDisk, random: &mut Rng) -> Result<(), String> {
    let mut world = World::new(scenario.clone(), random.fork());
    let mut driver = Driver::new(scenario.clone(), disk.clone(), random.fork());
    if scenario.skips_existing {
        driver.skip(world.plan_existing_files());
        world.model.check_counts(driver.outcome())?;
        world.confirm();
    }
    for _ in 0..random.u8(1..=5) {
        match scenario.strict_order.filter(|_| !scenario.is_steady && random.bool()) {
            Some(order) => driver.take_backlog(world.plan_backlog(order)),
            None => driver.endure(world.plan_round()),
        }
        if driver.maybe_run_once() {
            world.model.check_counts(driver.outcome())?;
        }
        driver.catch_up();
        let paths = disk.lock().paths_under(FOLDER);
        let left =
            paths.iter().find(|path| !scenario.is_glob || path.ends_with(scenario.extension()));
        world.model.check(driver.outcome(), left.is_none())?;
        if let Some(path) = left.filter(|_| scenario.after != After::Keep) {
            return Err(format!("{path} was not removed"));
        }
        world.confirm();
    }
    Ok(())
}

/// A failure comes with its reason and its story.
fn run(seed: u64) -> Result<(), (String, String)> {
    let mut random = Rng::with_seed(seed);
    let scenario = Scenario::new(&mut random);
    let disk = SharedDisk::new(Disk::new(scenario.reuses_inodes, random.fork()));
    catch_unwind(AssertUnwindSafe(|| simulate(&scenario, &disk, &mut random)))
        .unwrap_or_else(|panic| Err(panic.downcast().map_or("it panicked".into(), |text| *text)))
        .map_err(|reason| (reason, format!("{scenario:?}\n{}", disk.lock().story())))
}

#[test]
fn every_record_arrives_once_whatever_happens() {
    let mut failures: Vec<_> =
        seeds(USUAL_SEEDS).filter_map(|seed| Some((seed, run(seed).err()?))).collect();
    failures.sort_by_key(|(_, (_, story))| story.len());
    if let Some((_, (_, story))) = failures.first() {
        let shortest = failures.iter().take(12);
        let reasons: Vec<_> = shortest
            .map(|(seed, (reason, _))| format!("TAILSIFT_SEEDS={seed}: {reason}"))
            .collect();
        panic!(
            "{story}\n{} seeds failed. The story above is that of the first of these:\n{}",
            failures.len(),
            reasons.join("\n")
        );
    }
}

#[test]
fn a_file_that_waits_for_the_last_one_of_its_name_keeps_its_place() {
    let path = |name: &str| format!("{FOLDER}{name}");
    let data = |lines: &str| Data(lines.into());
    for seed in seeds(USUAL_SEEDS) {
        let mut random = Rng::with_seed(seed);
        let scenario = Scenario {
            is_csv: false,
            marker: None,
            strict_order: random.choice([FileOrder::Modified, FileOrder::Name]),
            is_steady: true,
            accepts: false,
            moves_rejected: false,
            ..Scenario::new(&mut random)
        };
        let disk = SharedDisk::new(Disk::new(scenario.reuses_inodes, random.fork()));
        let mut driver = Driver::new(scenario.clone(), disk.clone(), random.fork());
        driver.deliver([DiskStep::Put(path("m.log"), data("first\n"))]);
        while driver.outcome().records.is_empty() {
            driver.work_slowly(1);
        }
        let may_write_in_place = scenario.after == After::Keep && !scenario.is_bucket;
        if may_write_in_place && random.bool() {
            driver.deliver([DiskStep::Overwrite(path("m.log"), data("first\nappended\n"))]);
        }
        driver.work_slowly(random.usize(..100));
        // By name, a tailed file that grows goes behind the files that wait.
        let overwrites = may_write_in_place && scenario.strict_order == Some(FileOrder::Modified);
        let replace = if overwrites && random.bool() { DiskStep::Overwrite } else { DiskStep::Put };
        let later = DiskStep::Put(path("n.log"), data("third\n"));
        driver.deliver([replace(path("m.log"), data("the second, which is longer\n")), later]);
        driver.work_slowly(300);
        driver.catch_up();
        let lines = driver.outcome().records.iter().map(|(_, line)| line);
        let lines = Vec::from_iter(lines.filter(|line| *line != "appended"));
        assert!(
            lines == ["first", "the second, which is longer", "third"],
            "{scenario:?}\n{}\nTAILSIFT_SEEDS={seed}: {lines:?}",
            disk.lock().story()
        );
    }
}
