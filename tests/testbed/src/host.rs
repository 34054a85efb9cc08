//! A simulated machine, with its own network, file system and host name, in Linux namespaces.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU8, Ordering};

use crate::Process;

/// scripts/isolate makes the bridge, and routes between the hosts from this address on it.
const BRIDGE: &str = "gale0";
const ROUTER: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 1);

/// A script that makes a folder the root, with only the system's folders and one program mounted in
/// it. `cat` then holds the namespaces open, so that they outlast the daemons that are killed in
/// them.
const BOOT: &str = r#"
    disk=$1 name=$2 program=$3
    hostname "$name"
    mount --bind "$disk" "$disk"
    cd "$disk"
    mkdir -p dev proc tmp outer
    for folder in bin etc lib lib64 sbin usr; do
        if [ -d /$folder ]; then mkdir $folder; mount --rbind -o ro /$folder $folder; fi
    done
    touch dev/null dev/urandom program
    mount --bind /dev/null dev/null
    mount --bind /dev/urandom dev/urandom
    mount --bind "$(command -v "$program")" program
    mount --rbind /proc proc
    pivot_root . outer
    umount --lazy /outer
    echo booted
    exec cat
"#;

/// All hosts share one namespace of process ids, so that a test can signal any process.
pub struct Host {
    pub address: Ipv4Addr,
    disk: PathBuf,
    holder: Process,
}

impl Host {
    /// `disk` becomes the host's root. `program` is a path, or a name on `PATH`.
    pub fn boot(name: &str, disk: PathBuf, program: &OsStr) -> Self {
        static NEXT: AtomicU8 = AtomicU8::new(2);
        let has_bridge = fs::read_to_string("/proc/net/dev").unwrap().contains(BRIDGE);
        assert!(has_bridge, "an isolated cluster must run under scripts/isolate");
        fs::create_dir_all(&disk).unwrap();
        let mut unshare = Command::new("unshare");
        unshare.args(["--net", "--mount", "--uts", "sh", "-ec", BOOT, "-"]);
        let mut holder = Process::start(unshare.arg(&disk).arg(name).arg(program));
        holder.wait_to_say("booted");

        let (number, pid) = (NEXT.fetch_add(1, Ordering::Relaxed), holder.child.id());
        let address = Ipv4Addr::from_bits(ROUTER.to_bits() & !0xff | u32::from(number));
        ip(
            Command::new("ip"),
            &[
                format!("link add port{number} type veth peer name eth0 netns {pid}"),
                format!("link set port{number} master {BRIDGE} up"),
            ],
        );
        let host = Self { address, disk, holder: holder.unheard() };
        // All traffic goes through the router, where a partition can drop packets silently. There
        // is no route beyond the hosts' subnet.
        ip(
            host.command("ip"),
            &[
                "link set lo up".into(),
                "link set eth0 up".into(),
                format!("address add {address} peer {ROUTER} dev eth0"),
                format!(
                    "route add {}/24 via {ROUTER}",
                    Ipv4Addr::from_bits(ROUTER.to_bits() & !0xff)
                ),
            ],
        );
        host
    }

    /// Runs one of the system's programs on the host, with a fixed `PATH` and none of this
    /// process's environment.
    pub fn command(&self, program: &str) -> Command {
        self.command_in(Path::new("/"), program)
    }

    /// Runs the program that the host was booted with, in a folder of the host's disk.
    pub fn program(&self, folder: &Path) -> Command {
        fs::create_dir_all(self.on_disk(folder)).unwrap();
        self.command_in(folder, "/program")
    }

    fn command_in(&self, folder: &Path, program: &str) -> Command {
        let mut nsenter = Command::new("nsenter");
        nsenter.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").env("HOME", "/home");
        nsenter.arg(format!("--target={}", self.holder.child.id()));
        nsenter.args(["--net", "--mount", "--uts", "env", "-C"]).arg(folder).arg(program);
        nsenter
    }

    /// Translates an absolute path on the host to a path that this process can open.
    pub fn on_disk(&self, path: impl AsRef<Path>) -> PathBuf {
        self.disk.join(path.as_ref().strip_prefix("/").unwrap())
    }

    /// Sockets that `work` opens, also from threads that it starts, are on the host's network.
    pub fn on_network(&self, work: impl FnOnce() + Send) {
        let network = File::open(format!("/proc/{}/ns/net", self.holder.child.id())).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                // SAFETY: `setns` takes no pointers, and moves only this thread.
                assert_eq!(unsafe { libc::setns(network.as_raw_fd(), libc::CLONE_NEWNET) }, 0);
                work();
            });
        });
    }
}

/// Gives `ip` several commands at once.
pub fn ip(mut ip: Command, lines: &[String]) {
    let mut process = Process::start(ip.args(["-batch", "-"]));
    lines.iter().for_each(|line| process.type_in(&format!("{line}\n")));
    process.end_input().ok();
}
