//! The elements of one version as a tree, made from `layout.txt`, with the values' paths marked on it.

use std::collections::HashMap;
use std::ops::Range;

use super::content::Content;
use super::names::NameKey;
use super::paths::{self, Note};
use crate::error::Flaw;
use crate::payment::Field;
use crate::settings::Format;

const TABLE: &str = include_str!("layout.txt");

/// A place in [`Layout::nodes`].
pub(super) type NodeId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Other,
    Header,
    Block,
    Payment,
}

/// An element at one path.
pub(super) struct Node {
    pub name: &'static str,
    pub key: NameKey,
    pub parent: NodeId,
    pub children: Range<NodeId>,
    /// A bit for each child that must be there.
    pub required: u32,
    pub most: u64,
    pub content: Content,
    pub role: Role,
    /// Where its value is kept: the notes come first, then the columns.
    pub slot: Option<usize>,
    pub field: Option<Field>,
}

impl Node {
    /// The value of an element that holds `text`, as a row would state it.
    #[inline]
    pub fn read<'a>(&self, text: &'a str) -> Result<&'a str, Flaw> {
        self.content.read(text).map(|value| match self.field {
            Some(Field::Instant) if value == "INST" => "true",
            Some(Field::Instant) => "",
            Some(Field::Date) => &value[.."2031-03-10".len()],
            _ => value,
        })
    }
}

pub(super) struct Layout {
    /// The first is `Document`.
    pub nodes: Vec<Node>,
    pub debit: bool,
    /// The columns of a row.
    pub fields: Vec<Field>,
    /// For each [`Field`]; one that this version lacks has a slot that stays empty.
    slots: Vec<usize>,
}

impl Layout {
    pub fn new(format: Format) -> Self {
        let (debit, old) = (format.is_debit(), format.is_of_2009());
        let mut fields: Vec<_> = paths::fields(debit).map(|(_, field)| field).chain(paths::IMPLIED).collect();
        fields.sort();
        fields.dedup();
        let mut slots = vec![Note::COUNT + fields.len(); Field::Type as usize + 1];
        fields.iter().zip(Note::COUNT..).for_each(|(&field, slot)| slots[field as usize] = slot);
        let nodes = grow([if debit { "debit" } else { "transfer" }, if old { "old" } else { "new" }]);
        let mut layout = Self { nodes, debit, fields, slots };

        let notes =
            |table: &'static [(&str, Note)]| table.iter().map(|&(path, note)| (path, note as usize, None));
        for (path, slot, field) in notes(paths::HEADER_NOTES) {
            layout.mark(Role::Header, path, slot, field);
        }
        for role in [Role::Block, Role::Payment] {
            notes(paths::NOTES).for_each(|(path, slot, field)| layout.mark(role, path, slot, field));
            paths::fields(debit)
                .for_each(|(path, field)| layout.mark(role, &path, layout.slot(field), Some(field)));
        }
        layout
    }

    #[inline]
    pub fn slot(&self, field: Field) -> usize {
        self.slots[field as usize]
    }

    pub fn slot_count(&self) -> usize {
        Note::COUNT + self.fields.len() + 1
    }

    pub fn with_role(&self, role: Role) -> NodeId {
        self.nodes.iter().position(|node| node.role == role).expect("each version has every role")
    }

    pub fn child(&self, parent: NodeId, name: &str) -> Option<NodeId> {
        self.nodes[parent].children.clone().find(|&child| self.nodes[child].name == name)
    }

    /// The first node that fills a slot, in the part around this one or else in this one.
    pub fn holder(&self, slot: usize, part: NodeId) -> Option<NodeId> {
        let around = self.nodes[part].parent;
        self.holder_below(slot, around).or_else(|| self.holder_below(slot, part))
    }

    fn holder_below(&self, slot: usize, id: NodeId) -> Option<NodeId> {
        let node = &self.nodes[id];
        let mut children = node.children.clone().filter(|&child| self.nodes[child].role == Role::Other);
        if node.slot == Some(slot) {
            Some(id)
        } else {
            children.find_map(|child| self.holder_below(slot, child))
        }
    }

    /// An XPath to a node in a given block and payment, which count from 1.
    pub fn path(&self, id: NodeId, block: u64, payment: u64) -> String {
        let Node { name, parent, role, .. } = self.nodes[id];
        match role {
            Role::Header => format!("//{name}"),
            Role::Block => format!("//{name}[{block}]"),
            Role::Payment => format!("{}/{name}[{payment}]", self.path(parent, block, payment)),
            Role::Other if id == 0 => format!("//{name}"),
            Role::Other => format!("{}/{name}", self.path(parent, block, payment)),
        }
    }

    fn mark(&mut self, below: Role, path: &str, slot: usize, field: Option<Field>) {
        let found = path.split('/').try_fold(self.with_role(below), |parent, name| self.child(parent, name));
        // A field's path may hold text in one version and elements in another.
        let fits = |node: &&mut Node| field.is_none() || !node.content.has_children();
        if let Some(node) = found.map(|id| &mut self.nodes[id]).filter(fits) {
            (node.slot, node.field) = (Some(slot), field);
        }
    }
}

/// Unfolds the table's types, level by level, keeping the elements whose conditions are all in `version`.
fn grow(version: [&str; 2]) -> Vec<Node> {
    let mut types = HashMap::<&str, (Content, Vec<&str>)>::new();
    let mut current = "";
    for line in TABLE.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let mut words = line.split_whitespace();
        if !line.starts_with(' ') {
            current = words.next().unwrap_or_default();
            let content = if words.next() == Some("|") { Content::Choice } else { Content::Sequence };
            types.insert(current, (content, Vec::new()));
        }
        types.entry(current).and_modify(|(_, elements)| elements.extend(words));
    }

    let node = |name, parent, most, kind: &'static str| {
        let content = match kind {
            "any" => Content::Any,
            "amount" => Content::Amount,
            "decimal" => Content::Decimal,
            "count" => Content::Count,
            "date" => Content::Date,
            "time" => Content::Time,
            "flag" => Content::Flag,
            _ if kind.contains(',') => Content::Word(kind),
            _ => kind.parse().map_or_else(|_| types[kind].0, Content::Text),
        };
        let role = match kind {
            "Header" => Role::Header,
            "TransferBlock" | "DebitBlock" => Role::Block,
            "Transfer" | "Debit" => Role::Payment,
            _ => Role::Other,
        };
        Node {
            name,
            key: NameKey::of(name),
            parent,
            children: 0..0,
            required: 0,
            most,
            content,
            role,
            slot: None,
            field: None,
        }
    };
    let (mut nodes, mut kinds) = (vec![node("Document", 0, 1, "Document")], vec!["Document"]);
    let mut parent = 0;
    while parent < nodes.len() {
        let first = nodes.len();
        for element in types.get(kinds[parent]).into_iter().flat_map(|(_, elements)| elements) {
            let (element, kind) = element.split_once(':').expect("an element has a content");
            let (conditions, element) = element.rsplit_once('/').unwrap_or(("", element));
            if conditions.split_terminator('/').all(|condition| version.contains(&condition)) {
                let (name, count) =
                    element.split_at(element.find(['?', '*', '+', '{']).unwrap_or(element.len()));
                let most = match count {
                    "" | "?" => 1,
                    "*" | "+" => u64::MAX,
                    _ => count.trim_matches(['{', '}']).parse().expect("a count is a number"),
                };
                let is_required = matches!(count, "" | "+") && nodes[parent].content == Content::Sequence;
                nodes[parent].required |= u32::from(is_required) << (nodes.len() - first);
                nodes.push(node(name, parent, most, kind));
                kinds.push(kind);
            }
        }
        nodes[parent].children = first..nodes.len();
        parent += 1;
    }
    nodes
}
