//! Gets tokens for OAUTHBEARER by OAuth's client credentials grant.
//!
//! librdkafka would do this with libcurl, past the gate. So Gale takes its properties, and does it instead.

use gale_connector::{http, secret};
use gale_operator::{Fault, Gate, Hosts, Options, Problem};
use gale_tuple::Time;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Client, Url};
use serde_json::Value;

use crate::client::REQUEST_TIMEOUT;
use crate::properties::Properties;

const URL: &str = "sasl.oauthbearer.token.endpoint.url";
const CLIENT_ID: &str = "sasl.oauthbearer.client.id";
const CLIENT_SECRET: &str = "sasl.oauthbearer.client.secret";
const SCOPE: &str = "sasl.oauthbearer.scope";
const EXTENSIONS: &str = "sasl.oauthbearer.extensions";
const CA_FILE: &str = "https.ca.location";
const METHOD: &str = "sasl.oauthbearer.method";

/// The properties that librdkafka never sees.
pub const PROPERTIES: [&str; 7] =
    [URL, CLIENT_ID, CLIENT_SECRET, SCOPE, EXTENSIONS, CA_FILE, METHOD];

const ANSWER_BYTES: usize = 1 << 20;

/// For how many seconds a token is used if the endpoint does not say, and at the most.
const USUAL_LIFETIME: f64 = 300.0;
const LONGEST_LIFETIME: f64 = 86_400.0;

/// Refuses properties with which no token could be had.
pub fn check(properties: &Properties, options: &mut Options<'_>) {
    let is = |name: &str, wanted: &str| {
        properties.get(name).is_some_and(|it| it.eq_ignore_ascii_case(wanted))
    };
    let known = |name: &str| secret::without_env(properties.get(name)?);
    let mut refuse = |message: String, help: &str| {
        options.add(Problem::at(&["with", "properties"], message, help).in_key());
    };
    let has_any = PROPERTIES.iter().any(|it| properties.contains_key(*it) && !is(it, "default"));
    let is_wanted = is("sasl.mechanisms", "OAUTHBEARER");
    if !has_any && (!is_wanted || properties.contains_key("enable.sasl.oauthbearer.unsecure.jwt")) {
        return;
    }
    let is_other = |name: &str, is_right: fn(&str) -> bool| {
        !properties.contains_key(name)
            || known(name).is_some_and(|it| !is_right(&it.to_lowercase()))
    };
    if is_other("sasl.mechanisms", |it| it == "oauthbearer")
        || is_other("security.protocol", |it| it.starts_with("sasl_"))
    {
        let help = "write `security.protocol: sasl_ssl` and `sasl.mechanism: OAUTHBEARER`";
        refuse("no broker would be given the token".into(), help);
    }
    for name in [URL, CLIENT_ID, CLIENT_SECRET].iter().filter(|it| !properties.contains_key(**it)) {
        refuse(
            format!("OAUTHBEARER needs the property `{name}`"),
            "Gale gets a token with a client's id and secret",
        );
    }
    if let Some(Err(cause)) = known(URL).map(|it| http::parse_url(URL, &it)) {
        refuse(cause, http::URL_FORM);
    }
    if known(EXTENSIONS).is_some_and(|it| extensions(&it).is_none()) {
        refuse(format!("`{EXTENSIONS}` cannot be read"), "write `name=value,name=value`");
    }
}

/// Each name, followed by its value.
fn extensions(text: &str) -> Option<Vec<String>> {
    let pairs = text.split(',').filter(|it| !it.trim().is_empty()).map(|it| it.split_once('='));
    let pairs: Vec<_> = pairs.collect::<Option<_>>()?;
    Some(pairs.into_iter().flat_map(<[&str; 2]>::from).map(|it| it.trim().into()).collect())
}

/// The type is not `Debug`, since it holds a secret.
#[derive(Clone)]
pub struct TokenEndpoint {
    url: Url,
    /// Messages show only this part of the URL.
    host: Hosts,
    pub client_id: String,
    client_secret: String,
    scope: Option<String>,
    pub extensions: Vec<String>,
    ca_file: Option<String>,
    gate: Gate,
}

pub struct Token {
    pub value: String,
    pub expires_millis: i64,
}

impl TokenEndpoint {
    /// Returns `None` if the properties name no endpoint.
    pub fn open(properties: &Properties, gate: &Gate) -> Result<Option<Self>, Fault> {
        let get = |name: &str| properties.get(name).cloned();
        let Some(url) = get(URL) else { return Ok(None) };
        let (url, host) = http::parse_url(URL, &url).map_err(Fault::Fatal)?;
        gate.net(&host)
            .map_err(|why| Fault::Fatal(format!("cannot get a token from {host}: {why}")))?;
        Ok(Some(Self {
            url,
            host,
            client_id: get(CLIENT_ID).unwrap_or_default(),
            client_secret: get(CLIENT_SECRET).unwrap_or_default(),
            scope: get(SCOPE),
            extensions: get(EXTENSIONS).and_then(|it| extensions(&it)).unwrap_or_default(),
            ca_file: get(CA_FILE).filter(|it| it != "probe"),
            gate: gate.clone(),
        }))
    }

    /// Blocks. The fault is fatal if waiting is unlikely to help.
    pub fn fetch(&self) -> Result<Token, Fault> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| self.fault(Fault::Retry, &error.to_string()))?;
        let client =
            http::client(&self.url, (&self.gate, self.ca_file.as_deref()), REQUEST_TIMEOUT);
        let client = client.map_err(|why| self.fault(Fault::Fatal, &why))?;
        let token = runtime.block_on(self.ask(client));
        // A look-up of the host's name may outlast the request's timeout.
        runtime.shutdown_background();
        token
    }

    async fn ask(&self, client: Client) -> Result<Token, Fault> {
        let unreachable = |error| {
            let kind = if http::is_untrusted(&error) { Fault::Fatal } else { Fault::Retry };
            self.fault(kind, &http::cause_of(&error))
        };
        let form = url::form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "client_credentials")
            .extend_pairs(self.scope.iter().map(|scope| ("scope", scope)))
            .finish();
        let request = (client.post(self.url.clone()).body(form))
            .basic_auth(&self.client_id, Some(&self.client_secret))
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .header(ACCEPT, "application/json");
        let asked = Time::now().0 / 1000;
        let mut response = request.send().await.map_err(unreachable)?;
        let body = http::body_of(&mut response, ANSWER_BYTES).await.map_err(unreachable)?;
        let (status, answer) =
            (response.status(), serde_json::from_slice(&body).unwrap_or(Value::Null));
        if !status.is_success() {
            let is_transient = status.is_server_error() || matches!(status.as_u16(), 408 | 429);
            let code = answer["error"]
                .as_str()
                .map(|it| format!(", {:.100}", it.escape_debug().to_string()));
            let why = format!("it answers {status}{}", code.unwrap_or_default());
            return Err(self.fault(if is_transient { Fault::Retry } else { Fault::Fatal }, &why));
        }
        let value = answer["access_token"].as_str().filter(|it| !it.is_empty());
        let value =
            value.ok_or_else(|| self.fault(Fault::Fatal, "its answer has no `access_token`"))?;
        // Some endpoints write the number as text.
        let seconds =
            answer["expires_in"].as_f64().or_else(|| answer["expires_in"].as_str()?.parse().ok());
        let seconds = seconds.unwrap_or(USUAL_LIFETIME).clamp(0.0, LONGEST_LIFETIME);
        Ok(Token { value: value.into(), expires_millis: asked + (seconds * 1000.0) as i64 })
    }

    pub fn fault(&self, kind: fn(String) -> Fault, why: &str) -> Fault {
        kind(format!("cannot get a token from {}: {why}", self.host))
    }
}
