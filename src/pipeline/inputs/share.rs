//! What one task of a cluster reads of the inputs.

use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;

use rayon::ThreadPool;
use serde::{Deserialize, Serialize};

use super::{Batch, Input, Inputs, Mark, Named, Opener, Pass};
use crate::error::{Error, ErrorKind, Result};
use crate::input::Span;
use crate::input::Stamp;
use crate::monitor::Monitor;

/// An input with its columns, so that no task must read a whole file of JSON Lines for its keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Listed {
    pub file: Named,
    pub columns: Vec<String>,
    pub bytes: u64,
    /// Whether it is uncompressed text.
    pub is_plain: bool,
    /// When its inode last changed. Unlike the time of modification, no program can set that back.
    changed: (i64, i64),
}

/// Consecutive rows of one input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stretch {
    pub input: usize,
    pub span: Span,
    /// The job's lines before that input.
    pub line_base: u32,
}

/// Consecutive stretches, each of another input.
pub(crate) type Share = Vec<Stretch>;

impl<'a> Inputs<'a> {
    /// Inputs whose passes read the share alone, and give each row its line in the whole job.
    pub fn of_share(listed: &[Listed], share: &[Stretch], opener: Opener<'a>) -> Result<Self> {
        let (mut list, mut spare) = (Vec::new(), None);
        for stretch in share {
            let Listed { file: file @ Named { name, path }, columns, .. } = &listed[stretch.input];
            let (stamp, source) = (Stamp::of(path), opener.open_with_keys(path, name, Some(columns))?);
            let binding = opener.form.bind_like(&listed[0].columns, name, columns, source.sample())?;
            let input = Input::new(file, stamp, &source, binding);
            list.push(Input { columns: columns.clone(), stretch: Some(*stretch), ..input });
            spare = (share.len() == 1).then_some(source);
        }
        Ok(Self { list, opener, spare: Mutex::new(spare) })
    }

    /// The files as they are now.
    pub fn listed(&self) -> Result<Vec<Listed>> {
        let list = |input @ Input { name, path, columns, .. }: &Input| {
            let metadata = path.metadata().map_err(|error| Error::io("look at", path, &error))?;
            Ok(Listed {
                file: Named { name: name.clone(), path: path.clone() },
                columns: columns.clone(),
                bytes: metadata.len(),
                is_plain: input.is_plain(),
                changed: (metadata.ctime(), metadata.ctime_nsec()),
            })
        };
        self.list.iter().map(list).collect()
    }

    pub fn opener(&self) -> &Opener<'a> {
        &self.opener
    }

    /// Where chunks end depends on where reading began, so the shares are read as their tasks read them.
    pub(super) fn still_have_shares(
        &self,
        mark: &Mark,
        pool: &ThreadPool,
        monitor: &Monitor,
    ) -> Result<bool> {
        let (listed, mut digest) = (self.listed()?, 0u128);
        let mut batches: Vec<_> = (0..pool.current_num_threads()).map(|_| Batch::default()).collect();
        // A workbook that is still open would take its memory twice.
        self.spare.lock().expect("no holder panics").take();
        for share in &mark.shares {
            let inputs = Inputs::of_share(&listed, share, self.opener.clone())?;
            let mut pass = Pass::new(&inputs, Mark::default(), None, monitor);
            match pass.read(pool, &mut batches, |_, _| monitor.must_stop(), |_| Ok(()), None) {
                Err(error) if error.kind() == ErrorKind::Data => return Ok(false),
                result => result.and(monitor.go_on())?,
            }
            digest = digest.wrapping_add(pass.mark.digest);
        }
        Ok(digest == mark.digest)
    }
}

impl Mark {
    /// The mark of all inputs, from that of each share. `None` unless each ends where the next begins.
    pub fn join<'m>(shares: Vec<Share>, marks: impl Iterator<Item = &'m Self>) -> Option<Self> {
        let mut whole = Self { is_complete: true, ..Self::default() };
        for (share, mark) in shares.iter().zip(marks) {
            if u64::from(share[0].line_base) + share[0].span.line != u64::from(whole.next_line) {
                return None;
            }
            let begun = share.iter().zip(&mark.line_bases).filter(|(stretch, _)| stretch.span.start == 0);
            whole.line_bases.extend(begun.map(|(_, base)| base));
            (whole.digest, whole.next_line) = (whole.digest.wrapping_add(mark.digest), mark.next_line);
        }
        Some(Self { input: whole.line_bases.len(), shares, ..whole })
    }

    /// Whether its digest is that of shares, which one pass over all inputs does not arrive at.
    pub fn is_joined(&self) -> bool {
        !self.shares.is_empty()
    }
}
