//! Any tool's pain.001 or pain.008 as its header, its blocks and their payments.

use std::io::Read;
use std::path::Path;

use super::descent::descend;
use super::layout::Layout;
use super::shapes::Shapes;
use super::values::{Locator, Part, Place};
use super::walker::Walker;
use super::window::Packing;
use crate::error::{Fault, Flaw, Result};
use crate::input::Stream;
use crate::settings::Format;

/// The kind of the one fault that the schemas allow, though not every bank does.
pub(crate) const EMPTY_ELEMENT: &str = "empty_element";

/// In the order of the file. Until the end is reached, the file may still turn out to be cut short.
pub(crate) enum PainEvent<'a> {
    Header(Part<'a>),
    /// Before its first payment.
    Block(Part<'a>),
    Payment(Part<'a>),
    /// After its last payment.
    BlockEnd(Part<'a>),
    /// An element that is unknown, misplaced, missing or misspelled. Reading goes on.
    Fault(Place, Fault),
}

pub(crate) struct PainReader {
    format: Format,
    walker: Walker,
    layout: Layout,
}

impl PainReader {
    pub fn open(path: &Path) -> Result<Self> {
        Self::start(Walker::open(path)?)
    }

    /// For bytes that can be read only once. Messages call them `name`.
    pub fn new(name: &str, reader: impl Read + Send + 'static) -> Result<Self> {
        Self::start(Walker::new(name, Stream::new(reader))?)
    }

    /// Reads as far as the root element, whose namespace tells the version.
    fn start(mut walker: Walker) -> Result<Self> {
        walker.step()?;
        // A country's own namespace, such as the Swiss one, holds the name of the version that it narrows.
        let namespace = &walker.namespaces().root;
        let format = Format::PAYMENTS.into_iter().find(|format| namespace.contains(format.name()));
        let Some(format) = format.filter(|_| walker.name() == "Document") else {
            let problem =
                format!("the root is <{:.40}> in the namespace \"{namespace:.120}\"", walker.name());
            let cure = match namespace.contains("pain.002") {
                true => "that is a status report, which `paysort confirm` reads".into(),
                false => format!("name a Document of {}", Format::PAYMENTS.map(Format::name).join(", ")),
            };
            return Err(walker.error(Flaw::new("format", problem, cure)));
        };
        Ok(Self { format, walker, layout: Layout::new(format) })
    }

    pub fn format(&self) -> Format {
        self.format
    }

    pub fn packing(&self) -> Packing {
        self.walker.packing
    }

    /// The names of the cells of [`Part::row`].
    pub fn columns(&self) -> Vec<String> {
        self.layout.fields.iter().map(|field| field.name(self.layout.debit).into()).collect()
    }

    /// Reads the whole document, once.
    pub fn for_each(&mut self, mut each: impl FnMut(PainEvent) -> Result<()>) -> Result<()> {
        self.read(Some(Shapes::default()), &mut each)
    }

    pub(super) fn read(
        &mut self,
        shapes: Option<Shapes>,
        each: &mut dyn FnMut(PainEvent) -> Result<()>,
    ) -> Result<()> {
        descend(&mut self.walker, &self.layout, shapes, each)?;
        self.walker.step().map(drop)
    }

    /// Lets a thread of its own read and decode the file, which must never keep it waiting as a pipe can.
    pub fn read_ahead(&mut self) {
        self.walker.read_ahead();
    }

    /// The length of the document, once it has been read.
    pub fn bytes(&self) -> u64 {
        self.walker.bytes()
    }

    pub fn locator(&self) -> Locator<'_> {
        Locator { file: self.walker.file(), layout: &self.layout }
    }
}
