//! A Kafka broker. `make test` puts `kafka-java` and `kcat` on `PATH`.

use std::fs;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::{Ended, Process, certify, loopback, wait_for};

/// JVM flags for a quick start and a small footprint, to leave the machine to the code under test.
const JAVA: [&str; 4] = [
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
];

/// A program around Kafka's own admin client, which Java runs from its source.
const ADMIN: &str = include_str!("../Admin.java");

/// One broker that is its own controller. Beside its plain port it has one with TLS and SASL, and one that needs a client's certificate.
pub struct Kafka {
    host: Ipv4Addr,
    process: Option<Process>,
    /// How many clusters have had this address.
    clusters: u8,
    folder: TempDir,
}

impl Kafka {
    /// The password of the user `gale`, for both `PLAIN` and `SCRAM-SHA-256`.
    pub const PASSWORD: &str = "canary-password";

    pub fn start() -> Self {
        let mut kafka = Self::stopped();
        kafka.restart();
        kafka
    }

    /// A broker that has an address, and is down until [`Kafka::restart`].
    pub fn stopped() -> Self {
        let folder = TempDir::new().unwrap();
        let mut kafka = Self { host: loopback(), process: None, clusters: 0, folder };
        certify(kafka.folder.path(), &kafka.host.to_string());
        let identity =
            ["server.key", "server.pem"].map(|it| fs::read_to_string(kafka.path(it)).unwrap());
        fs::write(kafka.path("identity.pem"), identity.concat()).unwrap();
        fs::write(kafka.path("server.properties"), properties(kafka.host)).unwrap();
        fs::write(kafka.path("Admin.java"), ADMIN).unwrap();
        kafka.format();
        kafka
    }

    /// Kills the broker, and starts an empty cluster with another id at the same address.
    pub fn replace(&mut self) {
        self.kill();
        fs::remove_dir_all(self.path("data")).unwrap();
        self.format();
        self.restart();
    }

    fn format(&mut self) {
        self.clusters += 1;
        let id = format!("--cluster-id=Z2FsZS10ZXN0LWJy{:05}g", self.clusters);
        let user = format!("SCRAM-SHA-256=[name=gale,password={}]", Self::PASSWORD);
        let args = ["format", &id, "--config=server.properties", "--add-scram", &user];
        self.java("kafka.tools.StorageTool", &args).wait().ok();
    }

    pub fn address(&self) -> String {
        format!("{}:19092", self.host)
    }

    pub fn secure_address(&self) -> String {
        format!("{}:19094", self.host)
    }

    /// The address that needs a certificate. This makes one, as `client.pem` and `client.key`.
    pub fn mutual_address(&self) -> String {
        crate::certificates::sign(self.folder.path(), "client", "DNS:client");
        format!("{}:19095", self.host)
    }

    /// The path of a file in the broker's folder, which has the files of [`certify`].
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Kills the broker with SIGKILL.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Shuts the broker down with SIGTERM, and waits until it has exited.
    pub fn stop(&mut self) {
        self.signal(libc::SIGTERM);
        self.process.take().map(Process::wait);
    }

    /// Suspends the broker. Its connections stay open, and it answers nothing until
    /// [`Kafka::thaw`].
    pub fn freeze(&self) {
        self.signal(libc::SIGSTOP);
    }

    pub fn thaw(&self) {
        self.signal(libc::SIGCONT);
    }

    pub fn signal(&self, number: i32) {
        self.process.iter().for_each(|process| process.signal(number));
    }

    /// Starts the broker if it is down, and waits until it answers.
    pub fn restart(&mut self) {
        if self.process.is_none() {
            self.process = Some(self.java("kafka.Kafka", &["server.properties"]).unheard());
        }
        wait_for("Kafka", || {
            let process = self.process.as_mut().unwrap();
            assert!(process.child.try_wait().unwrap().is_none(), "{}", process.stderr());
            let listing = Process::start(&mut self.kcat(&["-L", "-m2"])).wait();
            (listing.stdout.contains(" 1 brokers") && !listing.stdout.contains("leader -1"))
                .then_some(())
        });
    }

    /// Runs the admin commands that `Admin.java` lists, and returns what they print.
    #[track_caller]
    pub fn admin(&self, orders: &[&str]) -> String {
        self.java("Admin.java", &[&[&*self.address()], orders].concat()).wait().ok().stdout
    }

    pub fn kcat(&self, args: &[&str]) -> Command {
        let mut kcat = Command::new("kcat");
        kcat.arg("-b").arg(self.address()).args(args);
        kcat
    }

    /// Produces each line as a message. The topic is created if it is missing.
    #[track_caller]
    pub fn produce(&self, topic: &str, args: &[&str], lines: &str) {
        let mut kcat = Process::start(self.kcat(&["-P", "-t", topic]).args(args));
        kcat.type_in(lines);
        kcat.end_input().ok();
    }

    /// What a `read_committed` reader finds now, each message as kcat's `format` and a newline.
    pub fn consume(&self, topic: &str, format: &str) -> Ended {
        self.consume_with("-Xisolation.level=read_committed", topic, format)
    }

    /// Like `consume`, with the messages of transactions that are open or aborted too.
    pub fn consume_uncommitted(&self, topic: &str, format: &str) -> Ended {
        self.consume_with("-Xisolation.level=read_uncommitted", topic, format)
    }

    fn consume_with(&self, isolation: &str, topic: &str, format: &str) -> Ended {
        let args = ["-C", "-t", topic, "-e", "-q", "-Z", isolation, "-Xfetch.wait.max.ms=10", "-f"];
        Process::start(self.kcat(&args).arg(format!("{format}\\n"))).wait()
    }

    fn java(&self, main: &str, args: &[&str]) -> Process {
        Process::start(
            Command::new("kafka-java").current_dir(&self.folder).args(JAVA).arg(main).args(args),
        )
    }
}

fn properties(host: Ipv4Addr) -> String {
    let (password, module) = (Kafka::PASSWORD, "org.apache.kafka.common.security");
    format!(
        r#"
process.roles=broker,controller
node.id=1
log.dirs=data
controller.quorum.voters=1@{host}:19093
controller.listener.names=CONTROLLER
inter.broker.listener.name=PLAINTEXT
listeners=PLAINTEXT://{host}:19092,CONTROLLER://{host}:19093,SASL_SSL://{host}:19094,SSL://{host}:19095
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL
listener.name.ssl.ssl.client.auth=required
ssl.truststore.type=PEM
ssl.truststore.location=ca.pem
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,OAUTHBEARER
listener.name.sasl_ssl.oauthbearer.sasl.jaas.config={module}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";
listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms=3600000
listener.name.sasl_ssl.plain.sasl.jaas.config={module}.plain.PlainLoginModule required user_gale="{password}";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config={module}.scram.ScramLoginModule required;
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
allow.everyone.if.no.acl.found=true
super.users=User:ANONYMOUS
ssl.keystore.type=PEM
ssl.keystore.location=identity.pem
num.partitions=3
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
log.cleaner.enable=false
log.retention.ms=-1
broker.session.timeout.ms=3000
broker.heartbeat.interval.ms=300
"#
    )
}
