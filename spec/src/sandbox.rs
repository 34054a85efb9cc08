//! A component's `limits` and `allow`.

use gale_operator::{Hosts, Sandbox};
use gale_proto::Code;

use crate::mapping::{Mapping, Name};

/// A `Code` that still lacks its module.
pub fn read(component: &mut Mapping<'_>, path: &str) -> Code {
    let defaults = Sandbox::default();
    let mut code = Code {
        path: path.to_owned(),
        memory_bytes: defaults.memory,
        time_micros: defaults.time.as_micros() as u64,
        ..Code::default()
    };
    if let Some(mut limits) = component.mapping("limits", "`limits`") {
        code.memory_bytes = limits.size("memory", 1 << 20..=4 << 30).unwrap_or(code.memory_bytes);
        code.time_micros = limits.duration("tuple").unwrap_or(code.time_micros);
        limits.finish();
    }
    if let Some(mut allow) = component.mapping("allow", "`allow`") {
        let texts = |names: Vec<Name<'_>>| names.iter().map(|name| name.text.to_owned()).collect();
        (code.dirs, code.env) = (texts(allow.names("dirs")), texts(allow.names("env")));
        for Name { text, span } in allow.names("http") {
            match text.parse::<Hosts>() {
                Ok(hosts) => code.http.push(hosts.to_string()),
                Err(help) => allow.problems.add(&span, format!("`{text}` is not a host"), help),
            }
        }
        allow.finish();
    }
    code
}
