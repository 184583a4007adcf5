//! The programs are in `src/bin`. This library only has the tests compile the manual's code.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[cfg(doctest)]
        #[doc = include_str!(concat!("../../", $path))]
        mod $name {}
    )*};
}

pages! {
    readme: "README.md",
    architecture: "docs/architecture.md",
    cli: "docs/cli.md",
    configuration: "docs/configuration.md",
    data_system: "docs/data-system.md",
    databases: "docs/databases.md",
    dependability: "docs/dependability.md",
    evaluation: "docs/evaluation.md",
    events: "docs/events.md",
    flag_files: "docs/flag-files.md",
    glossary: "docs/glossary.md",
    moving: "docs/moving.md",
    night_shift: "docs/night-shift.md",
    open_feature: "docs/open-feature.md",
    operations: "docs/operations.md",
    performance: "docs/performance.md",
    retry: "docs/retry.md",
    service: "docs/service.md",
    stores: "docs/stores.md",
    testing: "docs/testing.md",
    tutorial: "docs/tutorial.md",
}
