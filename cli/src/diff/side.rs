//! Loading one side of a comparison.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

use flagkeel::sources::Files;
use flagkeel::{Client, DataSystem, FlagSet};
use serde::de::IgnoredAny;

use crate::check;
use crate::output::{Failure, counted, warn};
use crate::source::{self, items_of};

/// More than a client takes, which then says so.
const MAX_BYTES: u64 = 1 << 30;

pub(super) struct Side {
    pub(super) client: Client,
    pub(super) items: FlagSet,
}

/// Whether a side is the old or the new one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Age {
    Old,
    New,
}

impl Side {
    pub(super) fn load(path: &Path, age: Age, timeout: Duration) -> Result<Self, Failure> {
        let client = match path.to_str().filter(|it| it.contains("://")) {
            Some(url) => source::remote(url).and_then(|it| source::fetched(it, timeout)),
            None => local(path, age, timeout),
        };
        let name = if age == Age::Old { "OLD" } else { "NEW" };
        let client = client.map_err(|failure| match failure {
            Failure::Misuse(cause) | Failure::Failed(cause) => {
                Failure::misuse(format_args!("{name}: {cause}"))
            }
            Failure::BrokenPipe => Failure::misuse(name),
        })?;
        let items = items_of(&client)?;
        Ok(Self { client, items })
    }
}

fn local(path: &Path, age: Age, timeout: Duration) -> Result<Client, Failure> {
    let unreadable = |error| Failure::misuse(format_args!("{}: {error}", path.display()));
    let mut bytes = Vec::new();
    if path == "-" {
        (io::stdin().take(MAX_BYTES).read_to_end(&mut bytes)).map_err(unreadable)?;
    } else if path.is_dir() {
        let is_hidden = |it: fs::DirEntry| it.file_name().as_encoded_bytes().starts_with(b".");
        let mut entries = fs::read_dir(path).map_err(unreadable)?;
        if age == Age::New || !entries.all(|entry| entry.is_ok_and(is_hidden)) {
            return read_files(path, path, timeout);
        }
    } else {
        let read = File::open(path).and_then(|it| it.take(MAX_BYTES).read_to_end(&mut bytes));
        read.map_err(unreadable)?;
    }
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let says_nothing = (text.lines().map(str::trim)).all(|it| it.is_empty() || it.starts_with('#'));
    // `git show` prints nothing for a file that is new. As the new side, a client would refuse it.
    let (contents, name): (&[u8], _) = if says_nothing && age == Age::Old {
        warn("OLD is empty, so it is taken to have no flags");
        (b"{}", "flags.json")
    } else if path != "-" && path.is_file() && path.extension().is_some() {
        return read_files(path, path, timeout);
    } else if serde_json::from_str::<IgnoredAny>(&text).is_ok() {
        (&bytes, "flags.json")
    } else {
        (&bytes, "flags.yaml")
    };
    // The library reads only files, and a pipe can be read only once.
    let uncopied = |error| Failure::misuse(format_args!("a temporary copy failed: {error}"));
    let folder = tempfile::tempdir().map_err(uncopied)?;
    let copy = folder.path().join(name);
    fs::write(&copy, contents).map_err(uncopied)?;
    read_files(&copy, path, timeout)
}

/// Reads them once, and follows no later edit. Messages give the path as `named`.
fn read_files(path: &Path, named: &Path, timeout: Duration) -> Result<Client, Failure> {
    let files = Files::new(path);
    let builder = source::local(DataSystem::custom().initializer(files.clone()));
    let client = source::start(builder)?;
    let Err(cause) = client.wait_for_flags_blocking(timeout) else {
        return Ok(client);
    };
    let mut errors = files.check().map_err(Failure::misuse)?;
    errors.retain(|finding| finding.is_error());
    let mut shown = Vec::new();
    (errors.iter()).try_for_each(|finding| check::show(finding, &mut shown))?;
    let shown =
        String::from_utf8_lossy(&shown).replace(&*path.to_string_lossy(), &named.to_string_lossy());
    anstream::stderr().write_all(shown.as_bytes())?;
    Err(match errors.len() {
        0 => Failure::misuse(cause),
        count => Failure::misuse(format_args!(
            "a client would refuse these flags, for {}",
            counted(count, "error")
        )),
    })
}
