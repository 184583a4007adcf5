//! The stages of a migration, and which systems each one uses.

use serde::{Deserialize, Serialize};

/// How far a migration has come. A migration flag's values are these names in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// Only the old system is used.
    Off,
    /// Reads use the old system. Writes go to both, the old first.
    DualWrite,
    /// Reads and writes go to both, and the old system's answer counts.
    Shadow,
    /// Reads and writes go to both, and the new system's answer counts.
    Live,
    /// Reads use the new system. Writes go to both, the new first.
    RampDown,
    /// Only the new system is used.
    Complete,
}

impl Stage {
    /// Returns the system whose answer counts.
    ///
    /// ```
    /// use flagkeel::migration::{Operation, Origin, Stage};
    ///
    /// assert_eq!(Stage::RampDown.authoritative(), Origin::New);
    /// assert!(Stage::RampDown.uses_both(Operation::Write));
    /// assert!(!Stage::RampDown.uses_both(Operation::Read));
    /// ```
    pub fn authoritative(self) -> Origin {
        match self {
            Self::Off | Self::DualWrite | Self::Shadow => Origin::Old,
            Self::Live | Self::RampDown | Self::Complete => Origin::New,
        }
    }

    /// Tells whether an operation goes to the other system as well.
    pub fn uses_both(self, operation: Operation) -> bool {
        match self {
            Self::Off | Self::Complete => false,
            Self::DualWrite | Self::RampDown => operation == Operation::Write,
            Self::Shadow | Self::Live => true,
        }
    }
}

/// One of a migration's two systems.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// The system being left.
    Old,
    /// The system being moved to.
    New,
}

/// What is being done to the migrated data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    /// Reading it.
    Read,
    /// Writing it.
    Write,
}
