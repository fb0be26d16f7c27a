//! Finds the row of totals that ends a file's table, wherever the file's chunks end.
//!
//! Nearly every chunk ends in a payment, and then the table goes on. Nearly every footer lies whole in its
//! file's last chunk. Only for the rest is the file read once more, to its end.

use super::Input;
use crate::error::{ErrorKind, Result};
use crate::input::{Chunk, Decoder, Source};
use crate::monitor::Monitor;
use crate::payment::{Ending, Plan};

/// Enough to get past the empty rows that some files have between their payments.
const LAST_ROWS: usize = 4;

/// Holds a copy of a chunk's last rows.
#[derive(Default)]
pub(super) struct Footers(Chunk);

impl Footers {
    /// The line at which the table ends, if that is in `chunk` or above it. `source` has just given the
    /// chunk. If it has to be moved, `put_back` gets it at the first row of its file.
    pub fn table_end(
        &mut self,
        input: &Input,
        source: &mut Source,
        chunk: &mut Chunk,
        monitor: &Monitor,
        put_back: impl FnOnce(&mut Source) -> Result<()>,
    ) -> Result<Option<u64>> {
        let Some(plan) = input.binding.plan() else { return Ok(None) };
        let ending = self.after(Ending::default(), plan, &source.decoder(), chunk)?;
        if ending.is_settled && (ending.line.is_none() || chunk.is_last) {
            return Ok(ending.line);
        }
        if input.table_end.get().is_none() {
            let end = self.search(plan, source, monitor)?;
            input.table_end.get_or_init(|| end);
            source.rewind().and_then(|()| put_back(source))?;
        }
        Ok(input.table_end.get().copied().flatten())
    }

    /// Reads the whole file.
    fn search(&mut self, plan: &Plan, source: &mut Source, monitor: &Monitor) -> Result<Option<u64>> {
        let (mut ending, mut chunk) = (Ending::default(), Chunk::default());
        source.rewind()?;
        loop {
            monitor.go_on()?;
            match unless_faulty(source.next_chunk(&mut chunk))? {
                Some(true) => ending = self.after(ending, plan, &source.decoder(), &mut chunk)?,
                Some(false) => return Ok(ending.line),
                None => return Ok(None),
            }
        }
    }

    /// How the rows end, if those of `chunk` follow those that have ended as `before`.
    fn after(&mut self, before: Ending, plan: &Plan, decoder: &Decoder, chunk: &mut Chunk) -> Result<Ending> {
        let follow = |mut ending: Ending, chunk: &mut Chunk| {
            let decoded = decoder.decode(chunk, |row| {
                plan.follow_ending(row, &mut ending);
                Ok(())
            });
            unless_faulty(decoded).map(|decoded| decoded.map_or(Ending::GOES_ON, |()| ending))
        };
        decoder.copy_last_rows(chunk, LAST_ROWS, &mut self.0);
        match follow(Ending::default(), &mut self.0)? {
            Ending::GOES_ON => Ok(Ending::GOES_ON),
            _ => follow(before, chunk),
        }
    }
}

/// What cannot be read is no footer. Its fault is told when its rows are due.
fn unless_faulty<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::Data => Ok(None),
        result => result.map(Some),
    }
}
