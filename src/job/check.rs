//! A build that writes no document and records nothing.

use super::build::Host;
use super::command::Command;
use super::outputs::{check_rejects_name, nothing_to_pay, publish_rejects};
use super::state_dir::PrivateFolder;
use super::workshop::{Bound, Workshop};
use super::{Input, Summary, replace};
use crate::document::Form;
use crate::error::Result;
use crate::ledger::Catalog;
use crate::pipeline::Target;
use crate::storage::Background;

pub(super) fn check(host: &Host, command: &Command, inputs: Vec<Input>) -> Result<Summary> {
    let (state, header) = (&host.state, command.header()?);
    let form = Form::new(&command.settings, header.today()?)?;
    check_rejects_name(host, command)?;
    let needs_ledger = form.is_payments() || command.settings.replace.is_some();
    let catalog = if needs_ledger { state.catalog()? } else { Catalog::default() };
    replace::check_unsent(state, &command.settings, &catalog)?;

    let private_folder = |root: std::path::PathBuf| PrivateFolder::new(&state.disk, &root, "check");
    let has_work_root = host.resources.work_dir.is_some() || state.is_in_use()?;
    let work =
        private_folder(if has_work_root { state.work_root(&host.resources)? } else { std::env::temp_dir() })?;
    // An index is no work file: in a build it is part of the ledger, and `--disk` does not count it.
    let index =
        private_folder(if state.is_in_use()? { state.root.join("work") } else { std::env::temp_dir() })?;

    let workshop = Workshop::new(host, command, work.path().into(), Some(inputs), None)?;
    let inputs = workshop.bind(&form)?;
    let job = format!("check-{}", std::process::id());
    let rejects = command.settings.rejects.as_ref().map(|path| Target::stage(path, &job, "rejects"));
    let target = Target {
        job_dir: None,
        output: command.output.clone(),
        job,
        rejects,
        index_dir: index.path().into(),
        index_name: "index".into(),
    };
    let (background, earlier) =
        (Background::new(false), catalog.live_claims([command.settings.replace.as_deref(), None]));
    let mut pipeline = workshop.pipeline(
        Bound { form: &form, header: &header, inputs: Ok(&inputs) },
        &target,
        &background,
        earlier,
    );
    let result = pipeline.run().and_then(|made| {
        publish_rejects(host, command, &target)?;
        let mut summary = Summary::of(&pipeline, &made, Some(&inputs));
        (summary.rejects, summary.peak_work_bytes) =
            (command.settings.rejects.clone(), workshop.spill.peak_bytes());
        summary.warnings.iter().for_each(|warning| host.monitor.note(warning));
        if made.documents.is_empty() {
            return Err(nothing_to_pay(&summary));
        }
        replace::check_related(&command.settings, &catalog, &pipeline, &made.indexes).map(|()| summary)
    });
    target.rejects.iter().try_for_each(|staged| state.disk.remove(staged))?;
    result
}
