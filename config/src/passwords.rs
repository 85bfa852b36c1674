//! Passwords that are kept in files of their own, as a secret store delivers them.
//!
//! A file's password takes the place of its directive's value, so nothing else need know where that
//! came from. It is never copied to the configuration file, where it would outlive its rotation. A
//! file that cannot be used is an error, and never means "no password".

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::files::read_regular_file;
use crate::line::{split_lines, without_ending};
use crate::origins::Origin;
use crate::{Config, Error, directive};

/// What the files held. Each is `None` if its directive names no file.
pub struct FilePasswords {
    own: Option<Vec<u8>>,
    /// Also `None` if its file is missing or empty, as it is between rotations.
    alternate: Option<Vec<u8>>,
    of_master: Option<Vec<u8>>,
}

impl Config {
    pub fn password_files(&self) -> impl Iterator<Item = PathBuf> {
        let names =
            [&self.requirepass_file, &self.requirepass_alternate_file, &self.masterauth_file];
        names.into_iter().flatten().map(|name| self.dir.join(name))
    }

    pub fn read_password_files(&self) -> Result<FilePasswords, Error> {
        let read = |name: &Option<PathBuf>, is_required: bool| {
            let Some(path) = name.as_ref().map(|name| self.dir.join(name)) else { return Ok(None) };
            match read_password(&path) {
                Ok(None) if is_required => Err(io::Error::other("it holds no password")),
                Err(error) if error.kind() == ErrorKind::NotFound && !is_required => Ok(None),
                result => result,
            }
            .map_err(|cause| Error::Unreadable { path, cause })
        };
        Ok(FilePasswords {
            own: read(&self.requirepass_file, true)?,
            alternate: read(&self.requirepass_alternate_file, false)?,
            of_master: read(&self.masterauth_file, true)?,
        })
    }

    pub fn set_passwords(&mut self, passwords: FilePasswords) {
        self.alternate_password = passwords.alternate;
        for (name, value, password) in [
            ("requirepass", &mut self.requirepass, passwords.own),
            ("masterauth", &mut self.masterauth, passwords.of_master),
        ] {
            if password.is_some() {
                *value = password;
                self.origins.set(directive::named(name), Origin::File);
            }
        }
    }

    /// The passwords of the default user, unless an ACL defines that user. Empty if it needs none.
    pub fn default_passwords(&self) -> Vec<&[u8]> {
        let Some(own) = self.requirepass.as_deref() else { return Vec::new() };
        let alternate = self.alternate_password.as_deref().filter(|&alternate| alternate != own);
        [own].into_iter().chain(alternate).collect()
    }

    /// The last step of loading.
    pub(crate) fn load_passwords(&mut self) -> Result<(), Error> {
        for (name, value, file) in [
            ("requirepass", &self.requirepass, &self.requirepass_file),
            ("masterauth", &self.masterauth, &self.masterauth_file),
        ] {
            if value.is_some() && file.is_some() {
                return Err(Error::TwoPasswords(name));
            }
        }
        if self.requirepass_alternate_file.is_some() && self.requirepass_file.is_none() {
            return Err(Error::AlternatePasswordAlone);
        }
        self.set_passwords(self.read_password_files()?);
        Ok(())
    }
}

/// Editors and `echo` add line endings, which are dropped. Other space could be meant either way.
fn read_password(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let text = read_regular_file(path)?;
    let mut lines = split_lines(&text).filter(|line| !line.trim_ascii().is_empty());
    let Some(line) = lines.next() else { return Ok(None) };
    let password = without_ending(line);
    if lines.next().is_some() {
        Err(io::Error::other("it has more than one line"))
    } else if password.trim_ascii() != password {
        Err(io::Error::other("its password starts or ends with a space"))
    } else {
        Ok(Some(password.to_vec()))
    }
}
