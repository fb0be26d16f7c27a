//! What a workbook says about all of its sheets.

use std::io;

use xxhash_rust::xxh3::Xxh3Default;

use super::package::Package;
use super::styles::{self, Style};
use super::texts::Texts;
use super::xml;
use crate::input::Defect;
use crate::input::{Opening, foreign};
use crate::settings::Format;

const MAX_SHEETS: usize = 1000;
/// Of a sheet's name, a part's name or an id. Excel allows a sheet 31 characters.
const MAX_NAME_BYTES: usize = 255;

/// What gives the cells of any sheet their meaning.
pub(super) struct Workbook {
    pub counts_from_1904: bool,
    pub styles: Vec<Style>,
    pub texts: Texts,
    /// A hash of the above.
    pub fingerprint: u128,
}

/// A sheet with cells, as opposed to a chart.
pub(super) struct SheetEntry {
    pub name: String,
    pub is_hidden: bool,
    pub part: String,
}

/// A link from one part to another.
struct Relation {
    id: String,
    kind: &'static str,
    part: String,
}

impl Workbook {
    pub fn read(package: &Package, opening: &Opening<'_>) -> io::Result<(Self, Vec<SheetEntry>)> {
        let main = main_part(package)?;
        let relations = relations(package, &main)?;
        let (mut counts_from_1904, mut sheets) = (false, Vec::new());
        xml::walk(&mut package.part(&main)?.open(), |tag, _| {
            match tag.local_name().as_ref() {
                "workbookPr" => counts_from_1904 |= xml::flag(tag, "date1904")?,
                "sheet" => {
                    let id = xml::attribute(tag, "id")?.unwrap_or_default();
                    if let Some(relation) = relations.iter().find(|to| to.id == id && to.kind == "worksheet")
                    {
                        let name = xml::attribute(tag, "name")?.unwrap_or_default().into_owned();
                        let is_hidden = xml::attribute(tag, "state")?.is_some_and(|state| state != "visible");
                        check_limits(sheets.len(), &name)?;
                        sheets.push(SheetEntry { name, is_hidden, part: relation.part.clone() });
                    }
                }
                _ => {}
            }
            Ok(true)
        })?;
        let linked =
            |kind: &str| relations.iter().find(|relation| relation.kind == kind).map(|to| to.part.as_str());
        let styles = linked("styles").map_or(Ok(Vec::new()), |name| {
            styles::read(package.part(name)?.open(), opening.settings.format != Format::Xml)
        })?;
        let mut hasher = Xxh3Default::new();
        std::hash::Hash::hash(&(counts_from_1904, &styles), &mut hasher);
        // Some writers link to texts and leave them out. A cell that needs one is then an error.
        let texts = linked("sharedStrings").map_or(Ok(None), |name| package.find(name))?;
        let texts = texts.map(|part| Texts::read(part.open(), opening, &mut hasher)).transpose()?;
        let fingerprint = hasher.digest128();
        Ok((Self { counts_from_1904, styles, texts: texts.unwrap_or_default(), fingerprint }, sheets))
    }
}

/// The name of the workbook's main part, or else what kind of archive this is.
fn main_part(package: &Package) -> io::Result<String> {
    let main = relations(package, "")?.into_iter().find(|relation| relation.kind == "officeDocument");
    let (what, cure) = match main {
        Some(main) if main.part.ends_with(".bin") => ("a binary .xlsb workbook", foreign::SAVE_AS),
        Some(main) if main.part.starts_with("word/") => {
            ("a Word document", "copy its table into a spreadsheet")
        }
        Some(main) => return Ok(main.part),
        None if package.find("content.xml")?.is_some() => {
            ("an OpenDocument file such as .ods", foreign::SAVE_AS)
        }
        None if package.find("Index/Document.iwa")?.is_some() => {
            ("a Numbers document", "export it as Excel or CSV")
        }
        None => ("a zip archive that is no workbook", foreign::UNPACK),
    };
    Err(foreign::named(what, cure).into())
}

/// The links of interest from `part`, or from the package if that is empty.
fn relations(package: &Package, part: &str) -> io::Result<Vec<Relation>> {
    const KINDS: [&str; 4] = ["officeDocument", "worksheet", "styles", "sharedStrings"];
    let (folder, name) = part.split_at(part.rfind('/').map_or(0, |slash| slash + 1));
    let mut relations = Vec::new();
    let Some(list) = package.find(&format!("{folder}_rels/{name}.rels"))? else { return Ok(relations) };
    xml::walk(&mut list.open(), |tag, _| {
        let text = |name| xml::attribute(tag, name).map(Option::unwrap_or_default);
        let (uri, id, target) = (text("Type")?, text("Id")?, text("Target")?);
        if let Some(kind) = KINDS.into_iter().find(|&kind| uri.rsplit('/').next() == Some(kind)) {
            check_limits(relations.len(), &id).and(check_limits(0, &target))?;
            relations.push(Relation { id: id.into_owned(), kind, part: resolve(folder, &target) });
        }
        Ok(true)
    })?;
    Ok(relations)
}

fn resolve(folder: &str, target: &str) -> String {
    let mut steps = Vec::new();
    let base = if target.starts_with('/') { "" } else { folder };
    for step in base.split('/').chain(target.split('/')) {
        match step {
            "" | "." => {}
            ".." => drop(steps.pop()),
            name => steps.push(name),
        }
    }
    steps.join("/")
}

fn check_limits(count: usize, name: &str) -> Result<(), Defect> {
    if count < MAX_SHEETS && name.len() <= MAX_NAME_BYTES {
        return Ok(());
    }
    let problem = format!("the workbook has about {MAX_SHEETS} sheets or more, or one with a very long name");
    Err(Defect::new("file_size", problem, "copy the sheet into a new workbook"))
}
