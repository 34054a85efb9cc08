//! Translates Flux's `spouts` and `bolts`.

use gale_operator::{Role, suggest};
use gale_tuple::Value;
use gale_tuple::abi::Stream;

use super::classes::Class;
use super::config::Config;
use super::objects::Objects;
use super::{Findings, kafka};
use crate::MAX_PARALLELISM;
use crate::diagnostic::{Problems, Span};
use crate::mapping::{self, Mapping};
use crate::yaml::{Key, Node, Shape};

const METHODS: [&str; 3] = ["setDefaultStream", "setNamedStream", "addComponentConfig"];

/// Keys that tell Storm's scheduler what a task needs.
const LOADS: [&str; 3] = ["cpuLoad", "onHeapMemoryLoad", "offHeapMemoryLoad"];

type Entries = Vec<(Key, Node)>;

pub struct Component {
    pub id: Key,
    pub role: Role,
    /// `None` if the class is missing, or Gale cannot run it.
    class: Option<Class>,
    /// The component's keys in a Gale topology, except `inputs`, `emits` and `streams`.
    keys: Entries,
    /// The fields of each stream, by name.
    streams: Entries,
    pub inputs: Vec<Node>,
}

impl Component {
    /// Whether the component certainly has no stream of this name.
    pub fn lacks_stream(&self, name: &str) -> bool {
        match self.class {
            None => false,
            Some(Class::Shell) => self.streams.iter().all(|(key, _)| key.name != name),
            Some(class) => class == Class::LogInfoBolt || name != Stream::DEFAULT,
        }
    }

    pub fn is_shell(&self) -> bool {
        self.class == Some(Class::Shell)
    }

    pub fn to_entry(&self) -> (Key, Node) {
        let (mut keys, span) = (self.keys.clone(), &self.id.span);
        if !self.inputs.is_empty() {
            keys.push(Node::list(self.inputs.clone(), span).under("inputs"));
        }
        let (default, named): (Entries, Entries) =
            self.streams.iter().cloned().partition(|(key, _)| key.name == Stream::DEFAULT);
        keys.extend(default.into_iter().map(|(_, fields)| fields.under("emits")));
        keys.extend((!named.is_empty()).then(|| Node::map(named, span).under("streams")));
        (self.id.clone(), Node::map(keys, span))
    }

    /// As in Storm, a stream that is declared again is replaced.
    fn declare(&mut self, name: Key, fields: &Node, problems: &Problems) {
        self.streams.retain(|(key, _)| key.name != name.name);
        let fields = texts(fields, "the fields", problems);
        self.streams.extend(fields.filter(|it| !it.items().is_empty()).map(|it| (name, it)));
    }

    /// Applies `configMethods`, and returns the config entries that they add.
    fn call_methods(&mut self, methods: &[Node], problems: &Problems) -> Entries {
        let (mut config, key) = (Vec::new(), |node| key_of(node, problems));
        for method in methods {
            let Some(mut keys) = Mapping::new(method, "a config method", problems) else {
                continue;
            };
            let (name, args) = (keys.name("name"), keys.get("args").map_or(&[][..], Node::items));
            if keys.lacks("name") {
                problems.add(&method.span, "this method has no `name`", "add `name: method`");
            }
            keys.finish();
            let Some(name) = name else { continue };
            match (name.text, args) {
                ("setDefaultStream", [fields]) => {
                    self.declare(default_stream(fields), fields, problems)
                }
                ("setNamedStream", [stream, fields]) => {
                    key(stream).into_iter().for_each(|name| self.declare(name, fields, problems));
                }
                ("addComponentConfig", [name, value]) => {
                    config.extend(key(name).zip(Some(value.clone())))
                }
                (known, _) if METHODS.contains(&known) => {
                    let help = match known {
                        "setDefaultStream" => "write `args: [[field, ..]]`",
                        "setNamedStream" => "write `args: [stream, [field, ..]]`",
                        _ => "write `args: [key, value]`",
                    };
                    problems.add(&name.span, format!("`{known}` has the wrong arguments"), help);
                }
                (other, _) => {
                    let message = format!("Gale has no config method `{other}`");
                    problems.add(&name.span, message, suggest(other, &METHODS));
                }
            }
        }
        config
    }

    fn construct_shell(&mut self, args: &[Node], class_at: &Span, problems: &Problems) {
        let ([command] | [command, _]) = args else {
            let help = "write `constructorArgs: [[program, argument, ..], [field, ..]]`";
            return problems.add(class_at, "this class takes a command, and its fields", help);
        };
        self.keys.extend(texts(command, "the command", problems).map(|it| it.under("shell")));
        if let Some(fields) = args.get(1) {
            self.declare(default_stream(fields), fields, problems);
        }
    }

    fn configure_shell(&mut self, config: Config, resources: Option<&str>) {
        let span = &self.id.span;
        self.keys.extend(resources.map(|folder| Node::text(folder, span).under("resources")));
        self.keys
            .extend((!config.conf.is_empty()).then(|| Node::map(config.conf, span).under("with")));
        let tick = config.tick.filter(|_| self.role == Role::Bolt);
        self.keys.extend(tick.map(|tick| tick.under("tick")));
        let limits =
            config.subprocess_timeout.map(|time| Node::map(vec![time.under("tuple")], span));
        self.keys.extend(limits.map(|limits| limits.under("limits")));
    }
}

pub fn read(
    node: &Node,
    role: Role,
    shared: &Config,
    resources: Option<&str>,
    objects: &Objects<'_>,
    findings: &Findings,
) -> Option<Component> {
    let problems = &findings.problems;
    let what = if role == Role::Spout { "a Flux spout" } else { "a Flux bolt" };
    let mut keys = Mapping::new(node, what, problems)?;
    for key in ["id", "className"].into_iter().filter(|key| keys.lacks(key)) {
        problems.add(&node.span, format!("this {role} has no `{key}`"), format!("add `{key}: ..`"));
    }
    let (id, class_name) =
        (keys.get("id").and_then(|id| key_of(id, problems)), keys.name("className"));
    let class = class_name.as_ref().and_then(|name| Class::of(name, role, problems));
    let mut component = Component {
        id: id?,
        role,
        class,
        keys: Vec::new(),
        streams: Vec::new(),
        inputs: Vec::new(),
    };
    // The other keys of a class that cannot run are not checked, since their mistakes would be
    // noise.
    let Some((class, class_name)) = class.zip(class_name) else { return Some(component) };

    let mut list = |key| keys.get(key).map_or(&[][..], Node::items);
    let (args, methods) = (list("constructorArgs"), list("configMethods"));
    let mut own = Vec::new();
    if let Some(built_in) = class.built_in() {
        component.keys.push(Node::text(built_in, &class_name.span).under("use"));
        if class != Class::KafkaSpout {
            own.extend(construct_sample(class, args, problems));
        } else if let Some([with, emits]) = kafka::spout(args, &class_name.span, objects, findings)
        {
            component.keys.push(with.under("with"));
            component.streams.push((default_stream(&emits), emits));
        }
        if let Some(method) = methods.first() {
            problems.add(&method.span, "this class has no config methods", "remove it");
        }
    } else {
        component.construct_shell(args, &class_name.span, problems);
        own = component.call_methods(methods, problems);
    }
    own.extend(
        keys.get("config")
            .into_iter()
            .flat_map(|it| mapping::entries(it, "`config`", problems))
            .cloned(),
    );
    let config = shared.clone().with(&own, findings);
    component.keys.extend(parallelism(&mut keys, &config).map(|it| it.under("parallelism")));
    if component.is_shell() {
        component.configure_shell(config, resources);
    }
    check_other_keys(keys, findings);
    Some(component)
}

/// Reads the constructor arguments of one of Storm's sample classes, and returns the config entry
/// that they amount to.
fn construct_sample(class: Class, args: &[Node], problems: &Problems) -> Option<(Key, Node)> {
    let first = args.first()?;
    match (class, first.to_value(), args.len()) {
        (Class::TestWordSpout, Some(Value::Bool(is_distributed)), 1) => (!is_distributed)
            .then(|| Node::int(1, &first.span).under("topology.max.task.parallelism")),
        _ => {
            problems.add(&first.span, "this class takes no such arguments", "remove them");
            None
        }
    }
}

/// Gale has no executors, so its `parallelism` is Storm's number of tasks. Returns `None` for 1,
/// the default.
fn parallelism(keys: &mut Mapping<'_>, config: &Config) -> Option<Node> {
    let (tasks, executors) = (
        keys.number("numTasks", 1..=MAX_PARALLELISM),
        keys.number("parallelism", 1..=MAX_PARALLELISM),
    );
    let count = tasks.or(config.tasks).or(executors)?.min(config.max_tasks.unwrap_or(u32::MAX));
    let written = keys.get("numTasks").or(keys.get("parallelism")).unwrap_or(keys.node);
    (count > 1).then(|| Node::int(count, &written.span))
}

fn check_other_keys(mut keys: Mapping<'_>, findings: &Findings) {
    for key in LOADS {
        let note =
            || format!("`{key}` means nothing to Gale, which places tasks by slots and labels");
        keys.get(key).inspect(|node| findings.note(&node.span, note()));
    }
    for key in ["properties", "factory", "factoryArgs"] {
        if let Some(node) = keys.get(key).filter(|node| !node.items().is_empty()) {
            let help = "use `constructorArgs` and `configMethods`";
            keys.problems.add(&node.span, format!("`{key}` needs Java"), help);
        }
    }
    keys.finish();
}

fn default_stream(fields: &Node) -> Key {
    Key { name: Stream::DEFAULT.into(), span: fields.span.clone() }
}

fn key_of(node: &Node, problems: &Problems) -> Option<Key> {
    mapping::name(node, "a name", problems)
        .map(|name| Key { name: name.text.into(), span: name.span })
}

/// Reads a list as texts, even the items that look like numbers.
pub fn texts(node: &Node, what: &str, problems: &Problems) -> Option<Node> {
    let text = |item: &Node| match &item.shape {
        Shape::Scalar(_, text) => Some(Node::text(text, &item.span)),
        _ => None,
    };
    let items = match &node.shape {
        Shape::List(items) => items.iter().map(text).collect::<Option<Vec<_>>>(),
        _ => None,
    };
    if items.is_none() && node.to_value().is_some() {
        problems.add(
            &node.span,
            format!("{what} must be a list of text"),
            "write `[\"a\", \"b\"]`",
        );
    }
    Some(Node::list(items?, &node.span))
}
