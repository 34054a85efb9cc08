//! A PostgreSQL server. `make test` puts `postgres` on `PATH`, and its other programs are beside it.

use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{Process, certify, loopback, wait_for};

/// PostgreSQL refuses to run as root, so under root it runs as `nobody`.
const NOBODY: u32 = 65534;

/// A server whose one user is `gale`, with [`Self::PASSWORD`]. It offers TLS, and does not require
/// it.
pub struct Postgres {
    pub address: SocketAddr,
    process: Option<Process>,
    programs: PathBuf,
    is_root: bool,
    folder: TempDir,
}

impl Postgres {
    pub const PASSWORD: &str = "canary-password";

    pub fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let is_root = folder.path().metadata().unwrap().uid() == 0;
        let path = std::env::var_os("PATH").unwrap_or_default();
        let program =
            std::env::split_paths(&path).find_map(|it| it.join("postgres").canonicalize().ok());
        let program = program.expect("`postgres` is not on PATH; `make test` fetches servers");
        let mut server = Self {
            address: (loopback(), 15432).into(),
            process: None,
            programs: program.parent().unwrap().into(),
            is_root,
            folder,
        };
        fs::write(server.path("password"), Self::PASSWORD).unwrap();
        certify(server.folder.path(), &server.address.ip().to_string());
        if is_root {
            for name in ["", "password", "server.pem", "server.key"] {
                chown(server.path(name), Some(NOBODY), Some(NOBODY)).unwrap();
            }
            server.bring_programs_within_reach();
        }
        let mut initdb = server.command("initdb");
        initdb.args(["--no-sync", "--username=gale", "--pwfile=password", "--auth=scram-sha-256"]);
        Process::start(initdb.args(["--encoding=UTF8", "--locale=C", "data"])).wait().ok();
        // `ALTER SYSTEM` can override a setting in this file, but not one among the flags.
        let settings = fs::read_to_string(server.path("data/postgresql.conf")).unwrap();
        fs::write(server.path("data/postgresql.conf"), settings + "wal_level = logical\n").unwrap();
        server.restart();
        server
    }

    /// The server's URL for a topology, which takes the password from the variable `PASSWORD`.
    pub fn url(&self) -> String {
        format!("postgres://gale:${{env:PASSWORD}}@{}/postgres", self.address)
    }

    /// The path of a file in the server's folder, which has the files of [`certify`].
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Stops the server as a crash would: nothing is saved, and the next start recovers. SIGKILL is
    /// not used, because the processes of its sessions would survive it.
    pub fn kill(&mut self) {
        if let Some(process) = self.process.take() {
            process.signal(libc::SIGQUIT);
            process.wait();
        }
    }

    /// Starts the server if it is down, and waits until it answers.
    pub fn restart(&mut self) {
        if self.process.is_none() {
            let mut postgres = self.command("postgres");
            postgres.args(["-D", "data", "-h", &self.address.ip().to_string()]);
            postgres.args(["-p", &self.address.port().to_string(), "--unix_socket_directories="]);

            postgres.args(["--fsync=off", "--shared_buffers=16MB", "--ssl=on"]);
            postgres.args(["--ssl_cert_file=../server.pem", "--ssl_key_file=../server.key"]);
            self.process = Some(Process::start(&mut postgres).unheard());
        }
        wait_for("PostgreSQL", || {
            let process = self.process.as_mut().unwrap();
            assert!(process.child.try_wait().unwrap().is_none(), "{}", process.stderr());
            (self.psql("SELECT 1").wait().code == Some(0)).then_some(())
        });
    }

    /// Restarts the server as a standby that follows no primary, until `pg_promote()`.
    pub fn become_standby(&mut self) {
        // After a crash a standby would wait for more of the log before it answered.
        let process = self.process.take().unwrap();
        process.signal(libc::SIGINT);
        process.wait();
        fs::write(self.path("data/standby.signal"), "").unwrap();
        self.restart();
    }

    /// What `psql` prints: a line for each row, with `|` between its cells.
    #[track_caller]
    pub fn ask(&self, sql: &str) -> String {
        self.psql(sql).wait().ok().stdout.trim_end_matches('\n').into()
    }

    /// One of PostgreSQL's client programs, such as `pgbench`, set up to connect to this server.
    pub fn client(&self, program: &str) -> Command {
        let mut client = self.command(program);
        client
            .env("PGHOST", self.address.ip().to_string())
            .env("PGPORT", self.address.port().to_string());
        client.envs([
            ("PGUSER", "gale"),
            ("PGPASSWORD", Self::PASSWORD),
            ("PGDATABASE", "postgres"),
        ]);
        client.envs([("PGSSLMODE", "disable"), ("PGCLIENTENCODING", "UTF8")]);
        client
    }

    fn psql(&self, sql: &str) -> Process {
        Process::start(self.client("psql").args(["-XAtq", "-v", "ON_ERROR_STOP=1", "-c", sql]))
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command.current_dir(&self.folder).env_clear().env("HOME", self.folder.path());
        if self.is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// An installation under root's home is linked, or else copied, to where `nobody` can read it.
    fn bring_programs_within_reach(&mut self) {
        let is_open = |folder: &Path| folder.metadata().unwrap().permissions().mode() & 1 != 0;
        if self.programs.ancestors().all(is_open) {
            return;
        }
        let (from, to) = (self.programs.parent().unwrap(), self.path("installation"));
        let copy = |flags| {
            fs::remove_dir_all(&to).ok();
            Process::start(Command::new("cp").arg(flags).arg(from).arg(&to)).wait()
        };
        if copy("-al").code != Some(0) {
            copy("-a").ok();
        }
        self.programs = to.join("bin");
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.kill();
    }
}
