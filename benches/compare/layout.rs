//! The markup that the peers write, from `layouts.toml`.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::Result;

/// The endings of the columns that hold free text. Peers escape these and trust the rest.
pub const TEXT_COLUMNS: &[&str] = &["_name", "_id", "remittance", "_street", "_town", "_line"];

#[derive(Deserialize, Serialize)]
pub struct Layout {
    pub key: Vec<String>,
    pub head: String,
    pub block: String,
    pub payment: String,
    pub block_end: String,
    pub tail: String,
}

impl Layout {
    pub fn named(name: &str) -> Result<Self> {
        let mut layouts: HashMap<String, Self> = toml::from_str(include_str!("layouts.toml"))?;
        layouts.remove(name).ok_or_else(|| format!("no layout {name}").into())
    }
}

#[derive(Clone, Copy)]
pub enum Piece<'a> {
    Markup(&'a str),
    Value(&'a str),
    /// A value to escape.
    Text(&'a str),
}

/// Cuts a template at its `{names}`.
pub fn pieces(template: &str) -> impl Iterator<Item = Piece<'_>> {
    template.split(['{', '}']).enumerate().map(|(index, piece)| match index % 2 {
        0 => Piece::Markup(piece),
        _ if TEXT_COLUMNS.iter().any(|ending| piece.ends_with(ending)) => Piece::Text(piece),
        _ => Piece::Value(piece),
    })
}
