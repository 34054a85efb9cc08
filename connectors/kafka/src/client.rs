//! Creates librdkafka's clients, checks each broker that they contact with the gate, and records
//! their errors.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

use gale_operator::Fault;
use rdkafka::bindings::{self, rd_kafka_conf_t, rd_kafka_t};
use rdkafka::client::Client;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::metadata::Metadata;
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientConfig, ClientContext};

use crate::connection::Connection;

/// The timeout of each request to a broker.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// For this long, librdkafka's last error is reported as the cause of a failure. librdkafka repeats
/// a lasting error every 30 s.
const ERROR_LIFETIME: Duration = Duration::from_secs(40);

/// What OpenSSL says when either side does not accept the other's certificate.
const REFUSED_CERTIFICATE: [&str; 5] = [
    "certificate verify failed",
    "alert bad certificate",
    "alert certificate required",
    "alert certificate unknown",
    "alert unknown ca",
];

/// What librdkafka is told when there is no token. It repeats that as an error of its own.
const NO_TOKEN: &str = "Gale has no token";

/// The state that a client's callbacks share with the client's owner. `T` is the owner's own part.
pub struct Context<T = ()> {
    connection: Connection,
    errors: Mutex<RecentErrors>,
    has_new_id: AtomicBool,
    pub own: T,
}

#[derive(Default)]
struct RecentErrors {
    last_error: Option<(String, Instant)>,
    /// Whether the last error was about credentials or certificates.
    is_auth_failure: bool,
    /// Why the gate refused a broker that the cluster named.
    blocked_broker: Option<String>,
    /// Why the last attempt to get a token failed. Errors of the brokers may only follow from this.
    token_fault: Option<Fault>,
}

impl<T> Context<T> {
    /// A fault that says what could not be done, and the likely cause.
    pub fn retry(&self, doing: &str, error: impl std::fmt::Display) -> Fault {
        let errors = self.errors();
        let last_error = errors.last_error.as_ref().filter(|(_, at)| at.elapsed() < ERROR_LIFETIME);
        let of_token = errors.token_fault.as_ref().map(ToString::to_string);
        let cause = errors.blocked_broker.as_ref().or(of_token.as_ref());
        let cause = cause.or(last_error.map(|(text, _)| text));
        let cause = cause.map(|cause| format!("; {cause}")).unwrap_or_default();
        Fault::Retry(self.connection.without_secrets(&format!("cannot {doing}: {error}{cause}")))
    }

    /// Makes an authentication failure fatal. This is for a task that has never reached a broker,
    /// since waiting would not fix its credentials.
    pub fn fatal_if_auth_failed(&self, fault: Fault) -> Fault {
        let errors = self.errors();
        let of_token = errors.token_fault.as_ref().map(|it| matches!(it, Fault::Fatal(_)));
        match fault {
            Fault::Retry(cause) if of_token.unwrap_or(errors.is_auth_failure) => {
                Fault::Fatal(cause)
            }
            fault => fault,
        }
    }

    pub fn take_blocked_broker(&self) -> Option<String> {
        self.errors().blocked_broker.take()
    }

    /// Whether a topic or the cluster has shown a new id since the last call. For a consumer
    /// configured with [`watch_ids`], the flag is set before any message is fetched under the new
    /// id.
    pub fn take_new_id(&self) -> bool {
        self.has_new_id.swap(false, Ordering::SeqCst)
    }

    fn record_error(&self, code: Option<Code>, reason: &str) {
        let reason = self.connection.without_secrets(reason);
        tracing::debug!("Kafka: {reason}");
        // `AllBrokersDown` only sums up earlier errors, which say more.
        if code != Some(Code::AllBrokersDown) && !reason.contains(NO_TOKEN) {
            let mut errors = self.errors();
            errors.is_auth_failure = code == Some(Code::Authentication)
                || REFUSED_CERTIFICATE.iter().any(|it| reason.contains(it));
            errors.last_error = Some((reason, Instant::now()));
        }
    }

    fn errors(&self) -> MutexGuard<'_, RecentErrors> {
        self.errors.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Send + Sync> ClientContext for Context<T> {
    fn log(&self, _: RDKafkaLogLevel, _: &str, _: &str) {}

    fn error(&self, error: KafkaError, reason: &str) {
        self.record_error(error.rdkafka_error_code(), reason);
    }
}

impl ConsumerContext for Context {}

/// Creates a consumer or a producer. `inner` returns the client that it wraps.
pub fn create<C, T>(
    connection: &Connection,
    config: &ClientConfig,
    own: T,
    inner: fn(&C) -> &Client<Context<T>>,
) -> Result<C, Fault>
where
    C: FromClientConfigAndContext<Context<T>>,
    T: Send + Sync,
{
    keep_openssl_at_exit();
    let refuse = |why: String| {
        Fault::Fatal(format!("cannot make a Kafka client: {}", connection.without_secrets(&why)))
    };
    let brokers = CString::new(connection.brokers()).map_err(|error| refuse(error.to_string()))?;
    let (errors, has_new_id) = Default::default();
    let context = Context { connection: connection.clone(), errors, has_new_id, own };
    let client: C = config.create_with_context(context).map_err(|error| match error {
        KafkaError::ClientCreation(why) | KafkaError::ClientConfig(_, why, ..) => refuse(why),
        error => refuse(error.to_string()),
    })?;
    let native = inner(&client).native_ptr();
    // SAFETY: the `rdkafka` crate has no way to set these callbacks, so they go into the client's
    // own copy of its configuration. The client knows no broker until the last line, so until then
    // it resolves, reports and logs nothing. The callbacks' `opaque` is the context.
    unsafe {
        let conf = bindings::rd_kafka_conf(native).cast_mut();
        rd_kafka_conf_set_resolve_cb(conf, resolve::<T>);
        bindings::rd_kafka_conf_set_error_cb(conf, Some(on_error::<T>));
        bindings::rd_kafka_conf_set_log_cb(conf, Some(on_log::<T>));
        // Log lines would otherwise pile up in a queue while a paused task does not poll.
        bindings::rd_kafka_conf_set(conf, c"log.queue".as_ptr(), c"false".as_ptr(), null_mut(), 0);
        // Tokens are renewed on librdkafka's own thread, since a paused task does not poll.
        if connection.token_endpoint.is_some() {
            bindings::rd_kafka_conf_set_oauthbearer_token_refresh_cb(conf, Some(renew_token::<T>));
            let error = bindings::rd_kafka_sasl_background_callbacks_enable(native);
            if !error.is_null() {
                let why = text(bindings::rd_kafka_error_string(error));
                bindings::rd_kafka_error_destroy(error);
                return Err(refuse(why));
            }
        }
        bindings::rd_kafka_brokers_add(native, brokers.as_ptr());
    }
    Ok(client)
}

/// Turns on the part of librdkafka's debug log that [`Context::take_new_id`] needs. When a topic is
/// recreated, librdkafka goes on fetching at the old offset, and reports the new id only in that
/// log.
pub fn watch_ids(config: &mut ClientConfig) {
    config.set("debug", "metadata").set_log_level(RDKafkaLogLevel::Debug);
}

/// Fetches a topic's metadata. The outer error means that no broker answered, and the inner one
/// that the topic cannot be used.
pub fn look_up<T: Send + Sync>(
    client: &Client<Context<T>>,
    topic: &str,
) -> Result<Result<Metadata, Code>, Fault> {
    let metadata = client.fetch_metadata(Some(topic), REQUEST_TIMEOUT).map_err(|error| {
        let context = client.context();
        context
            .retry(&format!("reach Kafka at {}", context.connection.brokers()), error_cause(&error))
    })?;
    Ok(match metadata.topics().first().map(|it| (it.error(), it.partitions().len())) {
        Some((None, 1..)) => Ok(metadata),
        Some((Some(error), _)) => Err(error.into()),
        _ => Err(Code::UnknownTopicOrPartition),
    })
}

pub fn unusable(topic: &str, code: Code) -> String {
    match code {
        Code::UnknownTopicOrPartition | Code::UnknownTopic => {
            format!("there is no topic `{topic}`")
        }
        code => format!("cannot use the topic `{topic}`: {code}"),
    }
}

/// The error's text, without the name of the call that failed.
pub fn error_cause(error: &KafkaError) -> String {
    match (error, error.rdkafka_error_code()) {
        (KafkaError::Transaction(error), _) => error.to_string(),
        (_, Some(code)) => code.to_string(),
        (_, None) => error.to_string(),
    }
}

type Resolve = unsafe extern "C" fn(
    *const c_char,
    *const c_char,
    *const libc::addrinfo,
    *mut *mut libc::addrinfo,
    *mut c_void,
) -> c_int;

// Both functions are linked with librdkafka, whose bindings leave them out.
unsafe extern "C" {
    fn rd_kafka_conf_set_resolve_cb(conf: *mut rd_kafka_conf_t, resolve: Resolve);
    fn OPENSSL_init_crypto(options: u64, settings: *const c_void) -> c_int;
}

/// Stops OpenSSL from freeing its tables at exit, while librdkafka's threads may still use them.
fn keep_openssl_at_exit() {
    const NO_ATEXIT: u64 = 0x0008_0000;
    static ONCE: Once = Once::new();
    // SAFETY: the function accepts null for no settings.
    ONCE.call_once(|| _ = unsafe { OPENSSL_init_crypto(NO_ATEXIT, std::ptr::null()) });
}

/// Calls `getaddrinfo` if the gate allows the broker. The check is here because brokers name other
/// brokers. librdkafka calls this with a null host to free a result.
unsafe extern "C" fn resolve<T>(
    host: *const c_char,
    port: *const c_char,
    hints: *const libc::addrinfo,
    result: *mut *mut libc::addrinfo,
    opaque: *mut c_void,
) -> c_int {
    // SAFETY: librdkafka gives what `getaddrinfo` takes, and the context outlives the client.
    unsafe {
        if host.is_null() {
            libc::freeaddrinfo(*result);
            return 0;
        }
        let (context, name) = (&*opaque.cast::<Context<T>>(), text(host));
        let name = if name.contains(':') { format!("[{name}]") } else { name };
        match context.connection.admit(&format!("{}:{}", name.trim_end_matches('.'), text(port))) {
            Ok(()) => libc::getaddrinfo(host, port, hints, result),
            Err(why) => {
                context.errors().blocked_broker = Some(why);
                libc::EAI_FAIL
            }
        }
    }
}

/// librdkafka calls this when a token has used four fifths of its life, and 10 s after a failure.
unsafe extern "C" fn renew_token<T>(
    client: *mut rd_kafka_t,
    _: *const c_char,
    opaque: *mut c_void,
) {
    // SAFETY: the context outlives the client.
    let context = unsafe { &*opaque.cast::<Context<T>>() };
    let Some(endpoint) = &context.connection.token_endpoint else { return };
    let result = endpoint.fetch().and_then(|token| {
        let texts = [&token.value, &endpoint.client_id].into_iter().chain(&endpoint.extensions);
        let texts = Vec::from_iter(texts.map(|it| CString::new(&**it).unwrap_or_default()));
        let mut extensions = Vec::from_iter(texts[2..].iter().map(|it| it.as_ptr()));
        let mut why: [c_char; 256] = [0; 256];
        // SAFETY: all are C strings that outlive the call, which writes one of at most that length.
        unsafe {
            match bindings::rd_kafka_oauthbearer_set_token(
                client,
                texts[0].as_ptr(),
                token.expires_millis,
                texts[1].as_ptr(),
                extensions.as_mut_ptr(),
                extensions.len(),
                why.as_mut_ptr(),
                why.len(),
            ) {
                RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR => Ok(()),
                _ => Err(endpoint.fault(Fault::Fatal, &text(why.as_ptr()))),
            }
        }
    });
    if let Err(fault) = &result {
        tracing::warn!("{}", context.connection.without_secrets(&fault.to_string()));
        let reason = CString::new(NO_TOKEN).unwrap_or_default();
        // SAFETY: the reason is a C string, which the call copies.
        unsafe { bindings::rd_kafka_oauthbearer_set_token_failure(client, reason.as_ptr()) };
    }
    context.errors().token_fault = result.err();
}

unsafe extern "C" fn on_error<T>(
    _: *mut rd_kafka_t,
    code: c_int,
    reason: *const c_char,
    opaque: *mut c_void,
) {
    // SAFETY: the reason is a C string, and the context outlives the client.
    let (context, reason) = unsafe { (&*opaque.cast::<Context<T>>(), text(reason)) };
    context.record_error(RDKafkaRespErr::try_from(code).ok().map(Into::into), &reason);
}

unsafe extern "C" fn on_log<T>(
    client: *const rd_kafka_t,
    _: c_int,
    facility: *const c_char,
    line: *const c_char,
) {
    // SAFETY: both are C strings, and the context outlives the client.
    unsafe {
        if !client.is_null()
            && (text(facility) == "CLUSTERID" || text(line).contains(" changed id from "))
        {
            let context = &*bindings::rd_kafka_opaque(client).cast::<Context<T>>();
            context.has_new_id.store(true, Ordering::SeqCst);
        }
    }
}

/// # Safety
///
/// `string` must be null or a C string.
pub unsafe fn text(string: *const c_char) -> String {
    match string.is_null() {
        true => String::new(),
        // SAFETY: as the caller promised.
        false => unsafe { CStr::from_ptr(string) }.to_string_lossy().into(),
    }
}
