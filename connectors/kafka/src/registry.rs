//! The option `registry`, and the calls to a Schema Registry that speaks Confluent's API.

use std::time::Duration;

use gale_connector::http::{self, URL_FORM};
use gale_connector::{secret, settings};
use gale_formats::{Schema, SchemaFile};
use gale_operator::{Fault, Gate, Hosts, Options};
use gale_tuple::Value;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Client, Url};
use serde_json::{Value as Json, json};

use crate::connection::Stage;

const TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_BYTES: usize = 8 << 20;
const MAX_FILES: usize = 100;
const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";

/// The registry's own codes for a subject, a version and a schema that it lacks. A 404 with none
/// of these comes from something that is no registry.
const NOT_FOUND: std::ops::RangeInclusive<u64> = 40401..=40403;

/// The type is not `Debug`, since it holds secrets.
#[derive(Clone, Default)]
pub struct RegistryOptions {
    url: String,
    username: Option<String>,
    password: Option<String>,
    token: Option<String>,
    ca_file: Option<String>,
}

#[derive(Clone)]
pub struct Registry {
    client: Client,
    url: Url,
    host: Hosts,
    options: RegistryOptions,
}

impl RegistryOptions {
    /// The option is a URL, or a map that has one under `url`.
    pub fn read(options: &mut Options<'_>, stage: Stage) -> Option<Self> {
        let url_under = |options: &mut Options<'_>, name| {
            let url = options.required_text(name);
            if stage == Stage::Declared {
                secret::refuse_in_url(options, name, url);
            }
            if let Some(Err(cause)) =
                url.and_then(secret::without_env).map(|it| http::parse_url(name, &it))
            {
                options.refuse(name, cause, URL_FORM);
            }
            url.unwrap_or_default().to_owned()
        };
        if let Some(Value::String(_)) = options.written().get("registry") {
            return Some(Self { url: url_under(options, "registry"), ..Self::default() });
        }
        options.nested("registry", |options| {
            let [username, password, token, ca_file] = ["username", "password", "token", "ca_file"]
                .map(|name| {
                    let text = options.text(name);
                    if stage == Stage::Declared && secret::is_secret_name(name) {
                        secret::refuse_written(options, name, text);
                    }
                    text.map(String::from)
                });
            Self { url: url_under(options, "url"), username, password, token, ca_file }
        })
    }

    pub async fn open(self, gate: &Gate) -> Result<Registry, Fault> {
        let (url, host) = http::parse_url("registry", &self.url).map_err(Fault::Fatal)?;
        gate.net(&host)
            .map_err(|why| Fault::Fatal(format!("cannot reach the registry {host}: {why}")))?;
        let gate = gate.clone();
        settings::off_thread(move || {
            let client = http::client(&url, (&gate, self.ca_file.as_deref()), TIMEOUT)?;
            Ok(Registry { client, url, host, options: self })
        })
        .await
    }
}

impl Registry {
    /// The files of the schema with this id, each after those that it refers to. The inner error
    /// says that the registry has no such schema.
    pub async fn fetch(&self, id: u32) -> Result<Result<Vec<SchemaFile>, String>, Fault> {
        let lacks = |what: &str| Ok(Err(format!("the registry {} lacks {what}", self.host)));
        // Ids are signed, and Apicurio answers a larger number as if the path were wrong.
        if i32::try_from(id).is_err() {
            return lacks("it");
        }
        let Some(main) = self.ask(&["schemas", "ids", &id.to_string()], None).await? else {
            return lacks("it");
        };
        let (mut open, mut done) = (vec![(format!("schema-{id}"), main)], Vec::<SchemaFile>::new());
        while let Some((name, entry)) = open.last() {
            let is_new = |it: &&Json| {
                open.iter()
                    .map(|it| &it.0)
                    .chain(done.iter().map(|it| &it.name))
                    .all(|name| it["name"] != **name)
            };
            let Some(reference) = entry["references"].as_array().into_iter().flatten().find(is_new)
            else {
                done.push(SchemaFile { name: name.clone(), text: text(entry, "schema").into() });
                open.pop();
                continue;
            };
            let (subject, version) = (text(reference, "subject"), reference["version"].to_string());
            match self.ask(&["subjects", subject, "versions", &version], None).await? {
                _ if open.len() + done.len() >= MAX_FILES => {
                    return Ok(Err(format!("it has over {MAX_FILES} files")));
                }
                Some(entry) => open.push((text(reference, "name").into(), entry)),
                None => {
                    return lacks(&format!(
                        "version {version} of `{subject:.200}`, which it refers to"
                    ));
                }
            }
        }
        Ok(Ok(done))
    }

    /// Registers the schema and the files that it imports, unless the registry has them, and returns
    /// its id. An imported file's subject is its name.
    pub async fn register(&self, subject: &str, schema: &Schema) -> Result<u32, Fault> {
        let (mut references, mut id) = (Vec::<Json>::new(), None);
        for (index, file) in schema.files.iter().enumerate() {
            let subject = if index + 1 == schema.files.len() { subject } else { &file.name };
            let imports = schema.imports(file);
            let own = Vec::from_iter(
                references.iter().filter(|it| imports.iter().any(|name| it["name"] == **name)),
            );
            let body =
                json!({ "schema": file.text, "schemaType": schema.kind(), "references": own });
            // The lookup comes first, because it needs no right to write.
            let mut found = self.ask(&["subjects", subject], Some(&body)).await?;
            if found.is_none() {
                let added = self.ask(&["subjects", subject, "versions"], Some(&body)).await?;
                found = self.ask(&["subjects", subject], Some(&body)).await?.or(added);
            }
            let found = found.unwrap_or_default();
            let version = found["version"].as_i64().unwrap_or(-1);
            references.push(json!({ "name": file.name, "subject": subject, "version": version }));
            id = found["id"].as_u64().and_then(|it| it.try_into().ok());
        }
        id.ok_or_else(|| {
            Fault::Retry(format!("the registry {} gave no id for `{subject}`", self.host))
        })
    }

    /// A GET, or a POST of `body`. Returns `None` if the registry lacks what the path names.
    async fn ask(&self, path: &[&str], body: Option<&Json>) -> Result<Option<Json>, Fault> {
        let (mut url, host) = (self.url.clone(), &self.host);
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        let mut request = match body {
            Some(body) => {
                self.client.post(url).header(CONTENT_TYPE, MEDIA_TYPE).body(body.to_string())
            }
            None => self.client.get(url),
        };
        if let Some(token) = &self.options.token {
            request = request.bearer_auth(token);
        } else if let Some(username) = &self.options.username {
            request = request.basic_auth(username, self.options.password.as_ref());
        }
        let exchange = async {
            let mut response =
                request.header(ACCEPT, format!("{MEDIA_TYPE}, application/json")).send().await?;
            http::body_of(&mut response, ANSWER_BYTES).await.map(|body| (response.status(), body))
        };
        let unreachable = |error| {
            Fault::Retry(format!("cannot reach the registry {host}: {}", http::cause_of(&error)))
        };
        let (status, answer) = exchange.await.map_err(unreachable)?;
        let answer: Json = serde_json::from_slice(&answer).unwrap_or_default();
        let answered = format!("the registry {host} answered {status}");
        match status.as_u16() {
            200..=299 if answer.get("schema").or(answer.get("id")).is_some() => Ok(Some(answer)),
            404 if answer["error_code"].as_u64().is_some_and(|it| NOT_FOUND.contains(&it)) => {
                Ok(None)
            }
            409 | 422 if body.is_some() => Err(Fault::Fatal(format!(
                "{answered} for the subject `{}`: {:.600}\n  help: change the schema so that it fits the subject's earlier ones, or choose another `subject`",
                path[1],
                text(&answer, "message")
            ))),
            401 | 403 => Err(Fault::Retry(format!(
                "{answered}; check its `username` and `password`, or its `token`"
            ))),
            ..500 if status.as_u16() != 429 => Err(Fault::Retry(format!(
                "{answered}, and not as a registry does; check the path of its URL"
            ))),
            _ => Err(Fault::Retry(answered)),
        }
    }
}

fn text<'a>(json: &'a Json, key: &str) -> &'a str {
    json[key].as_str().unwrap_or_default()
}
