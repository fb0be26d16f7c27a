//! Holds a document's elements to the layout of its version, and gathers their values.

use super::content::Content;
use super::layout::{Layout, Node, NodeId, Role};
use super::names::NameKey;
use super::pain::{EMPTY_ELEMENT, PainEvent};
use super::shapes::{Shapes, Trace};
use super::values::{Origin, Part, Place, Values};
use super::walker::{SPACES, Spot, Step, Walker, is_blank};
use crate::error::{Flaw, Result};
use crate::payment::Field;

/// Reads the root element, which has just been opened. Without `shapes`, all is read the plain way.
pub(super) fn descend(
    walker: &mut Walker,
    layout: &Layout,
    shapes: Option<Shapes>,
    each: &mut dyn FnMut(PainEvent) -> Result<()>,
) -> Result<()> {
    let values = Values::new(layout);
    Descent { walker, layout, values, block: 0, payment: 0, shapes, trace: None, each }.element(0)
}

/// The children of an element so far.
#[derive(Clone, Copy, Default)]
pub(super) struct Order {
    /// The furthest child, and how often it came.
    furthest: usize,
    repeats: u64,
    /// A bit for each that came.
    seen: u32,
}

/// Follows the document down the layout, which bounds the depth of the recursion.
struct Descent<'a> {
    walker: &'a mut Walker,
    layout: &'a Layout,
    values: Values,
    block: u64,
    payment: u64,
    shapes: Option<Shapes>,
    /// Of the part that is being read, as long as it may become a shape.
    trace: Option<Trace>,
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
                self.children(id, Order::default())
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
        let order = self.follow_shape();
        self.children(id, order)?;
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

    /// Reads the start of a part by its shape, or else gets ready to learn that.
    #[inline]
    fn follow_shape(&mut self) -> Order {
        let Self { walker, layout, values, shapes: Some(shapes), .. } = self else { return Order::default() };
        shapes.follow(walker, layout, values).unwrap_or_else(|| {
            values.restart_part();
            self.trace = shapes.trace(walker, values);
            Order::default()
        })
    }

    #[inline]
    fn learn_shape(&mut self, end: Spot, order: Order) {
        if let (Some(trace), Some(shapes)) = (self.trace.take(), &mut self.shapes) {
            shapes.learn(trace, self.walker, &self.values, end, order);
        }
    }

    /// Reads the children that come after those of `order`, and the end tag.
    fn children(&mut self, id: NodeId, order: Order) -> Result<()> {
        let Node { children, required, content, role, .. } = &self.layout.nodes[id];
        let nodes = &self.layout.nodes[children.clone()];
        let Order { mut furthest, mut repeats, mut seen } = order;
        let mut is_empty = seen == 0;
        loop {
            let before = self.walker.spot();
            let step = self.walker.step()?;
            if !is_blank(self.walker.text()) {
                is_empty = false;
                let flaw =
                    Flaw::new("structure", "there is text where elements belong", "see the format's schema");
                self.fault(id, "", self.walker.text().trim_matches(SPACES).to_owned(), flaw)?;
            }
            if step != Some(Step::Open) {
                if *role != Role::Other {
                    self.learn_shape(before, Order { furthest, repeats, seen });
                }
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
            if nodes[index].role == Role::Payment {
                self.learn_shape(before, Order { furthest, repeats, seen });
            }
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
        let (origin, start) = (self.origin(id), self.walker.spot());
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
        let read = node.read(text);
        if let Some(slot) = slot {
            let flawed = if node.field == Some(Field::Instant) { "" } else { text };
            self.values.set(slot, read.as_ref().unwrap_or(&flawed), origin, read.is_err());
        }
        if self.trace.as_mut().is_some_and(|trace| !trace.note(self.walker, start, slot, origin)) {
            self.trace = None;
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
        self.trace = None;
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
