//! SeaweedFS, behind a relay that counts, refuses and slows requests.

use std::net::SocketAddr;

use gale_proto::BlobName;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;

use super::*;

const SHORT: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Relay {
    /// The methods that are refused, and the status to answer them with.
    refused: (&'static [&'static str], u16),
    /// How long to pause after each 16 KiB, in either direction.
    delay: Duration,
    /// The method of each request. Only a bulk delete is a `POST`.
    methods: Vec<&'static str>,
}

type Shared = Arc<Mutex<Relay>>;

async fn relay(mut client: TcpStream, server: SocketAddr, shared: Shared) -> std::io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    let (mut up, mut down) = (vec![0; 16 << 10], vec![0; 16 << 10]);
    loop {
        let (bytes, is_request) = tokio::select! {
            count = client.read(&mut up) => (&up[..count?], true),
            count = server.read(&mut down) => (&down[..count?], false),
        };
        let method = ["GET ", "PUT ", "POST ", "DELETE "].into_iter();
        let method = method.filter(|it| bytes.starts_with(it.as_bytes())).map(str::trim_end).next();
        let ((refused, status), delay) = {
            let mut relay = shared.lock().unwrap();
            relay.methods.extend(method);
            (relay.refused, relay.delay)
        };
        if method.is_some_and(|method| refused.contains(&method)) {
            let answer =
                format!("HTTP/1.1 {status} No\r\nconnection: close\r\ncontent-length: 0\r\n\r\n");
            client.write_all(answer.as_bytes()).await?;
            return client.read_to_end(&mut up).await.map(drop);
        }
        if bytes.is_empty() {
            return Ok(());
        }
        if !delay.is_zero() {
            sleep(delay * bytes.len() as u32 / (16 << 10)).await;
        }
        if is_request { &mut server } else { &mut client }.write_all(bytes).await?;
    }
}

async fn open(server: &gale_testbed::S3, shared: &Shared, idle_timeout: Duration) -> Storage {
    let listener = TcpListener::bind((gale_testbed::loopback(), 0)).await.unwrap();
    let (endpoint, to, shared) = (listener.local_addr().unwrap(), server.address(), shared.clone());
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, to, shared.clone()));
        }
    });
    let variables = server.environment().into_iter();
    let settings = variables.fold(AmazonS3Builder::new(), |settings, (name, value)| {
        settings.with_config(name.to_lowercase().parse().unwrap(), value)
    });
    let settings = settings.with_endpoint(format!("http://{endpoint}"));
    S3::new(gale_testbed::S3::URL, settings, idle_timeout).open().unwrap()
}

fn name(random: u64) -> BlobName {
    BlobName { epoch: 1, checkpoint: 1, random }
}

#[tokio::test]
async fn blobs_are_deleted_in_bulk_or_else_singly_and_a_refusal_is_an_error() {
    let (server, relay) = (gale_testbed::S3::start(), Shared::default());
    let storage = open(&server, &relay, IDLE_TIMEOUT).await;
    let delete = async |refused| {
        relay.lock().unwrap().refused = (&[], 0);
        for random in 0..30 {
            storage.put_blob("job", name(random), "x".into()).await.unwrap();
        }
        *relay.lock().unwrap() = Relay { refused, ..Relay::default() };
        let result = storage.delete_blobs("job", (0..30).map(name)).await;
        let methods = std::mem::take(&mut relay.lock().unwrap().methods);
        (result, methods, storage.blobs("job").await.unwrap().len())
    };

    let (result, methods, left) = delete((&[], 0)).await;
    assert_eq!((result.unwrap(), methods, left), ((), vec!["POST"], 0));
    for status in [400, 404, 501] {
        let (result, methods, left) = delete((&["POST"], status)).await;
        let singles = methods.iter().filter(|method| **method == "DELETE").count();
        assert_eq!((result.unwrap(), singles, left), ((), 30, 0), "{status}");
    }
    let (result, _, left) = delete((&["POST", "DELETE"], 403)).await;
    assert!(result.unwrap_err().to_string().contains("403") && left == 30);
}

#[tokio::test]
async fn a_slow_transfer_ends_and_a_silent_server_is_given_up() {
    let (server, relay) = (gale_testbed::S3::start(), Shared::default());
    // The server makes its volumes at the first write, which takes a while.
    let storage = open(&server, &relay, IDLE_TIMEOUT).await;
    storage.put_blob("job", name(0), vec![0; 1 << 20].into()).await.unwrap();

    // At 64 KiB a second, which is half the speed that the first try of an upload allows for.
    let (storage, blob) = (open(&server, &relay, SHORT).await, vec![7; 192 << 10]);
    relay.lock().unwrap().delay = Duration::from_millis(250);
    let mut timeouts = 0;
    while let Err(error) = storage.put_blob("job", name(1), blob.clone().into()).await {
        timeouts += 1;
        assert!(matches!(error, StorageError::TimedOut(_)) && timeouts < 5, "{error}");
    }
    assert!(timeouts > 0);
    assert_eq!(storage.get_blob("job", name(1)).await.unwrap(), blob);

    let storage = open(&server, &relay, SHORT).await;
    relay.lock().unwrap().delay = Duration::from_secs(1_000_000);
    assert!(matches!(storage.get_blob("job", name(1)).await, Err(StorageError::TimedOut(SHORT))));
}
