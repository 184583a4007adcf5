//! The sources of a test, in their roles.

use std::time::Duration;

use super::{Script, secs};
use crate::data_system::DataSystem;
use crate::dataset::Family;
use crate::sources::AnySource;

#[derive(Clone, Copy, Debug)]
pub(crate) struct TestSource {
    pub(crate) name: &'static str,
    pub(crate) interval: Option<Duration>,
    pub(crate) role: Role,
    /// It has the same endpoint as the others that say so.
    pub(crate) shares_endpoint: bool,
}

/// The built-in source that a part plays, if any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Fdv2,
    Fdv1,
    File,
    Custom,
}

pub(crate) const STREAM: TestSource = TestSource {
    name: "stream",
    interval: None,
    role: Role::Fdv2,
    shares_endpoint: false,
};
pub(crate) const RELAY: TestSource = TestSource {
    name: "relay",
    ..STREAM
};
pub(crate) const POLL: TestSource = TestSource {
    name: "poll",
    interval: Some(secs(30)),
    shares_endpoint: true,
    ..STREAM
};
pub(crate) const FIRST_POLL: TestSource = TestSource {
    name: "first poll",
    ..POLL
};
pub(crate) const FDV1: TestSource = TestSource {
    name: "fdv1",
    role: Role::Fdv1,
    shares_endpoint: false,
    ..POLL
};
pub(crate) const FDV1_STREAM: TestSource = TestSource {
    name: "fdv1 stream",
    interval: None,
    ..FDV1
};
pub(crate) const FILE: TestSource = TestSource {
    name: "file",
    role: Role::File,
    ..STREAM
};

pub(crate) const CUSTOM: TestSource = TestSource {
    name: "custom",
    role: Role::Custom,
    ..STREAM
};

impl TestSource {
    fn source(self, slot: usize, script: &Script) -> AnySource {
        let scripted_source = AnySource::from(script.scripted_source(slot, self));
        let endpoint = self
            .shares_endpoint
            .then(|| "http://127.0.0.1/poll".parse().unwrap());
        match self.role {
            Role::Fdv2 => scripted_source.scripted_as(Family::Fdv2, endpoint),
            Role::Fdv1 => scripted_source.scripted_as(Family::Fdv1, endpoint),
            Role::File => scripted_source.scripted_as(Family::Files, endpoint),
            Role::Custom => scripted_source,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Setup {
    pub(crate) initializers: Vec<TestSource>,
    pub(crate) synchronizers: Vec<TestSource>,
    pub(crate) fallback: Option<TestSource>,
    pub(crate) has_cache: bool,
}

impl Setup {
    pub(crate) fn of(synchronizers: &[TestSource]) -> Self {
        Self {
            synchronizers: synchronizers.to_vec(),
            ..Self::default()
        }
    }

    pub(crate) fn after(self, initializers: &[TestSource]) -> Self {
        Self {
            initializers: initializers.to_vec(),
            ..self
        }
    }

    pub(crate) fn or(self, fallback: TestSource) -> Self {
        Self {
            fallback: Some(fallback),
            ..self
        }
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = TestSource> {
        let lists = self.initializers.iter().chain(&self.synchronizers);
        lists.chain(&self.fallback).copied()
    }

    pub(crate) fn data_system(&self, script: &Script) -> DataSystem {
        let first_synchronizer = self.initializers.len();
        let fallback = first_synchronizer + self.synchronizers.len();
        self.parts()
            .enumerate()
            .fold(DataSystem::custom(), |system, (slot, part)| {
                let scripted_source = part.source(slot, script);
                match slot {
                    _ if slot < first_synchronizer => system.initializer(scripted_source),
                    _ if slot < fallback => system.synchronizer(scripted_source),
                    _ => system.fdv1_fallback(scripted_source),
                }
            })
    }
}
