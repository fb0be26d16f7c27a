//! What a run sets up before it has a job: the work folder, and the inputs as files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Input;
use super::build::Host;
use super::command::Command;
use super::history::Attempt;
use super::spool::Spool;
use super::standing::check_reliable;
use super::state_dir::StateDir;
use crate::document::Form;
use crate::error::{Error, Result};
use crate::ledger::{Catalog, Claim, Claims};
use crate::pipeline::{Header, Holders, Inputs, Named, Opener, Pipeline, Target, Tools};
use crate::sort::Spill;
use crate::storage::{Background, Extent};

pub(super) struct Workshop<'a> {
    pub host: &'a Host,
    pub command: &'a Command,
    pub spill: Arc<Spill>,
    files: Vec<Named>,
    /// For each input, the copy that was made of it, if any.
    spools: Vec<Option<Extent>>,
}

/// A form, the header that gave it its "today", and the inputs bound to it.
#[derive(Clone, Copy)]
pub(super) struct Bound<'a> {
    pub form: &'a Form,
    pub header: &'a Header,
    pub inputs: Result<&'a Inputs<'a>, &'a Error>,
}

impl Holders for StateDir {
    fn vouch_for(&self, claim: &Claim) -> Result<()> {
        self.open(&claim.job)?.map_or(Ok(()), |job| check_reliable(&job, claim))
    }
}

impl<'a> Workshop<'a> {
    /// Copies the `inputs` that can be read only once, or takes over the copies of an `earlier` run.
    pub fn new(
        host: &'a Host,
        command: &'a Command,
        work_dir: PathBuf,
        inputs: Option<Vec<Input>>,
        earlier: Option<&Attempt>,
    ) -> Result<Self> {
        let disk = &host.state.disk;
        let spill = Arc::new(Spill::new(disk, work_dir, host.resources.disk.map(|size| size.0)));
        let copy = |dir: &Path, number| dir.join(Spool::name(number));
        let mut spools =
            earlier.map_or_else(|| vec![None; command.inputs.len()], |attempt| attempt.spools.clone());
        if let Some(earlier) = earlier.filter(|earlier| earlier.work_dir != spill.dir()) {
            for number in 0..spools.len() {
                if disk.exists(&copy(&earlier.work_dir, number))? {
                    disk.create_dirs(spill.dir())?;
                    disk.move_file(&copy(&earlier.work_dir, number), &copy(spill.dir(), number))?;
                }
            }
        }
        let spool =
            Spool { disk, spill: &spill, monitor: &host.monitor, has_background: host.budget.background };
        for (number, input) in inputs.into_iter().flatten().enumerate() {
            spools[number] = input.spool(number, spools[number], &spool)?;
        }
        let files = command.inputs.iter().enumerate().map(|(number, origin)| Named {
            name: origin.name.clone(),
            path: origin.path.clone().unwrap_or_else(|| copy(spill.dir(), number)),
        });
        Ok(Self { host, command, files: files.collect(), spill, spools })
    }

    pub fn bind<'f>(&'f self, form: &'f Form) -> Result<Inputs<'f>> {
        let copies = self.spools.iter().flatten().map(|copy| copy.bytes).sum();
        let opener = Opener {
            form,
            settings: &self.command.settings,
            budget: self.host.budget,
            scratch: self.spill.dir().into(),
            scratch_cap: self.spill.cap().map(|cap| cap.saturating_sub(copies)),
        };
        let inputs = self.host.pool.install(|| Inputs::bind(&self.files, opener))?;
        self.spill.count_nameless(inputs.scratch_bytes())?;
        Ok(inputs)
    }

    pub fn pipeline<'p>(
        &'p self,
        Bound { form, header, inputs }: Bound<'p>,
        target: &'p Target,
        background: &'p Background,
        earlier: Claims<'p>,
    ) -> Pipeline<'p> {
        let (Host { state, pool, monitor, budget, .. }, settings) = (self.host, &self.command.settings);
        let (disk, ledger) = (&state.disk, &state.ledger);
        let tools = Tools {
            disk,
            pool,
            background,
            monitor,
            settings,
            form,
            header,
            target,
            inputs,
            ledger,
            earlier,
        };
        let source_bytes = inputs.map_or(0, Inputs::memory);
        let packing_bytes = self.spill.cap().map_or(0, |_| budget.packing_bytes());
        let budget = budget.without(source_bytes + packing_bytes + earlier.memory());
        let mut pipeline = Pipeline::new(tools, budget, self.spill.clone());
        pipeline.holders = Some(state);
        pipeline.crew = self.host.crew.as_deref();
        pipeline
    }

    pub fn attempt(&self) -> Attempt {
        let Host { resources, overwrite, .. } = self.host;
        Attempt {
            resources: resources.clone(),
            overwrite: *overwrite,
            work_dir: self.spill.dir().into(),
            spools: self.spools.clone(),
        }
    }

    /// The ledger as it is now; an empty one for generic XML.
    pub fn catalog(&self, form: &Form) -> Result<Catalog> {
        if form.is_payments() { self.host.state.ledger.catalog() } else { Ok(Catalog::default()) }
    }

    /// The error for an input that is no longer there, or whose copy is no longer whole.
    pub fn find_gone(&self) -> Result<Option<Error>> {
        for (file, spool) in self.files.iter().zip(&self.spools) {
            match spool {
                Some(extent) if !self.host.state.disk.holds(&file.path, *extent)? => {
                    let what =
                        format!("the copy of {} in {} is damaged or gone", file.name, file.path.display());
                    return Ok(Some(Error::machine(format!("{what}: give the input again"))));
                }
                None if !file.path.exists() => {
                    let cure = match self.command.once {
                        true => {
                            "the reason beside it in the watcher's failed folder tells how to put it back"
                        }
                        false => "put it back",
                    };
                    return Ok(Some(Error::machine(format!("{} is gone: {cure}", file.path.display()))));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    pub fn has_copies(&self) -> bool {
        self.spools.iter().any(Option::is_some)
    }
}
