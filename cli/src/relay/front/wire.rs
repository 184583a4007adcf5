//! Results in FDv1 and FDv2, as client-side SDKs read them.

use std::hash::BuildHasher;

use flagkeel::{FlagResult, VisibleResults};
use foldhash::quality::FixedState;

use crate::relay::flags::Protocol;

pub(in crate::relay) const HEARTBEAT: &[u8] = b":\n\n";
/// An event with no data would not be dispatched.
pub(in crate::relay) const PING: &[u8] = b"event: ping\ndata: {}\n\n";

/// Android keeps versions in an `int`.
const MAX_VERSION: u64 = i32::MAX as u64;

/// How a caller wants its results.
#[derive(Clone, Copy)]
pub(in crate::relay) struct ResultOptions {
    pub(in crate::relay) protocol: Protocol,
    pub(in crate::relay) with_reasons: bool,
}

/// Stands for one result, and is never 0. The sum of a caller's digests is its FDv2 state.
pub(super) type Digest = u64;

/// A flag's version as it orders patches. It leaves room above it for theirs, and is not 0, which
/// JavaScript takes for none.
pub(super) fn ordering_version(of_flag: u64) -> u64 {
    of_flag.clamp(1, MAX_VERSION / 2)
}

/// The `state` that a caller gives back as its `basis`.
pub(in crate::relay) fn state_in(basis: &str) -> Option<u64> {
    u64::from_str_radix(basis, 16).ok()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Poll,
    /// All results, on a stream.
    Put,
    Changes,
}

/// One answer, or the events of one change.
pub(super) struct Transfer<'a> {
    out: &'a mut Vec<u8>,
    options: ResultOptions,
    form: Form,
    /// The version of patches, of deletions and of an FDv2 payload.
    version: u64,
    is_empty: bool,
}

impl<'a> Transfer<'a> {
    /// Begins a transfer in `out`, which it clears.
    pub(super) fn new(
        out: &'a mut Vec<u8>,
        options: ResultOptions,
        form: Form,
        version: u64,
    ) -> Self {
        out.clear();
        Self {
            out,
            options,
            form,
            version: version.min(MAX_VERSION),
            is_empty: true,
        }
    }

    /// Adds the result, unless it is the one that is `held`.
    pub(super) fn put(&mut self, result: &FlagResult<'_>, held: Digest) -> Digest {
        let flag_version = result.version().min(MAX_VERSION);
        let version = match self.form {
            Form::Changes => self.version,
            Form::Poll | Form::Put => ordering_version(flag_version),
        };
        let (size_before, was_empty) = (self.out.len(), self.is_empty);
        self.before_result(result.key(), version);
        let start = self.out.len();
        result.write_json(self.out, self.options.with_reasons);
        // The version is left out of the digest, or every edit of a flag would go to everyone. The
        // events of a tracked result need the true version, though.
        let tracked_version = result.is_tracked().then_some(flag_version);
        let members = (result.key(), &self.out[start..], tracked_version);
        let digest = FixedState::default().hash_one(members).max(1);
        if digest == held {
            self.out.truncate(size_before);
            self.is_empty = was_empty;
            return digest;
        }
        self.out.pop();
        self.text(r#","flagVersion":"#).number(flag_version);
        match (self.options.protocol, self.form) {
            (Protocol::Fdv2, _) => self.text("}}").end_event(),
            (Protocol::Fdv1, Form::Changes) => self.text(",").id(result.key(), version).end_event(),
            (Protocol::Fdv1, _) => self.text(r#","version":"#).number(version).text("}"),
        };
        digest
    }

    pub(super) fn delete(&mut self, key: &str) {
        let version = self.version;
        self.begin();
        match self.options.protocol {
            Protocol::Fdv1 => self.event("delete").text("{"),
            Protocol::Fdv2 => self.event("delete-object").text(r#"{"kind":"flag-eval","#),
        };
        self.id(key, version).end_event();
    }

    /// `basis` is the state that an FDv2 caller says it holds. Changes that are none leave no bytes.
    pub(super) fn finish(mut self, state: u64, basis: Option<u64>) {
        if self.form == Form::Changes && self.is_empty {
            return;
        }
        let version = self.version;
        if self.options.protocol == Protocol::Fdv1 {
            self.begin();
            match self.form {
                Form::Poll => self.text("}"),
                Form::Put => self.text("}").end_event(),
                Form::Changes => return,
            };
            return;
        }
        if basis == Some(state) {
            self.out.clear();
            self.intent(r#""none","reason":"up-to-date""#);
        } else {
            self.begin();
            self.event("payload-transferred").text(r#"{"state":""#);
            self.text(&format!("{state:016x}")).text(r#"","version":"#);
            self.number(version).text("}").end_event();
        }
        if self.form == Form::Poll {
            self.out.pop();
            self.text("]}");
        }
    }

    fn begin(&mut self) {
        if !std::mem::take(&mut self.is_empty) {
            return;
        }
        match (self.options.protocol, self.form) {
            (Protocol::Fdv1, Form::Poll) => self.text("{"),
            (Protocol::Fdv1, Form::Put) => self.event("put").text("{"),
            (Protocol::Fdv1, Form::Changes) => self,
            (Protocol::Fdv2, Form::Changes) => self.intent(r#""xfer-changes","reason":"stale""#),
            (Protocol::Fdv2, _) => self.intent(r#""xfer-full","reason":"payload-missing""#),
        };
    }

    fn before_result(&mut self, key: &str, version: u64) {
        let comma = if self.is_empty { "" } else { "," };
        self.begin();
        match (self.options.protocol, self.form) {
            (Protocol::Fdv1, Form::Changes) => self.event("patch"),
            (Protocol::Fdv1, _) => self.text(comma).string(key).text(":"),
            (Protocol::Fdv2, _) => {
                self.event("put-object")
                    .text(r#"{"kind":"flag-eval","key":"#);
                self.string(key).text(r#","version":"#).number(version);
                self.text(r#","object":"#)
            }
        };
    }

    fn intent(&mut self, code_and_reason: &str) -> &mut Self {
        let version = self.version;
        if self.form == Form::Poll {
            self.text(r#"{"events":["#);
        }
        self.event("server-intent");
        self.text(r#"{"payloads":[{"id":"flags","target":"#);
        self.number(version).text(r#","intentCode":"#);
        self.text(code_and_reason).text("}]}").end_event()
    }

    fn event(&mut self, name: &str) -> &mut Self {
        match self.form {
            Form::Poll => self.text(r#"{"event":""#).text(name).text(r#"","data":"#),
            Form::Put | Form::Changes => self.text("event: ").text(name).text("\ndata: "),
        }
    }

    fn end_event(&mut self) -> &mut Self {
        self.text(if self.form == Form::Poll {
            "},"
        } else {
            "\n\n"
        })
    }

    /// The last two members of an object, and its end.
    fn id(&mut self, key: &str, version: u64) -> &mut Self {
        self.text(r#""key":"#).string(key);
        self.text(r#","version":"#).number(version).text("}")
    }

    fn text(&mut self, text: &str) -> &mut Self {
        self.out.extend_from_slice(text.as_bytes());
        self
    }

    fn number(&mut self, number: u64) -> &mut Self {
        self.text(itoa::Buffer::new().format(number))
    }

    fn string(&mut self, text: &str) -> &mut Self {
        serde_json::to_writer(&mut *self.out, text).expect("writing to memory cannot fail");
        self
    }
}

/// The answer to a poll.
pub(in crate::relay) fn poll_body(
    results: &VisibleResults,
    options: ResultOptions,
    basis: Option<u64>,
) -> Vec<u8> {
    let mut body = Vec::with_capacity(16 << 10);
    // The version is fixed, since it orders nothing in a poll and replicas must give one answer.
    let mut transfer = Transfer::new(&mut body, options, Form::Poll, 1);
    let digests = results.iter().map(|result| transfer.put(&result, 0));
    let state = digests.fold(0, u64::wrapping_add);
    transfer.finish(state, basis);
    body
}
