mod pain;
mod shapes;
mod status;
mod walker;

use std::io::Write;

use tempfile::NamedTempFile;

use crate::error::{Error, ErrorKind, Fault};

fn file(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    file
}

/// The one fault that ended the reading.
fn fault_of(error: Error) -> Fault {
    assert_eq!((error.kind(), error.faults().total), (ErrorKind::Data, 1), "{error}");
    error.faults().first[0].clone()
}
