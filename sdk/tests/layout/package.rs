//! What the published crate holds.

use std::fs;
use std::path::Path;

#[test]
fn the_readme_links_only_to_files_that_are_packaged_with_it() {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let read = |name: &str| fs::read_to_string(package.join(name)).unwrap();
    let manifest: serde_json::Value = toml::from_str(&read("Cargo.toml")).unwrap();
    let included = manifest["package"]["include"].as_array().unwrap();
    let is_packaged = |path: &str| {
        let mut patterns = included.iter().filter_map(|pattern| pattern.as_str());
        package.join(path).exists()
            && patterns.any(|pattern| path.starts_with(pattern.trim_matches(['/', '*'])))
    };

    let readme = read(manifest["package"]["readme"].as_str().unwrap());
    let targets = readme.split("](").skip(1);
    let paths: Vec<_> = targets
        .filter_map(|rest| rest.split([')', '#']).next())
        .filter(|path| !path.is_empty() && !path.contains("://"))
        .collect();
    assert!(paths.contains(&"docs/tutorial.md"));
    let broken: Vec<_> = paths.iter().filter(|path| !is_packaged(path)).collect();
    assert!(broken.is_empty(), "{broken:#?}");
}
