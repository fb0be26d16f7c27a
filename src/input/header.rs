//! Finds the header among the first rows of a table, below any title.

/// The header is among this many rows that are not empty.
const SEARCHED_ROWS: usize = 50;
pub(crate) const SHORTEST_IBAN: usize = 15;

/// How much a row looks like the header.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Likeness {
    /// Cells that name something that the job looks for.
    pub known: usize,
    /// Cells that are not empty.
    pub filled: usize,
}

impl Likeness {
    /// Nothing below a row with so many known cells can be the header: the rows between might be payments.
    pub const CERTAIN: usize = 3;

    fn of<'c>(cells: impl Iterator<Item = &'c str>, is_known: &dyn Fn(&str) -> bool) -> Self {
        let cells = cells.map(str::trim).filter(|cell| !cell.is_empty());
        let (mut likeness, mut after_known) = (Self::default(), false);
        let (mut has_iban, mut has_labelled_number, mut has_names_in_a_row) = (false, false, false);
        for cell in cells {
            let known = is_known(cell);
            has_iban |= looks_like_iban(cell);
            has_labelled_number |= after_known && cell.bytes().all(|byte| b"0123456789.,-/ ".contains(&byte));
            has_names_in_a_row |= after_known && known;
            likeness = Self { known: likeness.known + usize::from(known), filled: likeness.filled + 1 };
            after_known = known;
        }
        // A title of labels and values, such as "Payer | Example Works | IBAN | DE40...", must give way.
        if has_iban || (has_labelled_number && !has_names_in_a_row) {
            likeness.known = likeness.known.min(1);
        }
        likeness
    }

    /// Whether this row is the header, and `above` a part of the title.
    fn displaces(self, above: Self) -> bool {
        if self.known > above.known {
            // One known word in a row no wider than the header is just a value.
            self.filled > above.filled || (self.known >= 2 && above.known < 2)
        } else {
            self.known == above.known && self.filled >= 2 * above.filled.max(1)
        }
    }
}

fn looks_like_iban(cell: &str) -> bool {
    let compact: Vec<_> = cell.bytes().filter(|&byte| byte != b' ').take(35).collect();
    has_shape_of_iban(&compact, 8)
}

/// Whether a text with no spaces may be an IBAN or its start, however mistyped.
pub(crate) fn has_shape_of_iban(text: &[u8], least_digits: usize) -> bool {
    (SHORTEST_IBAN..=34).contains(&text.len())
        && text[..2].iter().all(u8::is_ascii_alphabetic)
        && text[2..4].iter().all(u8::is_ascii_digit)
        && text.iter().all(u8::is_ascii_alphanumeric)
        && text.iter().filter(|byte| byte.is_ascii_digit()).count() >= least_digits
}

/// Is shown the rows that are not empty, from the top.
pub(super) struct Search<'a> {
    is_known: &'a dyn Fn(&str) -> bool,
    offered: usize,
    /// The best so far, counted among the rows offered.
    pub header: usize,
    pub likeness: Likeness,
}

impl<'a> Search<'a> {
    pub fn new(is_known: &'a dyn Fn(&str) -> bool) -> Self {
        Self { is_known, offered: 0, header: 0, likeness: Likeness::default() }
    }

    /// Goes on below the header, so that callers also see the shape of the first rows.
    pub fn wants_more(&self) -> bool {
        self.offered < self.header + SEARCHED_ROWS
    }

    /// Tells whether this row is the best so far.
    pub fn offer<'c>(&mut self, cells: impl Iterator<Item = &'c str>) -> bool {
        let index = self.offered;
        self.offered += 1;
        if index >= SEARCHED_ROWS || self.likeness.known >= Likeness::CERTAIN {
            return false;
        }
        let likeness = Likeness::of(cells, self.is_known);
        let is_best = index == 0 || likeness.displaces(self.likeness);
        if is_best {
            (self.header, self.likeness) = (index, likeness);
        }
        is_best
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
