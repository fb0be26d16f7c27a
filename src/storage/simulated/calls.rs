//! The calls of the simulated file system, and what a fault does to each.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::tree::{Edit, Folder, Inode, Node};
use super::{Call, Machine, Mishap, Sighting, Simulated, is_document};
use crate::storage::{Access, FileSystem, Handle, Lock};

fn eio() -> io::Error {
    rustix::io::Errno::IO.into()
}

impl Machine {
    /// Makes one call, unless a fault is due. `act` is told if the call is going to report a failure.
    fn call<T>(
        &mut self,
        call: Call,
        path: &Path,
        act: impl FnOnce(&mut Self, bool) -> io::Result<T>,
    ) -> io::Result<T> {
        if call != Call::Read && !self.is_dead() {
            self.log.push((call, path.into()));
        }
        let mut due = None;
        if let Some((countdown, mishap)) = &mut self.armed
            && (call == Call::Read) == (*mishap == Mishap::ReadError)
        {
            match countdown.checked_sub(1) {
                Some(left) => *countdown = left,
                None => (due, self.struck, self.armed) = (Some(*mishap), Some(*mishap), None),
            }
        }
        let is_full = self.struck == Some(Mishap::DiskFull) && matches!(call, Call::Write | Call::Create);
        let acts = match due {
            Some(Mishap::LateError) => true,
            Some(Mishap::Error) => call == Call::Sync,
            Some(Mishap::DiskFull) if !is_full => return act(self, false),
            Some(_) => call == Call::Write,
            None if is_full || self.is_dead() => false,
            None => return act(self, false),
        };
        if acts {
            let _ = act(self, true);
        }
        Err(if is_full { ErrorKind::StorageFull.into() } else { eio() })
    }

    fn is_dead(&self) -> bool {
        matches!(self.struck, Some(Mishap::Kill | Mishap::PowerCut))
    }

    fn sync(&mut self, inode: Inode, path: &Path) -> io::Result<()> {
        self.call(Call::Sync, path, |machine, fails| {
            match &mut machine.tree.0[inode] {
                Node::File(file) if fails => file.fail_sync(&mut machine.rng),
                node if !fails && !(machine.ignores_sync)(path) => node.sync(),
                _ => {}
            }
            Ok(())
        })
    }

    fn sight(&mut self, path: &Path, inode: Inode) -> io::Result<()> {
        if is_document(path) {
            let (bytes, tree) = (self.tree.file(inode)?.cached.clone(), self.tree.clone().into());
            self.sightings.push(Sighting { path: path.into(), bytes, tree });
        }
        Ok(())
    }
}

impl FileSystem for Simulated {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn Handle>> {
        let call = if access == Access::Read { Call::Read } else { Call::Create };
        let inode = self.machine().call(call, path, |machine, _| match machine.tree.find(path) {
            Ok(inode) if access == Access::Create => {
                machine.tree.file(inode)?.edit(Edit::Resize(0));
                Ok(inode)
            }
            Err(_) if !matches!(access, Access::Read | Access::Patch) => {
                let inode = machine.tree.create(path, Node::empty_file())?;
                machine.sight(path, inode).map(|()| inode)
            }
            found => found,
        })?;
        Ok(Box::new(OpenFile { owner: self.clone(), inode, path: path.into() }))
    }

    fn len(&self, path: &Path) -> io::Result<u64> {
        self.machine().call(Call::Read, path, |Machine { tree, .. }, _| {
            Ok(tree.file(tree.find(path)?).map_or(0, |file| file.cached.len() as u64))
        })
    }

    fn list(&self, dir: &Path, each: &mut dyn FnMut(&str)) -> io::Result<()> {
        let names: Vec<_> = self.machine().call(Call::Read, dir, |Machine { tree, .. }, _| {
            Ok(tree.names(tree.find(dir)?)?.keys().cloned().collect())
        })?;
        names.iter().for_each(|name| each(name));
        Ok(())
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        self.machine().call(Call::Create, dir, |Machine { tree, .. }, _| match tree.find(dir) {
            Ok(_) => Err(ErrorKind::AlreadyExists.into()),
            Err(_) => tree.create(dir, Node::Folder(Folder::default())).map(drop),
        })
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let mut machine = self.machine();
        let inode = machine.tree.find(dir)?;
        machine.sync(inode, dir)
    }

    fn remove_dir(&self, dir: &Path) -> io::Result<()> {
        let mut is_empty = true;
        self.list(dir, &mut |_| is_empty = false)?;
        if is_empty { self.remove_file(dir) } else { Err(ErrorKind::DirectoryNotEmpty.into()) }
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.len(path)?;
        self.machine().call(Call::Remove, path, |machine, _| machine.tree.name(&[(path, None)]))
    }

    fn rename(&self, from: &Path, to: &Path, replace: bool) -> io::Result<()> {
        self.machine().call(Call::Rename, to, |machine, _| {
            let inode = machine.tree.find(from)?;
            if !replace && machine.tree.find(to).is_ok() {
                return Err(ErrorKind::AlreadyExists.into());
            }
            machine.tree.name(&[(from, None), (to, Some(inode))])?;
            machine.sight(to, inode)
        })
    }

    fn lock(&self, path: &Path, wait: bool) -> io::Result<Option<Lock>> {
        self.open(path, if self.len(path).is_ok() { Access::Read } else { Access::Update })?;
        while !self.machine().locked.insert(path.into()) {
            if !wait {
                return Ok(None);
            }
            std::thread::yield_now();
        }
        Ok(Some(Box::new(Held { owner: self.clone(), path: path.into() })))
    }

    fn free_bytes(&self, _: &Path) -> Option<u64> {
        None
    }

    fn uptime_id(&self, dir: &Path) -> Option<String> {
        let machine = self.machine();
        machine.tree.find(dir).ok().map(|_| format!("boot {}", machine.boots))
    }
}

struct Held {
    owner: Simulated,
    path: PathBuf,
}

impl Drop for Held {
    fn drop(&mut self) {
        self.owner.machine().locked.remove(&self.path);
    }
}

struct OpenFile {
    owner: Simulated,
    inode: Inode,
    path: PathBuf,
}

impl Handle for OpenFile {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.owner.machine().call(Call::Read, &self.path, |machine, _| {
            let range = offset as usize..offset as usize + buffer.len();
            let bytes = machine.tree.file(self.inode)?.cached.get(range);
            bytes.map(|bytes| buffer.copy_from_slice(bytes)).ok_or(ErrorKind::UnexpectedEof.into())
        })
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.owner.machine().call(Call::Write, &self.path, |machine, fails| {
            let landed = if fails { &bytes[..machine.rng.usize(..=bytes.len())] } else { bytes };
            machine.tree.file(self.inode)?.edit(Edit::Write(offset as usize, landed.into()));
            machine.measure(&self.path);
            Ok(())
        })
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.owner.machine().tree.file(self.inode)?.cached.len() as u64)
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.owner.machine().call(Call::Resize, &self.path, |machine, _| {
            machine.tree.file(self.inode).map(|file| file.edit(Edit::Resize(len as usize)))
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.owner.machine().sync(self.inode, &self.path)
    }
}
