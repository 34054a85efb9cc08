//! One test suite for both stores, and the faults that only etcd can have.

use std::time::Duration;

use gale_nimbus::store::{EmbeddedStore, Leadership, Store, StoreError, Write};
use tokio::sync::watch;
use tokio::time::timeout;

fn put(key: &str, value: &[u8]) -> Write {
    (key.into(), Some(value.into()))
}

async fn lead(store: &dyn Store) -> Box<dyn Leadership> {
    loop {
        match store.lead("here:1", &watch::Sender::new(None)).await {
            Ok(leadership) => return leadership,
            Err(StoreError::Unavailable(_)) => tokio::time::sleep(Duration::from_millis(50)).await,
            Err(error) => panic!("{error}"),
        }
    }
}

/// `one` and `other` are two ways to the same store.
async fn suite(one: &dyn Store, other: &dyn Store) {
    let first = lead(one).await;
    let check = async {
        assert_eq!(first.load().await, Ok(Vec::new()));
        first.write(vec![put("b", b"1"), put("a/é", b""), put("gone", b"x")]).await.unwrap();
        first
            .write(vec![put("b", b"2"), ("gone".into(), None), ("never".into(), None)])
            .await
            .unwrap();
        assert_eq!(
            first.load().await.unwrap(),
            [("a/é".into(), vec![]), ("b".into(), b"2".into())]
        );

        // These are more entries than a page holds, and more bytes than a gRPC message holds.
        for index in 0..40 {
            first
                .write(vec![put(&format!("large/{index:02}"), &vec![index; 400 << 10])])
                .await
                .unwrap();
        }
        assert!(timeout(Duration::from_millis(300), lead(other)).await.is_err(), "two lead");
    };
    tokio::select! {
        error = first.keep_alive() => panic!("{error}"),
        () = check => assert!(first.is_current()),
    }

    first.resign().await;
    let second = lead(other).await;
    assert!(!first.is_current() && second.is_current());
    assert_eq!(first.write(vec![put("b", b"late")]).await, Err(StoreError::Deposed));
    let entries = second.load().await.unwrap();
    assert_eq!((entries.len(), &entries[1].1[..]), (42, &b"2"[..]));
    assert!((0..).zip(&entries[2..]).all(|(index, (_, value))| *value == vec![index; 400 << 10]));
}

#[tokio::test]
async fn the_embedded_store_passes_the_suite_and_keeps_its_entries() {
    let store = EmbeddedStore::in_memory().unwrap();
    suite(&store, &store).await;

    let folder = tempfile::tempdir().unwrap();
    let store = EmbeddedStore::open(folder.path()).unwrap();
    suite(&store, &store).await;
    let Err(error) = EmbeddedStore::open(folder.path()) else { panic!("it was opened twice") };
    assert!(error.to_string().contains("another Gale has it open"), "{error}");
    drop(store);
    assert_eq!(
        lead(&EmbeddedStore::open(folder.path()).unwrap()).await.load().await.unwrap().len(),
        42
    );
}

#[cfg(feature = "etcd")]
mod etcd {
    use gale_nimbus::store::Compaction::{self, Always, IfUnshared, Never};
    use gale_nimbus::store::{EtcdSettings, EtcdStore};
    use gale_testbed::{Etcd, Proxy, loopback, wait_for};
    use serde_json::json;

    use super::*;

    async fn connect(endpoints: Vec<String>, compaction: Compaction) -> EtcdStore {
        EtcdStore::connect(EtcdSettings {
            endpoints,
            prefix: "/gale/".into(),
            compaction,
            ..EtcdSettings::default()
        })
        .await
        .unwrap()
    }

    async fn through(proxy: &Proxy, etcd: &Etcd) -> EtcdStore {
        let from = (loopback(), Etcd::PORT).into();
        proxy.forward(from, (etcd.hosts()[0], Etcd::PORT).into());
        connect(vec![format!("http://{from}")], Never).await
    }

    fn is_compacted(etcd: &Etcd, revision: i64) -> bool {
        let old = etcd.ask("kv/range", &json!({ "key": "AA==", "revision": revision }));
        old.to_string().contains("has been compacted")
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn by_default_etcd_is_compacted_only_while_it_has_no_keys_but_those_of_gale_clusters() {
        // `/app/leader`, which looks like a key of Gale's.
        let (etcd, foreign) = (Etcd::start(1), json!({ "key": "L2FwcC9sZWFkZXI=" }));
        etcd.ask("kv/put", &foreign);
        let (revision, mut terms) = (etcd.revision(), Vec::new());
        for prefix in ["/gale/", "/other-gale/"] {
            let compaction = IfUnshared(Duration::from_millis(20));
            let settings = EtcdSettings {
                endpoints: etcd.urls(),
                prefix: prefix.into(),
                compaction,
                ..EtcdSettings::default()
            };
            let leadership = lead(&EtcdStore::connect(settings).await.unwrap()).await;
            leadership.write(vec![put("topologies/job", b"1")]).await.unwrap();
            terms.push(tokio::spawn(async move { leadership.keep_alive().await }));
        }
        // Each round of each leader ends by asking for etcd's status.
        wait_for("many rounds", || (etcd.calls_of("Status") >= 20).then_some(()));
        assert!(!is_compacted(&etcd, revision));

        etcd.ask("kv/deleterange", &foreign);
        wait_for("a compaction", || is_compacted(&etcd, revision).then_some(()));
    }

    #[tokio::test]
    async fn etcd_passes_the_suite() {
        let etcd = Etcd::start(1);
        suite(&connect(etcd.urls(), Never).await, &connect(etcd.urls(), Never).await).await;
    }

    #[tokio::test]
    async fn a_write_that_was_held_up_past_its_term_never_lands() {
        let (etcd, proxy) = (Etcd::start(1), Proxy::default());
        let first = lead(&through(&proxy, &etcd).await).await;
        first.write(vec![put("key", b"first")]).await.unwrap();
        proxy.set_blocked(true);
        assert!(first.write(vec![put("key", b"held up")]).await.is_err());

        let second = lead(&connect(etcd.urls(), Never).await).await;
        assert!(!first.is_current());
        proxy.set_blocked(false);
        assert_eq!(first.write(vec![put("key", b"late")]).await, Err(StoreError::Deposed));
        assert_eq!(second.load().await.unwrap(), [("key".into(), b"first".into())]);
    }

    #[tokio::test]
    async fn a_write_that_timed_out_and_was_sent_again_lands_once() {
        let (etcd, proxy) = (Etcd::start(1), Proxy::default());
        let leadership = lead(&through(&proxy, &etcd).await).await;
        let before = etcd.revision();
        proxy.set_blocked(true);
        let unblock = async {
            tokio::time::sleep(Duration::from_secs(2)).await;
            proxy.set_blocked(false);
        };
        assert_eq!(tokio::join!(leadership.write(vec![put("key", b"1")]), unblock).0, Ok(()));
        leadership.write(vec![put("key", b"2")]).await.unwrap();
        assert_eq!((etcd.revision(), leadership.load().await.unwrap()[0].1[0]), (before + 2, b'2'));
    }

    #[tokio::test]
    async fn a_watch_from_a_compacted_revision_looks_again_and_a_follower_takes_over() {
        let (etcd, other) = (Etcd::start(1), watch::Sender::new(None));
        let (first, follower) =
            (lead(&connect(etcd.urls(), Never).await).await, connect(etcd.urls(), Never).await);
        let revision = etcd.revision();
        for _ in 0..3 {
            first.write(vec![put("key", b"")]).await.unwrap();
        }
        etcd.compact();
        // Nothing happens to the leader's key, so only etcd's cancellation can end the watch before
        // its own timeout.
        timeout(Duration::from_secs(2), follower.wait_for_leader_change(revision)).await.unwrap();

        let resign = async {
            other.subscribe().wait_for(|leader| leader.as_deref() == Some("here:1")).await.unwrap();
            etcd.compact();
            first.resign().await;
        };
        assert!(tokio::join!(follower.lead("there:1", &other), resign).0.unwrap().is_current());
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn the_leader_compacts_and_outlasts_the_loss_of_a_member() {
        let mut etcd = Etcd::start(3);
        let store = connect(etcd.urls(), Always(Duration::from_millis(100))).await;
        let (leadership, revision) =
            (std::sync::Arc::<dyn Leadership>::from(lead(&store).await), etcd.revision());
        let keeper = leadership.clone();
        tokio::spawn(async move { keeper.keep_alive().await });
        leadership.write(vec![put("key", b"1")]).await.unwrap();
        wait_for("a compaction", || is_compacted(&etcd, revision).then_some(()));

        etcd.kill(0);
        // If that member led etcd itself, the election may outlast this term.
        if leadership.write(vec![put("key", b"2")]).await.is_err() {
            lead(&store).await.write(vec![put("key", b"2")]).await.unwrap();
        }
        assert_eq!(leadership.load().await.unwrap(), [("key".into(), b"2".into())]);
    }
}
