//! Finds the header among the first rows of a table, below any title.

/// The header is among this many rows that are not empty.
pub(super) const SEARCHED_ROWS: usize = 50;

/// How much a row looks like the header.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Likeness {
    /// Cells that name something that the job looks for.
    pub known: usize,
    /// Cells that are not empty.
    pub filled: usize,
}

impl Likeness {
    pub fn of<'c>(cells: impl Iterator<Item = &'c str>, is_known: &dyn Fn(&str) -> bool) -> Self {
        cells.map(str::trim).filter(|cell| !cell.is_empty()).fold(Self::default(), |sum, cell| Self {
            known: sum.known + usize::from(is_known(cell)),
            filled: sum.filled + 1,
        })
    }

    /// Nothing below such a row can be the header: the rows between might be payments.
    pub fn is_certain(self) -> bool {
        self.known >= 3
    }

    /// Whether this row is the header, and `above` a part of the title.
    pub fn displaces(self, above: Self) -> bool {
        if above.is_certain() {
            false
        } else if self.known > above.known {
            // One known word in a row no wider than the header is just a value.
            self.filled > above.filled || (self.known >= 2 && above.known < 2)
        } else {
            self.known == above.known && self.filled >= 2 * above.filled.max(1)
        }
    }
}

/// The names of the first `count` columns. One that has none is called by its position.
pub(super) fn column_names<'c>(cells: impl Iterator<Item = &'c str>, count: usize) -> Vec<String> {
    let name = |(index, cell): (usize, &str)| match cell.trim() {
        "" => format!("column {}", index + 1),
        name => name.to_owned(),
    };
    cells.chain(std::iter::repeat("")).take(count).enumerate().map(name).collect()
}

/// The number of cells up to the last that is not empty.
pub(super) fn used_width<'c>(cells: impl Iterator<Item = &'c str>) -> usize {
    cells.enumerate().filter(|(_, cell)| !cell.trim().is_empty()).last().map_or(0, |(index, _)| index + 1)
}
