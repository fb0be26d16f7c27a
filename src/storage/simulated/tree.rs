//! Files and folders twice over: as the cache shows them, and as the disk holds them.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::Path;

use fastrand::Rng;

/// A torn write keeps some of its sectors. These are small, so that one record spans several.
const SECTOR: usize = 64;

pub(super) type Inode = usize;

/// What a program sees, what a power cut is sure to leave, and the changes between the two.
#[derive(Clone, Default)]
pub(super) struct Layers<T, Change> {
    pub cached: T,
    durable: T,
    unsynced: Vec<Change>,
}

#[derive(Clone)]
pub(super) enum Edit {
    Write(usize, Vec<u8>),
    Resize(usize),
}

impl Edit {
    fn apply(&self, bytes: &mut Vec<u8>) {
        match self {
            Self::Write(offset, new) => {
                bytes.extend_from_slice(&vec![0; (offset + new.len()).saturating_sub(bytes.len())]);
                bytes[*offset..][..new.len()].copy_from_slice(new);
            }
            Self::Resize(len) => bytes.resize(*len, 0),
        }
    }

    /// Applies all of it, none of it, or some sectors with zeros, noise or nothing for the others.
    fn apply_by_chance(&self, bytes: &mut Vec<u8>, rng: &mut Rng) {
        match (self, rng.u8(..3)) {
            (_, 0) => self.apply(bytes),
            (Self::Write(offset, new), 1) => {
                for (number, sector) in new.chunks(SECTOR).enumerate() {
                    let at = offset + number * SECTOR;
                    let landed = match rng.u8(..8) {
                        0..5 => sector.to_vec(),
                        5 if at >= bytes.len() => sector.iter().map(|_| rng.u8(..)).collect(),
                        _ => continue,
                    };
                    Self::Write(at, landed).apply(bytes);
                }
            }
            _ => {}
        }
    }
}

pub(super) type File = Layers<Vec<u8>, Edit>;

impl File {
    pub fn edit(&mut self, edit: Edit) {
        edit.apply(&mut self.cached);
        self.unsynced.push(edit);
    }

    /// As Linux does: the pages count as clean, so no later sync writes them, and reads still see them.
    pub fn fail_sync(&mut self, rng: &mut Rng) {
        self.unsynced.drain(..).for_each(|edit| edit.apply_by_chance(&mut self.durable, rng));
    }
}

type Names = BTreeMap<String, Inode>;
/// Names that are given or taken in one step.
type Naming = Vec<(String, Option<Inode>)>;
pub(super) type Folder = Layers<Names, Naming>;

fn apply(naming: &Naming, names: &mut Names) {
    for (name, inode) in naming {
        match inode {
            Some(inode) => names.insert(name.clone(), *inode),
            None => names.remove(name),
        };
    }
}

#[derive(Clone)]
pub(super) enum Node {
    File(File),
    Folder(Folder),
}

impl Node {
    pub fn empty_file() -> Self {
        Self::File(Layers { cached: Vec::new(), durable: Vec::new(), unsynced: Vec::new() })
    }

    pub fn sync(&mut self) {
        match self {
            Self::File(file) => {
                file.unsynced.drain(..).for_each(|edit| edit.apply(&mut file.durable));
                file.durable.resize(file.cached.len(), 0);
            }
            Self::Folder(folder) => {
                folder.durable.clone_from(&folder.cached);
                folder.unsynced.clear();
            }
        }
    }

    /// Each unsynced change survives or not on its own. Without `luck`, none does.
    fn cut_power(&mut self, luck: Option<&mut Rng>) {
        match self {
            Self::File(File { cached, durable, unsynced }) => {
                if let Some(rng) = luck {
                    unsynced.iter().for_each(|edit| edit.apply_by_chance(durable, rng));
                }
                unsynced.clear();
                cached.clone_from(durable);
            }
            Self::Folder(Folder { cached, durable, unsynced }) => {
                if let Some(rng) = luck {
                    unsynced.iter().filter(|_| rng.bool()).for_each(|naming| apply(naming, durable));
                }
                unsynced.clear();
                cached.clone_from(durable);
            }
        }
    }
}

/// Inode 0 is the root.
#[derive(Clone)]
pub(super) struct Tree(pub Vec<Node>);

impl Tree {
    pub fn new() -> Self {
        Self(vec![Node::Folder(Folder::default())])
    }

    pub fn find(&self, path: &Path) -> io::Result<Inode> {
        path.iter().skip(1).try_fold(0, |inode, name| {
            self.names(inode)?.get(&*name.to_string_lossy()).copied().ok_or(ErrorKind::NotFound.into())
        })
    }

    pub fn names(&self, inode: Inode) -> io::Result<&Names> {
        match &self.0[inode] {
            Node::Folder(folder) => Ok(&folder.cached),
            Node::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    pub fn file(&mut self, inode: Inode) -> io::Result<&mut File> {
        match &mut self.0[inode] {
            Node::File(file) => Ok(file),
            Node::Folder(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }

    pub fn create(&mut self, path: &Path, node: Node) -> io::Result<Inode> {
        self.name(&[(path, Some(self.0.len()))])?;
        self.0.push(node);
        Ok(self.0.len() - 1)
    }

    /// Gives or takes names. Those of one folder change in one step.
    pub fn name(&mut self, changes: &[(&Path, Option<Inode>)]) -> io::Result<()> {
        let mut namings = BTreeMap::<Inode, Naming>::new();
        for (path, inode) in changes {
            let name = path.file_name().unwrap().to_string_lossy().into();
            namings.entry(self.find(path.parent().unwrap())?).or_default().push((name, *inode));
        }
        for (inode, naming) in namings {
            let Node::Folder(folder) = &mut self.0[inode] else {
                return Err(ErrorKind::NotADirectory.into());
            };
            apply(&naming, &mut folder.cached);
            folder.unsynced.push(naming);
        }
        Ok(())
    }

    /// Visits all files in and below a folder.
    pub fn walk(&self, inode: Inode, path: &Path, each: &mut dyn FnMut(&Path, &[u8])) {
        match &self.0[inode] {
            Node::File(file) => each(path, &file.cached),
            Node::Folder(folder) => {
                folder.cached.iter().for_each(|(name, &inode)| self.walk(inode, &path.join(name), each));
            }
        }
    }

    pub fn cut_power(&mut self, mut luck: Option<&mut Rng>) {
        self.0.iter_mut().for_each(|node| node.cut_power(luck.as_deref_mut()));
    }
}
