//! Made-up orders for `tailsift dev`, a few of them bad, appended to a temporary file.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::thread;
use std::time::Duration;

use tempfile::TempDir;

const FIRST_ORDER: u64 = 1001;
const FIRST_ROWS: u64 = 20;

/// A temporary folder with a file of orders. It is deleted when this is dropped.
pub struct SampleFeed(TempDir);

impl SampleFeed {
    /// Unless it is `finite`, the file grows for as long as the process runs.
    pub fn start(finite: bool) -> io::Result<Self> {
        let folder = TempDir::with_prefix("tailsift-sample-")?;
        let mut file = File::create(folder.path().join("orders.csv"))?;
        let mut rows = (FIRST_ORDER..).map(row);
        let first: String = rows.by_ref().take(FIRST_ROWS as usize).collect();
        write!(file, "order_id,placed,product,quantity,price,express\n{first}")?;
        if !finite {
            thread::spawn(move || {
                rows.try_for_each(|row| {
                    thread::sleep(Duration::from_millis(fastrand::u64(100..600)));
                    file.write_all(row.as_bytes())
                })
            });
        }
        Ok(Self(folder))
    }

    pub fn folder(&self) -> &Path {
        self.0.path()
    }
}

fn row(order: u64) -> String {
    const PRODUCTS: [(&str, &str); 5] = [
        ("kettle", "34.90"),
        ("\"mug, blue\"", "7.50"),
        ("teapot", "22.00"),
        ("café filter", "3.25"),
        ("\"tray, 12\"\"\"", "15.75"),
    ];
    let (product, price) = PRODUCTS[fastrand::usize(..PRODUCTS.len())];
    let (placed, quantity, express) =
        (jiff::Timestamp::now(), fastrand::u8(1..10), fastrand::bool());
    match (order - FIRST_ORDER) % FIRST_ROWS {
        7 => format!("{order},{placed:.0},{product},ten,{price},{express}\n"),
        16 => format!("{order},{placed:.0},{product},{quantity}\n"),
        _ => format!("{order},{placed:.0},{product},{quantity},{price},{express}\n"),
    }
}
