//! Each module knows only those below it.

use std::path::Path;

/// From the bottom up. Modules on one line do not know each other.
const LAYERS: &[&[&str]] = &[
    &["error", "settings", "vector"],
    &["storage", "parallel", "monitor"],
    &["sort", "input"],
    &["payment"],
    &["limits", "config"],
    &["document"],
    &["ledger"],
    &["budget"],
    &["pipeline"],
    &["job", "init"],
    &["verify", "report", "cluster", "watch"],
];

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|modules| modules.contains(&module))
}

fn first_word(text: &str) -> &str {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap()
}

#[test]
fn no_module_names_one_beside_or_above_it() {
    let (src, mut wrong) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), Vec::new());
    for path in walkdir::WalkDir::new(&src).into_iter().map(|entry| entry.unwrap().into_path()) {
        let name = path.strip_prefix(&src).unwrap().to_str().unwrap();
        let module = first_word(name);
        // The command is a crate of its own, and sees only what is public.
        if !name.ends_with(".rs") || name.contains("tests") || matches!(module, "lib" | "main" | "cli") {
            continue;
        }
        let own = layer(module).unwrap_or_else(|| panic!("give {module} its place in LAYERS"));
        let text = std::fs::read_to_string(&path).unwrap();
        let code = text.lines().take_while(|line| *line != "mod tests {");
        for line in code.filter(|line| !line.trim_start().starts_with("//")) {
            // A name from the crate's root would hide its module, so that is wrong too.
            let mut used = line.split("crate::").skip(1).map(first_word);
            if used.any(|used| used != module && layer(used).is_none_or(|its| its >= own)) {
                wrong.push(format!("{name}: {}", line.trim()));
            }
        }
    }
    assert!(wrong.is_empty(), "name only lower modules, and by their own paths:\n{}", wrong.join("\n"));
}
