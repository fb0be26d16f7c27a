//! Finds a position in a run by bisection: first among its files, then among the frames of one.

use super::{COMPRESSED, Cursor, HEADER, Run, Unpacker};
use crate::error::Result;
use crate::sort::{Position, Spill};

/// Where a frame starts.
#[derive(Clone, Copy, Default)]
struct Frame {
    segment: usize,
    offset: u64,
    /// Not needed for the first frame of a file.
    header: [u8; HEADER],
}

impl Cursor {
    /// Like [`Cursor::new`], but leaves out the frames that lie wholly before `from`.
    pub fn near(run: Run, from: &Position, spill: &Spill, unpacker: &mut Unpacker) -> Result<Self> {
        let mut cursor = Self::new(run);
        if *from != Position::default() && !cursor.run.is_in_memory() {
            let files = (0..cursor.run.segments.len()).map(|segment| Frame { segment, ..Frame::default() });
            let file = cursor.last_before(from, &files.collect::<Vec<_>>(), spill, unpacker)?;
            let frames = cursor.frames_of(file.segment, spill)?;
            let frame = cursor.last_before(from, &frames, spill, unpacker)?;
            cursor.stand_before(frame);
        }
        Ok(cursor)
    }

    /// The last of `frames` that starts before `from`, or else the first.
    fn last_before(
        &mut self,
        from: &Position,
        mut frames: &[Frame],
        spill: &Spill,
        unpacker: &mut Unpacker,
    ) -> Result<Frame> {
        while frames.len() > 1 {
            let (earlier, later) = frames.split_at(frames.len() / 2);
            self.stand_before(later[0]);
            self.advance(0, spill, unpacker)?;
            frames = if from.is_after(self.head(), self.line()) { later } else { earlier };
        }
        Ok(frames[0])
    }

    /// Goes from header to header. A damaged one leads to a place where no checksum holds.
    fn frames_of(&self, segment: usize, spill: &Spill) -> Result<Vec<Frame>> {
        let (file, mut frames, mut offset) = (spill.open(&self.run.name(segment))?, Vec::new(), 0);
        loop {
            let mut header = [0; HEADER];
            file.read_at(&mut header, offset)?;
            frames.push(Frame { segment, offset, header });
            let len = u64::from_le_bytes(header) as u32 & !COMPRESSED;
            offset += HEADER as u64 + u64::from(len);
            if len == 0 || offset >= self.run.segments[segment] {
                return Ok(frames);
            }
        }
    }

    fn stand_before(&mut self, frame: Frame) {
        (self.segment, self.offset, self.header) = (frame.segment, frame.offset, frame.header);
        (self.frame_len, self.at) = Default::default();
    }
}
