//! Shrinking a request that was too big.

use serde::Deserialize;

use crate::error::{ConfigError, ensure};

/// How the page size shrinks when a filter gives [`ReducePageSize`](super::Action::ReducePageSize).
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct PageReduction {
    factor: f64,
    min_page_size: usize,
    max_attempts: u32,
    reset: PageReset,
    message: Option<String>,
}

/// When a reduced page size goes back up. Each load starts at the configured size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PageReset {
    /// It stays reduced for the rest of the load.
    #[default]
    Never,
    /// It goes back after each page that succeeds.
    AfterEachPage,
}

impl Default for PageReduction {
    fn default() -> Self {
        Self {
            factor: 2.0,
            min_page_size: 1,
            max_attempts: 5,
            reset: PageReset::Never,
            message: None,
        }
    }
}

impl PageReduction {
    /// Halves the size, at most five times in one load of one collection.
    pub fn new() -> Self {
        Self::default()
    }

    /// What each reduction divides the size by. It must be above 1; the default is 2.
    pub fn factor(mut self, factor: f64) -> Self {
        self.factor = factor;
        self
    }

    /// The smallest size to ask for. The default is 1.
    pub fn min_page_size(mut self, size: usize) -> Self {
        self.min_page_size = size;
        self
    }

    /// How many reductions one load of one collection may make. The default is 5.
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.max_attempts = attempts;
        self
    }

    /// When the size goes back up. The default is [`PageReset::Never`].
    pub fn reset(mut self, reset: PageReset) -> Self {
        self.reset = reset;
        self
    }

    /// Advice of your own, added to the error when the size can shrink no further.
    pub fn message(mut self, message: impl Into<String>) -> Self {
        self.message = Some(message.into());
        self
    }

    pub(crate) fn check(&self, page_size: usize) -> Result<(), ConfigError> {
        let Self {
            factor,
            min_page_size,
            max_attempts,
            ..
        } = *self;
        ensure(
            factor > 1.0,
            format_args!("the reduction `factor` is {factor}; set it above 1"),
        )?;
        ensure(
            max_attempts > 0,
            "the reduction `max_attempts` is 0; set it to 1 or more",
        )?;
        ensure(
            (1..=page_size).contains(&min_page_size),
            format_args!(
                "`min_page_size` is {min_page_size}; set it between 1 and `page_size` ({page_size})"
            ),
        )
    }
}

/// The size in force during one load.
#[derive(Debug)]
pub(crate) struct PageSizer<'a> {
    settings: &'a PageReduction,
    configured: usize,
    size: usize,
    reductions: u32,
}

impl<'a> PageSizer<'a> {
    pub(crate) fn new(settings: &'a PageReduction, size: usize) -> Self {
        Self {
            settings,
            configured: size,
            size,
            reductions: 0,
        }
    }

    pub(crate) fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn page_succeeded(&mut self) {
        if self.settings.reset == PageReset::AfterEachPage {
            self.size = self.configured;
        }
    }

    /// Makes the size strictly smaller, or says which setting stands in the way.
    pub(crate) fn reduce(&mut self) -> Result<usize, String> {
        let PageReduction {
            factor,
            min_page_size,
            max_attempts,
            ..
        } = *self.settings;
        if self.size <= min_page_size {
            return Err(self.exhausted(match min_page_size {
                1 => "`min_page_size` is 1 already, so the service must take single records".into(),
                _ => format!("lower `min_page_size`, which is {min_page_size}"),
            }));
        }
        if self.reductions >= max_attempts {
            let fix =
                format!("raise `max_attempts`, which is {max_attempts}, or lower `page_size`");
            return Err(self.exhausted(fix));
        }
        let divided = (self.size as f64 / factor) as usize;
        self.size = divided.min(self.size - 1).max(min_page_size);
        self.reductions += 1;
        Ok(self.size)
    }

    fn exhausted(&self, fix: String) -> String {
        let advice = self
            .settings
            .message
            .as_ref()
            .map(|advice| format!("; {advice}"));
        format!(
            "it still fails at page size {}: {fix}{}",
            self.size,
            advice.unwrap_or_default()
        )
    }
}
