use gale_testbed::{Mosquitto, Process};

use super::sinks::{self, Sink};
use super::sources::{self, Offer, Source};
use super::{Fault, Peer, numbers};

#[test]
fn the_mqtt_bolt_keeps_the_contract() {
    sinks::hold_to_contract(&mut Broker::new(true));
}

#[test]
fn the_mqtt_spout_keeps_the_contract() {
    sources::hold_to_contract(&mut Broker::new(false));
}

#[test]
fn the_mqtt_spout_keeps_the_contract_with_a_shared_subscription() {
    sources::hold_to_contract(&mut Broker { is_shared: true, ..Broker::new(false) });
}

struct Broker {
    mosquitto: Mosquitto,
    is_sink: bool,
    is_shared: bool,
    /// The name of the present scenario's topic, and of its sessions.
    name: String,
    subscriber: Option<Process>,
    /// What earlier subscribers of this scenario received.
    earlier: String,
}

impl Broker {
    fn new(is_sink: bool) -> Self {
        Self {
            mosquitto: Mosquitto::start(),
            is_sink,
            is_shared: false,
            name: "t".into(),
            subscriber: None,
            earlier: String::new(),
        }
    }

    fn subscribe(&mut self) {
        let args = ["-c", "-i", &self.name, "-t", &self.name];
        self.subscriber = self.is_sink.then(|| self.mosquitto.client("mosquitto_sub", &args));
    }
}

impl Peer for Broker {
    /// A broker that has lost a session has lost its messages too, which the tests of MQTT cover.
    fn faults(&self) -> &'static [Fault] {
        match (self.is_sink, self.is_shared) {
            (true, _) => &[Fault::Down, Fault::Frozen, Fault::RefusesAll],
            (false, false) => &[Fault::Down, Fault::Frozen],
            // Mosquitto 2.0 does not keep a shared subscription through its own restart.
            (false, true) => &[Fault::Frozen],
        }
    }

    /// The session is made first, since a broker keeps nothing for a subscriber that has never come.
    fn begin(&mut self) -> String {
        self.name.push('t');
        let (name, broker) = (self.name.clone(), self.mosquitto.address());
        if !self.is_sink {
            let (share, group) = if self.is_shared { ("$share/g/", "group: g") } else { ("", "") };
            self.mosquitto.make_session(&format!("{name}.0"), &format!("{share}{name}"));
            return format!(
                "use: mqtt, with: {{ broker: '{broker}', topic: {name}, client_id: {name}, {group} }}"
            );
        }
        self.mosquitto.make_session(&name, &name);
        self.earlier.clear();
        self.subscribe();
        format!("use: mqtt, with: {{ broker: '{broker}', topic: {name} }}")
    }

    fn inflict(&mut self, fault: Fault) {
        match fault {
            Fault::Down => {
                self.mosquitto.stop();
                // The subscriber would otherwise wait for a second before it connects again.
                if let Some(subscriber) = self.subscriber.take() {
                    subscriber.signal(libc::SIGTERM);
                    self.earlier += &subscriber.wait().stdout;
                }
            }
            Fault::Frozen => self.mosquitto.signal(libc::SIGSTOP),
            _ => self.mosquitto.allow("read"),
        }
    }

    fn heal(&mut self, fault: Fault) {
        match fault {
            Fault::Down => {
                self.mosquitto.restart();
                self.subscribe();
            }
            Fault::Frozen => self.mosquitto.signal(libc::SIGCONT),
            _ => self.mosquitto.allow("readwrite"),
        }
    }

    fn allowances(&self) -> Vec<String> {
        vec![format!("--allow-net={}", self.mosquitto.address())]
    }
}

impl Sink for Broker {
    /// Waits for a last message of its own, which the broker delivers after all that it has acked.
    fn received(&mut self) -> Vec<i64> {
        let Some(subscriber) = &mut self.subscriber else { return numbers(&self.earlier) };
        let mark = format!("mark {}\n", fastrand::u64(..));
        self.mosquitto.client("mosquitto_pub", &["-t", &self.name, "-m", mark.trim()]).wait().ok();
        subscriber.wait_to_say(&mark);
        let all = self.earlier.clone() + &subscriber.stdout();
        numbers(&String::from_iter(all.split_inclusive('\n').filter(|it| !it.starts_with("mark"))))
    }

    fn can_refuse_one(&self) -> bool {
        true
    }
}

impl Source for Broker {
    fn offer(&mut self, lines: &str) -> Offer {
        if self.mosquitto.publish(&self.name, lines) { Offer::Taken } else { Offer::Failed }
    }
}
