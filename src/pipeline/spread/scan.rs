//! Cuts the inputs into shares of whole rows, and finds the line at which each begins.
//!
//! The cuts are guesses. A stretch that starts with a row and is read to its end with no quote open proves
//! the cut after it, so if every task gets through, all cuts are right.

use super::order::{Setback, Setup, Work};
use crate::error::Result;
use crate::input::{Chunk, Span};
use crate::pipeline::fill::share_of;
use crate::pipeline::inputs::{Listed, Share, Stretch};
use crate::pipeline::{Opener, Pipeline};

/// How often the cuts that have failed are dropped before the input is taken to be at fault.
const ROUNDS: usize = 3;
/// The rows that must be good after a cut.
const GUESS_BYTES: usize = 1024;

/// A stretch and the task that gets it.
type Dealt = (usize, Stretch);

fn shares(dealt: &[Dealt]) -> Vec<Share> {
    let shares = dealt.chunk_by(|a, b| a.0 == b.0);
    shares.map(|share| share.iter().map(|&(_, stretch)| stretch).collect()).collect()
}

/// Gives each stretch the line after its end, counted from its `line`; `None` if it cannot be cut into rows.
pub(super) fn scan(setup: &Setup, share: &[Stretch], opener: &Opener) -> Result<Vec<Option<u64>>> {
    let mut chunk = Chunk::default();
    let mut lines = |stretch: &Stretch| {
        let Listed { file, columns, .. } = &setup.inputs[stretch.input];
        let mut source = opener.open_with_keys(&file.path, &file.name, Some(columns))?;
        source.narrow(stretch.span)?;
        while source.next_chunk(&mut chunk)? {}
        Ok(Some(source.next_line()))
    };
    share.iter().map(|stretch| lines(stretch).or_else(|error| Setback::of(error).map(|_| None))).collect()
}

impl Pipeline<'_> {
    /// `None` if the inputs have a fault.
    pub(super) fn find_shares(&self, setup: &Setup) -> Result<Option<Vec<Share>>> {
        let mut dealt =
            self.tools.pool.install(|| self.inputs().and_then(|inputs| deal(setup, inputs.opener())))?;
        for _ in 0..ROUNDS {
            // Nothing depends on where the last stretch ends.
            let work = Work::Scan(shares(&dealt[..dealt.len() - 1]));
            let lines = self.step::<Vec<Option<u64>>>(setup, work)?.all()?.concat();
            if let Some(lines) = lines.iter().copied().collect::<Option<Vec<_>>>() {
                return Ok(number(&mut dealt, &lines).map(|()| shares(&dealt)));
            }
            let before = dealt.len();
            // A stretch after a wrong cut proves nothing, so it is joined whatever became of it.
            let (mut lines, mut index) = (lines.iter(), 0);
            while let Some(outcome) = lines.next() {
                if outcome.is_none() && dealt[index].1.span.end != u64::MAX {
                    dealt[index].1.span.end = dealt.remove(index + 1).1.span.end;
                    lines.next();
                }
                index += 1;
            }
            if dealt.len() == before {
                break;
            }
        }
        Ok(None)
    }
}

/// Gives each task about as many bytes. An input that cannot be cut goes to the task in which it starts.
fn deal(setup: &Setup, opener: &Opener) -> Result<Vec<Dealt>> {
    let mut opener = opener.clone();
    opener.budget.chunk_bytes = GUESS_BYTES;
    let total = setup.inputs.iter().map(|input| input.bytes).sum();
    let starts =
        Vec::from_iter((0..setup.tasks).map(|task| share_of(total, task as u64, setup.tasks as u64)));
    let (mut dealt, mut before) = (Vec::new(), 0);
    for (input, Listed { file, columns, bytes, is_plain, .. }) in setup.inputs.iter().enumerate() {
        let first = starts.partition_point(|&start| start <= before) - 1;
        let (mut open, mut source) = ((first, Stretch { input, span: Span::WHOLE, line_base: 0 }), None);
        for (task, start) in starts.iter().enumerate().skip(first + 1) {
            let offset = start - before;
            if offset >= *bytes || !is_plain {
                break;
            }
            let source = match &mut source {
                Some(source) => source,
                None => source.insert(opener.open_with_keys(&file.path, &file.name, Some(columns))?),
            };
            if let Some(cut) = source.guess_row_after(offset)?.filter(|&cut| cut > open.1.span.start) {
                dealt.push((open.0, Stretch { span: Span { end: cut, ..open.1.span }, ..open.1 }));
                (open.0, open.1.span.start) = (task, cut);
            }
        }
        dealt.push(open);
        before += bytes;
    }
    Ok(dealt)
}

/// `None` if there are more lines than a job takes.
fn number(dealt: &mut [Dealt], lines: &[u64]) -> Option<()> {
    for (index, lines) in lines.iter().enumerate() {
        let (Stretch { input, span, line_base }, next) = (dealt[index].1, &mut dealt[index + 1].1);
        let end = span.line + lines;
        if next.input == input {
            (next.line_base, next.span.line) = (line_base, end);
        } else {
            next.line_base = u32::try_from(u64::from(line_base) + end).ok()?;
        }
    }
    Some(())
}
