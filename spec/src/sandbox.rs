//! Reads the `limits` and `allow` of a component with `code`.

use gale_operator::{Hosts, Sandbox};
use gale_proto::Code;

use crate::keys::{Section, allow, component, limits};
use crate::mapping::Name;

/// The result has no module yet, since that is resolved when the component is described.
pub fn read(component: &mut Section<'_>, path: &str) -> Code {
    let mut code = Code {
        path: path.to_owned(),
        memory_bytes: limits::MEMORY.default_value(),
        time_micros: Sandbox::default().time.as_micros() as u64,
        ..Code::default()
    };
    if let Some(mut limits) = component.section(component::LIMITS, "`limits`") {
        code.memory_bytes = limits.read_or_default(limits::MEMORY);
        code.time_micros = limits.read(limits::TUPLE).unwrap_or(code.time_micros);
        limits.finish();
    }
    if let Some(mut allow) = component.section(component::ALLOW, "`allow`") {
        let texts = |names: Vec<Name<'_>>| names.iter().map(|name| name.text.to_owned()).collect();
        (code.dirs, code.env) = (texts(allow.names(allow::DIRS)), texts(allow.names(allow::ENV)));
        for Name { text, span } in allow.names(allow::HTTP) {
            match text.parse::<Hosts>() {
                Ok(hosts) => code.http.push(hosts.to_string()),
                Err(help) => allow.problems.add(&span, format!("`{text}` is not a host"), help),
            }
        }
        allow.finish();
    }
    code
}
