//! A job's inputs. What can be read only once is first copied into the work folder, because a job may
//! need to read it again.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::command::{Origin, resolve};
use crate::error::{Error, Result};
use crate::monitor::Monitor;
use crate::sort::Spill;
use crate::storage::{Background, Disk, Extent, File};

const BUFFER_BYTES: usize = 256 << 10;
/// What a pipe holds. A larger buffer would start just past a page, where some processors copy slowly.
const PIPE_BYTES: usize = 64 << 10;
/// The disk takes the copy in such steps while it grows, so that little is left to wait for at its end.
const SYNC_BYTES: u64 = 64 << 20;

type Produce<'a> = Box<dyn FnOnce(&mut RowWriter<'_>) -> io::Result<()> + 'a>;

/// Where a job's rows come from.
pub struct Input<'a> {
    name: String,
    pub(super) content: Content<'a>,
}

pub(super) enum Content<'a> {
    File(PathBuf),
    Reader(Box<dyn Read + 'a>),
    Rows(Produce<'a>),
}

impl<'a> Input<'a> {
    /// A file of CSV or JSON Lines, plain or in gzip or zstd, or an Excel workbook.
    pub fn file(path: impl AsRef<Path>) -> Self {
        Self { name: path.as_ref().display().to_string(), content: Content::File(path.as_ref().into()) }
    }

    /// The bytes of such a file. Messages call it `name`.
    pub fn reader(name: impl Into<String>, reader: impl Read + 'a) -> Self {
        Self { name: name.into(), content: Content::Reader(Box::new(reader)) }
    }

    /// The rows that `produce` pushes; the first is the header. If it fails, nothing is built.
    pub fn rows(
        name: impl Into<String>,
        produce: impl FnOnce(&mut RowWriter<'_>) -> io::Result<()> + 'a,
    ) -> Self {
        Self { name: name.into(), content: Content::Rows(Box::new(produce)) }
    }

    /// Gives it another name in messages.
    pub(crate) fn called(self, name: String) -> Self {
        Self { name, ..self }
    }

    /// Opens a path that is a pipe, since that is no file to come back to.
    pub(super) fn settle(&mut self) -> Result<Origin> {
        if let Content::File(path) = &self.content {
            if !path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir()) {
                return Ok(Origin { name: self.name.clone(), path: Some(resolve(path)?) });
            }
            let pipe = std::fs::File::open(path).map_err(|error| Error::io("open", path, &error))?;
            self.content = Content::Reader(Box::new(pipe));
        }
        Ok(Origin { name: self.name.clone(), path: None })
    }

    /// Makes the copy if one is needed. An empty reader leaves the `earlier` copy in place.
    pub(super) fn spool(
        self,
        number: usize,
        earlier: Option<Extent>,
        spool: &Spool,
    ) -> Result<Option<Extent>> {
        let failed = |error: io::Error| match error.downcast::<Error>() {
            Ok(ours) => ours,
            Err(error) => Error::io("read", Path::new(&self.name), &error),
        };
        match self.content {
            Content::File(_) => Ok(None),
            Content::Rows(produce) => spool.copy(number, true, failed, |out| {
                let csv = csv::WriterBuilder::new()
                    .flexible(true)
                    .buffer_capacity(BUFFER_BYTES)
                    .quote_style(csv::QuoteStyle::Always)
                    .from_writer(out);
                let mut rows = RowWriter { csv, row: csv::ByteRecord::new() };
                produce(&mut rows)?;
                rows.csv.flush()
            }),
            Content::Reader(reader) => {
                let mut reader = BufReader::with_capacity(PIPE_BYTES, reader);
                let start = reader.fill_buf().map_err(failed)?;
                if start.is_empty() && earlier.is_some() {
                    return Ok(earlier);
                }
                // A source undoes one layer of compression, so only plain text gets one.
                let is_packed = crate::input::is_packed(start);
                spool.copy(number, !is_packed, failed, |out| io::copy(&mut reader, out).map(drop))
            }
        }
    }
}

/// Takes the rows of [`Input::rows`].
pub struct RowWriter<'a> {
    csv: csv::Writer<&'a mut dyn Write>,
    row: csv::ByteRecord,
}

impl RowWriter<'_> {
    /// Adds one row.
    pub fn push(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) -> io::Result<()> {
        let unwrapped = |error: csv::Error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        };
        self.row.clear();
        cells.into_iter().for_each(|cell| self.row.push_field(cell.as_ref().as_bytes()));
        self.csv.write_byte_record(&self.row).map_err(unwrapped)
    }
}

pub(super) struct Spool<'a> {
    pub disk: &'a Disk,
    pub spill: &'a Spill,
    pub monitor: &'a Monitor,
    /// See [`Background::new`].
    pub has_background: bool,
}

impl Spool<'_> {
    pub fn name(number: usize) -> String {
        format!("input-{}.copy", number + 1)
    }

    /// An earlier run's partition files make way, since they can be made again and the copy cannot.
    fn reserve(&self, bytes: u64) -> Result<()> {
        self.spill.reserve(bytes).or_else(|_| {
            self.spill.keep_only(&['p', 'v'], [])?;
            self.spill.reserve(bytes)
        })
    }

    /// The copy counts as taken in only when it is synced and its extent is in the journal.
    fn copy(
        &self,
        number: usize,
        may_compress: bool,
        failed: impl Fn(io::Error) -> Error,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<Option<Extent>> {
        let file = Arc::new(self.spill.create(&Self::name(number))?);
        self.spill.keep_only(&[], [])?;
        let background = Background::new(self.has_background);
        let mut copy = BufWriter::with_capacity(
            BUFFER_BYTES,
            Copy { spool: self, file: &file, background: &background, extent: Extent::default() },
        );
        let written = if may_compress && self.spill.cap().is_some() {
            zstd::Encoder::new(&mut copy, 1)
                .and_then(|mut packed| write(&mut packed).and_then(|()| packed.finish().map(drop)))
        } else {
            write(&mut copy)
        };
        written.and_then(|()| copy.flush()).map_err(failed)?;
        background.wait()?;
        file.sync()?;
        self.disk.sync_dir(self.spill.dir())?;
        Ok(Some(copy.get_ref().extent))
    }
}

struct Copy<'a> {
    spool: &'a Spool<'a>,
    file: &'a Arc<File>,
    background: &'a Background,
    extent: Extent,
}

impl Write for Copy<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let cure = |error: Error| {
            error.and("Input that is no file must be kept whole. From a file, a job needs far less room.")
        };
        self.spool.monitor.go_on().map_err(io::Error::other)?;
        let written = self
            .spool
            .reserve(bytes.len() as u64)
            .and_then(|()| self.file.write_at(bytes, self.extent.bytes));
        written.map_err(|error| io::Error::other(cure(error)))?;
        let before = self.extent.bytes;
        self.extent.append(Extent::of(bytes));
        if self.extent.bytes / SYNC_BYTES > before / SYNC_BYTES {
            let file = self.file.clone();
            self.background.submit(move || file.sync()).map_err(io::Error::other)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
