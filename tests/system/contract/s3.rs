use std::collections::BTreeMap;
use std::net::{SocketAddr, TcpStream};

use gale_testbed::{Proxy, S3, loopback, wait_for};

use super::sinks::{self, Sink};
use super::sources::{self, Offer, Source};
use super::{Fault, Peer, numbers};

#[test]
fn the_file_bolt_and_spout_keep_the_contract_with_a_bucket() {
    let address = (loopback(), 18333).into();
    let mut bucket = Bucket {
        s3: S3::start(),
        address,
        proxy: None,
        folder: "f".into(),
        objects: BTreeMap::new(),
        with: "/part.jsonl",
    };
    bucket.heal(Fault::Down);
    sinks::hold_to_contract(&mut bucket);
    bucket.with = "/*.jsonl, follow: true";
    sources::hold_to_contract(&mut bucket);
}

/// SeaweedFS takes seconds to start, so its outages are those of a proxy in front of it.
struct Bucket {
    s3: S3,
    address: SocketAddr,
    proxy: Option<Proxy>,
    folder: String,
    /// The numbers in each object that has been read or written.
    objects: BTreeMap<String, Vec<i64>>,
    with: &'static str,
}

impl Peer for Bucket {
    /// Every object stands alone, so there is no position that a new bucket could be mistaken for.
    fn faults(&self) -> &'static [Fault] {
        &[Fault::Down, Fault::Frozen]
    }

    fn begin(&mut self) -> String {
        self.folder.push('f');
        self.objects.clear();
        format!(
            "use: file, with: {{ {}, path: s3://gale/{}{} }}",
            S3::option(self.address),
            self.folder,
            self.with
        )
    }

    fn inflict(&mut self, fault: Fault) {
        if fault == Fault::Frozen {
            return self.proxy.iter().for_each(|proxy| proxy.set_blocked(true));
        }
        self.proxy = None;
        wait_for("the port to close", || TcpStream::connect(self.address).err());
    }

    fn heal(&mut self, _: Fault) {
        let forward = || {
            let proxy = Proxy::default();
            proxy.forward(self.address, self.s3.address());
            proxy
        };
        self.proxy.get_or_insert_with(forward).set_blocked(false);
    }

    fn allowances(&self) -> Vec<String> {
        vec![format!("--allow-net={}", self.address), format!("--allow-env={}", S3::SECRET.0)]
    }
}

impl Sink for Bucket {
    fn received(&mut self) -> Vec<i64> {
        for name in self.s3.list(&self.folder) {
            self.objects.entry(name).or_insert_with_key(|name| numbers(&self.s3.get(name)));
        }
        self.objects.values().flatten().copied().collect()
    }

    fn can_refuse_one(&self) -> bool {
        false
    }
}

impl Source for Bucket {
    fn offer(&mut self, lines: &str) -> Offer {
        let name = format!("{}/{}.jsonl", self.folder, self.objects.len());
        self.s3.put(&name, lines);
        self.objects.insert(name, Vec::new());
        Offer::Taken
    }
}
