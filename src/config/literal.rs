//! Names written so that the config reads them back as they are.

pub(crate) fn toml_list(names: &[String]) -> String {
    format!("[{}]", Vec::from_iter(names.iter().map(|name| toml_name(name))).join(", "))
}

/// A string in which the config finds no variable.
pub(crate) fn toml_name(name: &str) -> String {
    toml::Value::from(name.replace("${", "$${")).to_string()
}
