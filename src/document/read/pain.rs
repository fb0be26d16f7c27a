//! Any tool's pain.001 or pain.008 as its header, its blocks and their payments.

use std::io::Read;
use std::path::Path;

use super::content::Content;
use super::layout::{Layout, Node, NodeId, Role};
use super::names::NameKey;
use super::values::{Locator, Origin, Part, Place, Values};
use super::walker::{SPACES, Step, Walker, is_blank};
use crate::error::{Fault, Result};
use crate::input::Stream;
use crate::payment::{Field, Flaw};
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

    pub fn encoding(&self) -> &'static str {
        self.walker.encoding()
    }

    /// The names of the cells of [`Part::row`].
    pub fn columns(&self) -> Vec<String> {
        self.layout.fields.iter().map(|field| field.name(self.layout.debit).into()).collect()
    }

    /// Reads the whole document, once.
    pub fn for_each(&mut self, mut each: impl FnMut(PainEvent) -> Result<()>) -> Result<()> {
        let Self { walker, layout, .. } = self;
        let values = Values::new(layout);
        Descent { walker, layout, values, block: 0, payment: 0, each: &mut each }.element(0)?;
        walker.step().map(drop)
    }

    /// The length of the document, once it has been read.
    pub fn bytes(&self) -> u64 {
        self.walker.bytes()
    }

    pub fn locator(&self) -> Locator<'_> {
        Locator { file: self.walker.file(), layout: &self.layout }
    }
}

/// Follows the document down the layout, which bounds the depth of the recursion.
struct Descent<'a> {
    walker: &'a mut Walker,
    layout: &'a Layout,
    values: Values,
    block: u64,
    payment: u64,
    each: &'a mut dyn FnMut(PainEvent) -> Result<()>,
}

impl Descent<'_> {
    /// Reads the element that has just been opened, to its end.
    #[inline]
    fn element(&mut self, id: NodeId) -> Result<()> {
        let node = &self.layout.nodes[id];
        if !self.walker.namespaces().is_in_root {
            self.misfit(id, "this is not in the document's namespace", "give it the prefix of the root")?;
        }
        if self.walker.has_attributes() || node.content == Content::Amount {
            self.attributes(id)?;
        }
        match (node.role, node.content) {
            (_, Content::Any) => self.walker.skip(),
            (Role::Other, Content::Sequence | Content::Choice) => {
                if let Some(slot) = node.slot.filter(|&slot| !self.values.has(slot)) {
                    self.values.set(slot, "true", self.origin(id), false);
                }
                self.children(id)
            }
            (Role::Other, _) => self.leaf(id),
            (role, _) => self.part(id, role),
        }
    }

    fn part(&mut self, id: NodeId, role: Role) -> Result<()> {
        if role == Role::Payment {
            if self.payment == 0 {
                self.tell(PainEvent::Block)?;
            }
            self.payment += 1;
            self.values.start_payment();
        } else {
            (self.block, self.payment) = (self.block + u64::from(role == Role::Block), 0);
            self.values.clear();
        }
        let place = self.place();
        let around =
            (std::mem::replace(&mut self.values.node, id), std::mem::replace(&mut self.values.place, place));
        self.children(id)?;
        match role {
            Role::Payment => {
                self.values.pad();
                self.tell(PainEvent::Payment)?;
                self.values.drop_payment();
            }
            Role::Block => {
                if self.payment == 0 {
                    self.tell(PainEvent::Block)?;
                }
                self.tell(PainEvent::BlockEnd)?;
            }
            _ => self.tell(PainEvent::Header)?,
        }
        (self.values.node, self.values.place) = around;
        Ok(())
    }

    fn children(&mut self, id: NodeId) -> Result<()> {
        let Node { children, required, content, .. } = &self.layout.nodes[id];
        let nodes = &self.layout.nodes[children.clone()];
        // The furthest child so far and how often it came, and a bit for each that came.
        let (mut furthest, mut repeats, mut seen) = (0, 0, 0u32);
        let mut is_empty = true;
        loop {
            let step = self.walker.step()?;
            if !is_blank(self.walker.text()) {
                is_empty = false;
                let flaw =
                    Flaw::new("structure", "there is text where elements belong", "see the format's schema");
                self.fault(id, "", self.walker.text().trim_matches(SPACES).to_owned(), flaw)?;
            }
            if step != Some(Step::Open) {
                break;
            }
            is_empty = false;
            let key = self.walker.name_key();
            let is_it = |node: &Node| {
                node.key == key
                    && (node.name.len() <= NameKey::EXACT_BYTES || node.name == self.walker.name())
            };
            let Some(index) = (furthest..nodes.len()).chain(0..furthest).find(|&index| is_it(&nodes[index]))
            else {
                self.unknown(id)?;
                continue;
            };
            let child = children.start + index;
            if *content == Content::Choice && seen & !(1 << index) != 0 {
                self.misfit(child, format!("this cannot stand beside {}", nodes[furthest].name), "keep one")?;
            } else if index < furthest {
                self.misfit(child, format!("this belongs before {}", nodes[furthest].name), "move it")?;
            } else {
                repeats = if index == furthest { repeats + 1 } else { 1 };
                furthest = index;
                if repeats > nodes[index].most {
                    self.misfit(
                        child,
                        format!("at most {} may stand here", nodes[index].most),
                        "take it out",
                    )?;
                }
            }
            seen |= 1 << index;
            self.element(child)?;
        }
        if required & !seen != 0 || is_empty {
            self.missing(id, required & !seen)?;
        }
        Ok(())
    }

    #[inline]
    fn leaf(&mut self, id: NodeId) -> Result<()> {
        let node = &self.layout.nodes[id];
        let origin = self.origin(id);
        let mut has_children = false;
        while self.walker.step()? == Some(Step::Open) {
            has_children = true;
            self.unknown(id)?;
        }
        let mut slot = node.slot;
        if let Some(taken) = slot.filter(|&slot| self.values.has(slot)) {
            slot = self.next_slot(id, taken)?;
        }
        let text = self.walker.text();
        let read = node.content.read(text);
        if let Some(slot) = slot {
            let value = match (node.field, *read.as_ref().unwrap_or(&text)) {
                (Some(Field::Instant), "INST") => "true",
                (Some(Field::Instant), _) => "",
                (Some(Field::Date), time) if read.is_ok() => &time[.."2031-03-10".len()],
                (_, value) => value,
            };
            self.values.set(slot, value, origin, read.is_err());
        }
        match read {
            Err(flaw) if !has_children => self.fault(id, "", text.to_owned(), flaw),
            _ => Ok(()),
        }
    }

    /// Where a value goes whose slot is taken.
    #[cold]
    fn next_slot(&mut self, id: NodeId, taken: usize) -> Result<Option<usize>> {
        let field = self.layout.nodes[id].field;
        if self.values.is_inherited(taken) {
            self.misfit(
                id,
                "the block states this too",
                "state it in the block or in the payment, not both",
            )?;
        } else if matches!(field, Some(Field::OwnLine1 | Field::OtherLine1)) && !self.values.has(taken + 1) {
            return Ok(Some(taken + 1));
        } else if field.is_some() {
            self.values.note_surplus(self.origin(id));
        }
        Ok(None)
    }

    fn attributes(&mut self, id: NodeId) -> Result<()> {
        let is_amount = self.layout.nodes[id].content == Content::Amount;
        let (slot, mut has_currency, mut unknown) = (self.layout.slot(Field::Currency), false, None);
        for (name, value) in self.walker.attributes() {
            has_currency |= name == "Ccy";
            if !is_amount || name != "Ccy" {
                unknown = Some(format!("the attribute {name:.40} has no place here"));
            } else if !self.values.has(slot) {
                self.values.set(slot, value, self.origin(id), false);
                has_currency = !is_blank(value);
            }
        }
        if is_amount && !has_currency {
            self.misfit(id, "the amount has no currency", "add Ccy=\"EUR\" or another")?;
        }
        unknown.map_or(Ok(()), |problem| self.misfit(id, problem, "take it out"))
    }

    #[cold]
    fn unknown(&mut self, parent: NodeId) -> Result<()> {
        let known = self.layout.nodes[parent].children.clone().map(|child| self.layout.nodes[child].name);
        let cure = match known.collect::<Vec<_>>().join(", ") {
            names if names.is_empty() => "only text belongs here".into(),
            names => format!("the elements here are {names}"),
        };
        let flaw = Flaw::new("structure", "this version has no such element here", cure);
        self.fault(parent, &format!("/{:.80}", self.walker.name()), String::new(), flaw)?;
        self.walker.skip()
    }

    /// `absent` has a bit for each required child that did not come; if none, the element is empty.
    #[cold]
    fn missing(&mut self, id: NodeId, absent: u32) -> Result<()> {
        let Node { children, content, .. } = &self.layout.nodes[id];
        let names = self.layout.nodes[children.clone()].iter().map(|node| node.name);
        let flaw = if *content == Content::Choice {
            Flaw::new(
                "structure",
                format!("this lacks {}", names.collect::<Vec<_>>().join(" or ")),
                "add one",
            )
        } else if absent == 0 {
            Flaw::new(
                EMPTY_ELEMENT,
                "some banks refuse an element that holds nothing",
                "fill it or leave it out",
            )
        } else {
            let absent =
                names.enumerate().filter(|(index, _)| absent >> index & 1 != 0).map(|(_, name)| name);
            Flaw::new("structure", format!("this lacks {}", absent.collect::<Vec<_>>().join(", ")), "add it")
        };
        self.fault(id, "", String::new(), flaw)
    }

    #[cold]
    fn misfit(&mut self, id: NodeId, problem: impl Into<String>, cure: &'static str) -> Result<()> {
        self.fault(id, "", String::new(), Flaw::new("structure", problem.into(), cure))
    }

    #[cold]
    fn fault(&mut self, id: NodeId, below: &str, value: String, flaw: Flaw) -> Result<()> {
        let place = self.place();
        let path = self.layout.path(id, place.block, place.payment) + below;
        (self.each)(PainEvent::Fault(place, flaw.at(self.walker.file(), place.line, &path, &value)))
    }

    #[inline]
    fn origin(&self, node: NodeId) -> Origin {
        Origin { node, line: self.walker.line() }
    }

    fn place(&self) -> Place {
        Place { block: self.block, payment: self.payment, line: self.walker.line() }
    }

    #[inline]
    fn tell<'s>(&'s mut self, event: fn(Part<'s>) -> PainEvent<'s>) -> Result<()> {
        (self.each)(event(Part { file: self.walker.file(), layout: self.layout, values: &self.values }))
    }
}
