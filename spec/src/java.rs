//! Reads a Storm class's `java`, with its `jar`, `args` and `captured`.

use gale_operator::Role;
use gale_proto::component::Source;
use gale_proto::shell::Home;
use gale_proto::{Java, Shell};
use gale_tuple::abi::Stream;
use gale_tuple::{Encode, Field, Type, Value};

use crate::Modules;
use crate::component::ComponentDraft;
use crate::diagnostic::Problems;
use crate::keys::{Section, allow, component};
use crate::mapping::Name;
use crate::yaml::Shape;

/// A component with `java`, as its topology file has it.
#[derive(Clone, Debug, PartialEq)]
pub struct JavaComponent {
    pub id: String,
    pub role: Role,
    pub class: String,
    /// The constructor's arguments, as a MessagePack list.
    pub args: Vec<u8>,
    pub files: JavaFiles,
}

/// What travels with a Java component. Paths are relative to the topology file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct JavaFiles {
    pub jars: Vec<String>,
    pub captured: Option<String>,
}

pub fn read(keys: &mut Section<'_>, class: &Name<'_>) -> (Shell, JavaFiles) {
    let jars = Vec::from_iter(keys.names(component::JAR).iter().map(|it| it.text.to_owned()));
    if keys.lacks(component::JAR) {
        keys.problems.add(&class.span, "`java` needs `jar`", "add `jar: app.jar`");
    }
    let captured = keys.name(component::CAPTURED).map(|it| it.text.to_owned());
    let mut values = Vec::new();
    if let Some(written) = keys.get(component::ARGS) {
        if captured.is_some() {
            keys.problems.add(
                &written.span,
                "a captured object has been made already",
                "remove `args` or `captured`",
            );
        } else if !matches!(written.shape, Shape::List(_) | Shape::Invalid) {
            keys.problems.add(
                &written.span,
                "`args` has the wrong value",
                "expected a list, as in `[10, words]`",
            );
        }
        values.extend(written.items().iter().filter_map(|it| it.to_value()));
    }
    let mut args = Vec::new();
    Value::List(values).encode(&mut args);
    let java = Some(Java { class: class.text.into(), args: args.into() });
    let mut shell = Shell { line: class.text.into(), java, ..Shell::default() };
    let help = "a JVM is not sandboxed; remove it";
    keys.forbid(component::LIMITS, "`limits` is not for components with `java`", help);
    if let Some(mut allow) = keys.section(component::ALLOW, "`allow`") {
        shell.env = allow.names(allow::ENV).iter().map(|name| name.text.to_owned()).collect();
        for key in [allow::DIRS, allow::HTTP] {
            allow.forbid(key, &format!("`{}` is for components with `code`", key.name), help);
        }
        allow.finish();
    }
    (shell, JavaFiles { jars, captured })
}

/// The streams that the class declares, unless the file lists them.
pub fn declared_streams(draft: &ComponentDraft<'_>, source: &crate::Source) -> Option<Vec<Stream>> {
    let is_unwritten = draft.emits.is_none() && draft.named_streams.is_empty();
    let declared =
        source.java.get(draft.id()).filter(|_| is_unwritten && draft.component.java().is_some())?;
    let field = |it: &gale_proto::Field| Field::new(&it.name, Type::Any);
    Some(
        declared
            .streams
            .iter()
            .map(|it| Stream::new(&it.name, it.fields.iter().map(field).collect()))
            .collect(),
    )
}

/// Packs the component's jars, and returns the fields of its default stream.
pub fn describe(
    draft: &mut ComponentDraft<'_>,
    source: &crate::Source,
    modules: &mut dyn Modules,
    problems: &Problems,
) -> Option<Vec<Field>> {
    let span = draft.locate(&["jar"], false);
    let Some(Source::Shell(Shell { java: Some(java), home, .. })) = &mut draft.component.source
    else {
        return None;
    };
    let component = JavaComponent {
        id: draft.key.name.clone(),
        role: draft.role,
        class: java.class.clone(),
        args: java.args.to_vec(),
        files: Some(draft.java_files.clone()).filter(|it| !it.jars.is_empty())?,
    };
    let packed =
        modules.pack_java(&component).map_err(|it| problems.add(&span, it.message, it.help));
    *home = Some(Home::Resources(packed.ok()?));
    let tick = source.java.get(&component.id).and_then(|it| it.tick_micros);
    draft.component.tick_micros =
        draft.component.tick_micros.or(tick.filter(|_| draft.role == Role::Bolt));
    draft.options.as_ref()?;
    let Some(mut streams) = declared_streams(draft, source).map(Vec::into_iter) else {
        return Some(draft.emits.clone().unwrap_or_default());
    };
    let emits = streams.next().map(|it| it.fields);
    draft.named_streams.extend(streams);
    emits
}
