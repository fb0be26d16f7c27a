//! The hidden `paysort manuals`, which packagers run: man pages and shell completions, made from the flags.

use std::path::PathBuf;
use std::{fs, io};

use clap::{Args, CommandFactory};
use clap_complete::{Generator, Shell};
use paysort::ErrorKind;

use super::terminal::Terminal;

#[derive(Args)]
pub(super) struct Manuals {
    /// The `share` folder of an installation, such as ~/.local/share
    share: PathBuf,
}

impl Manuals {
    pub fn run(self, terminal: &Terminal) {
        if let Err(error) = self.write() {
            terminal.warn(&format!("error: cannot write in {}: {error}", self.share.display()));
            std::process::exit(ErrorKind::Machine.exit_status().into());
        }
    }

    /// Each file goes where its reader looks for it.
    fn write(&self) -> io::Result<()> {
        let folder = |name| {
            let path = self.share.join(name);
            fs::create_dir_all(&path).map(|()| path)
        };
        clap_mangen::generate_to(super::Cli::command(), folder("man/man1")?)?;

        let mut command = super::Cli::command().bin_name("paysort");
        command.build();
        for (shell, dir, name) in [
            (Shell::Bash, "bash-completion/completions", "paysort"),
            (Shell::Zsh, "zsh/site-functions", "_paysort"),
            (Shell::Fish, "fish/vendor_completions.d", "paysort.fish"),
        ] {
            shell.try_generate(&command, &mut fs::File::create(folder(dir)?.join(name))?)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn covers_nested_commands_and_their_flags() {
        let share = tempfile::tempdir().unwrap();
        Manuals { share: share.path().into() }.write().unwrap();
        let read = |name| fs::read_to_string(share.path().join(name)).unwrap();
        assert!(read("man/man1/paysort-jobs-clean.1").contains(r"\-\-older\-than"));
        assert!(read("bash-completion/completions/paysort").contains("--outbox"));
        assert!(!share.path().join("man/man1/paysort-manuals.1").exists());
    }
}
