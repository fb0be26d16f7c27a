//! What the tests of the command share.
//!
//! Declare it as `pub mod common;`, so that the parts a test file leaves unused are not dead code.
//!
//! ```text
//! let sandbox = Sandbox::new();
//! sandbox.generate("in.csv", Shape::Even, 1000);
//! let summary = sandbox.run("build in.csv -o out.xml --json").exits(0).json();
//! assert_eq!(summary["payments"], 1000);
//! assert_eq!(sandbox.payments("out.xml").len(), 1000);
//! ```

pub mod bank;
pub mod document;
pub mod generator;
mod sandbox;
pub mod schema;

pub use generator::Shape;
pub use sandbox::{Outcome, Running, Sandbox, wait_until};

use std::path::{Path, PathBuf};

/// A `--created-at` shortly before the dates of the generated payments and of the cases.
pub const CREATED_AT: &str = generator::CREATED_AT;

/// The path of a file or folder in `testdata/`.
pub fn testdata(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata").join(name)
}
