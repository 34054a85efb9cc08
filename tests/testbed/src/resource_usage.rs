//! Samples the memory, handles and disk that a cluster uses, and reports what has grown.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::Path;

use crate::Cluster;
use crate::state_churn::StateChurn;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Resource {
    Memory,
    Handles,
    Threads,
    Disk,
    Files,
    Database,
    Keys,
}

impl Resource {
    /// The most that may be in use late in a run. With 200 submits, a count exceeds its limit if
    /// every tenth submit leaks one handle, thread, key or file.
    fn limit(self, early: u64) -> u64 {
        match self {
            Self::Memory => early + early / 10 + MIB,
            Self::Handles | Self::Threads | Self::Keys => early + 3,
            Self::Disk => early + early / 10 + 256 * KIB,
            Self::Files => early + 10,
            Self::Database => early + early / 10 + 32 * KIB,
        }
    }

    fn show(self, amount: u64) -> String {
        match self {
            Self::Memory | Self::Disk | Self::Database => format!("{} KiB", amount / KIB),
            Self::Handles | Self::Threads | Self::Files | Self::Keys => amount.to_string(),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Memory => "resident memory",
            Self::Handles => "file handles",
            Self::Threads => "threads",
            Self::Disk => "disk use",
            Self::Files => "files",
            Self::Database => "database",
            Self::Keys => "keys",
        }
    }
}

/// Every series has one figure for each call of `sample`.
#[derive(Default)]
pub struct ResourceUsage(BTreeMap<(String, Resource), Vec<u64>>);

impl ResourceUsage {
    /// `survivors` are the names and ids of the processes that must live through the run.
    pub fn sample(&mut self, cluster: &Cluster, survivors: &[(String, u32)]) {
        for (name, pid) in survivors {
            let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
            let field = |key| {
                let line = status.lines().find_map(|line| line.strip_prefix(key));
                let line = line.unwrap_or_else(|| panic!("{name} has not lived through the run"));
                line.trim_end_matches("kB").trim().parse::<u64>().unwrap()
            };
            self.note(name, Resource::Memory, field("VmRSS:") * KIB);
            self.note(name, Resource::Threads, field("Threads:"));
            let handles = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count();
            self.note(name, Resource::Handles, handles as u64);
        }
        let nimbus = (0..cluster.nimbus.len()).map(Cluster::nimbus_name);
        for name in nimbus.chain(cluster.machine_names()) {
            // The whole disk is measured, so that temporary files count too, except for the
            // topologies' output.
            let [disk, output] =
                ["/".into(), cluster.path("")].map(|it| cluster.on_disk_of(&name, it));
            self.note_files(&format!("disk of {name}"), &sizes_under(&disk, &output));
        }
        // The blobs of `turnover` vary by more than any leak of the other topologies, and have
        // their own check.
        let mut objects = cluster.s3.as_ref().unwrap().objects();
        objects.retain(|(name, _)| !StateChurn::owns(name));
        self.note_files("storage", &objects.iter().map(|(_, size)| *size).collect::<Vec<_>>());
        let etcd = cluster.etcd.as_ref().unwrap();
        // Most of the database is history, in which a few forgotten keys would not show.
        self.note("etcd", Resource::Keys, etcd.keys());
        let [in_use, on_disk] = etcd.size();
        self.note("etcd, in use", Resource::Database, in_use);
        self.note("etcd, on disk", Resource::Database, on_disk);
    }

    fn note_files(&mut self, name: &str, sizes: &[u64]) {
        self.note(name, Resource::Disk, sizes.iter().sum());
        self.note(name, Resource::Files, sizes.len() as u64);
    }

    fn note(&mut self, name: &str, resource: Resource, amount: u64) {
        self.0.entry((name.into(), resource)).or_default().push(amount);
    }

    /// Prints the median of each fifth of the samples but the first, which is the warm-up. Returns
    /// how many series are over their limit in the last fifth.
    pub fn report(&self) -> usize {
        let row = |what: &str, figures: [String; 5], verdict: &str| {
            println!("{what:<36}{}{verdict}", figures.map(|it| format!("{it:>12}")).concat());
        };
        row("", ["early", "", "", "late", "limit"].map(String::from), "");
        let mut grown = 0;
        for ((name, resource), series) in &self.0 {
            let fifth = |n: usize| median(series, series.len() * n / 5..series.len() * (n + 1) / 5);
            let (early, late) = (fifth(1), fifth(4));
            let limit = resource.limit(early);
            let figures = [early, fifth(2), fifth(3), late, limit].map(|it| resource.show(it));
            row(
                &format!("{name}: {}", resource.name()),
                figures,
                if late > limit { "  GROWN" } else { "" },
            );
            grown += usize::from(late > limit);
        }
        grown
    }
}

/// Prints what is in each folder of storage, to tell whose files have added up.
pub fn show_storage(cluster: &Cluster) {
    let mut folders = BTreeMap::<String, (u64, u64)>::new();
    for (path, size) in cluster.s3.as_ref().unwrap().objects() {
        let (files, bytes) = folders.entry(path.rsplit_once('/').unwrap().0.into()).or_default();
        (*files, *bytes) = (*files + 1, *bytes + size);
    }
    for (folder, (files, bytes)) in folders {
        println!("{files:6} files {bytes:10} bytes  {folder}");
    }
}

pub fn median(series: &[u64], part: Range<usize>) -> u64 {
    let mut part = series[part].to_vec();
    part.sort_unstable();
    part[part.len() / 2]
}

/// The size of each file under `folder`. A folder counts as an empty file, so that leaked folders
/// show. Errors are ignored, because files come and go during the walk.
fn sizes_under(folder: &Path, except: &Path) -> Vec<u64> {
    let mut sizes = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        match entry.metadata() {
            Ok(found) if found.is_dir() && entry.path() != except => {
                sizes.push(0);
                sizes.extend(sizes_under(&entry.path(), except));
            }
            Ok(found) if found.is_file() => sizes.push(found.len()),
            _ => {}
        }
    }
    sizes
}
