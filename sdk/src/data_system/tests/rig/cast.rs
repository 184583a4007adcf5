//! The sources of a test, in their roles.

use std::time::Duration;

use super::{Stage, secs};
use crate::data_system::schedule::Roster;
use crate::data_system::{DataSystem, Sources};
use crate::sources::{PreparedSource, SharedParts, SourceKind};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Part {
    pub(crate) name: &'static str,
    pub(crate) interval: Option<Duration>,
    pub(crate) kind: SourceKind,
    /// It has the same endpoint as the others that say so.
    pub(crate) shares_endpoint: bool,
}

pub(crate) const STREAM: Part = Part {
    name: "stream",
    interval: None,
    kind: SourceKind::Fdv2,
    shares_endpoint: false,
};
pub(crate) const RELAY: Part = Part {
    name: "relay",
    ..STREAM
};
pub(crate) const POLL: Part = Part {
    name: "poll",
    interval: Some(secs(30)),
    shares_endpoint: true,
    ..STREAM
};
pub(crate) const FIRST_POLL: Part = Part {
    name: "first poll",
    ..POLL
};
pub(crate) const FDV1: Part = Part {
    name: "fdv1",
    kind: SourceKind::Fdv1,
    shares_endpoint: false,
    ..POLL
};
pub(crate) const FDV1_STREAM: Part = Part {
    name: "fdv1 stream",
    interval: None,
    ..FDV1
};
pub(crate) const FILE: Part = Part {
    name: "file",
    kind: SourceKind::File,
    ..STREAM
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Cast {
    pub(crate) initializers: Vec<Part>,
    pub(crate) synchronizers: Vec<Part>,
    pub(crate) fallback: Option<Part>,
    pub(crate) has_cache: bool,
}

impl Cast {
    pub(crate) fn of(synchronizers: &[Part]) -> Self {
        Self {
            synchronizers: synchronizers.to_vec(),
            ..Self::default()
        }
    }

    pub(crate) fn after(self, initializers: &[Part]) -> Self {
        Self {
            initializers: initializers.to_vec(),
            ..self
        }
    }

    pub(crate) fn or(self, fallback: Part) -> Self {
        Self {
            fallback: Some(fallback),
            ..self
        }
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = Part> {
        let lists = self.initializers.iter().chain(&self.synchronizers);
        lists.chain(&self.fallback).copied()
    }

    pub(crate) fn data_system(&self, stage: &Stage) -> DataSystem {
        let first_synchronizer = self.initializers.len();
        let fallback = first_synchronizer + self.synchronizers.len();
        self.parts()
            .enumerate()
            .fold(DataSystem::custom(), |system, (slot, part)| {
                let puppet = stage.puppet(slot, part);
                match slot {
                    _ if slot < first_synchronizer => system.initializer(puppet),
                    _ if slot < fallback => system.synchronizer(puppet),
                    _ => system.fdv1_fallback(puppet),
                }
            })
    }

    /// Built as a client builds them, so with the default timers.
    pub(in crate::data_system) fn sources(&self, stage: &Stage) -> Sources {
        let mut parts = SharedParts::new(
            Default::default(),
            Default::default(),
            Default::default(),
            crate::retry::Jitter::seeded(0),
        );
        let mut sources = self.data_system(stage).build(&mut parts).unwrap();
        let lists = sources
            .initializers
            .iter_mut()
            .chain(&mut sources.synchronizers);
        for (PreparedSource { spec, .. }, part) in
            lists.chain(&mut sources.fdv1_fallback).zip(self.parts())
        {
            spec.kind = part.kind;
            spec.endpoint = part
                .shares_endpoint
                .then(|| "http://127.0.0.1/poll".parse().unwrap());
        }
        sources
    }

    pub(in crate::data_system) fn roster(&self) -> Roster {
        let sources = self.sources(&Stage::default());
        let spec = |prepared: PreparedSource| prepared.spec;
        Roster {
            initializers: sources.initializers.into_iter().map(spec).collect(),
            synchronizers: sources.synchronizers.into_iter().map(spec).collect(),
            fdv1_fallback: sources.fdv1_fallback.map(spec),
        }
    }
}
