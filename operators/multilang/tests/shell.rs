//! What keeps a multilang task from opening.

use std::time::Duration;

use gale_operator::{Allowed, Catalogue, Fault, Gate, Home, OpenContext, Shell};

/// Returns the fault with which a command that only makes a file fails to open.
async fn open(home: Home, shell: bool) -> Fault {
    let gate = Gate::allowing(Allowed { shell, ..Allowed::default() }, &[]).unwrap();
    let shell = Shell {
        java: None,
        command: vec!["touch".into(), "ran".into()],
        home,
        time: Duration::from_secs(300),
        env: Vec::new(),
        tick: None,
        layout: Default::default(),
        owner_of_key: |_, _, _, _| 0,
    };
    let mut catalogue = Catalogue::default();
    gale_multilang::register(&mut catalogue);
    let opening = OpenContext { shell: Some(shell), gate, ..OpenContext::default() };
    catalogue.shell().unwrap().open(&opening).await.err().unwrap()
}

#[tokio::test]
async fn a_worker_runs_no_command_unless_its_own_gate_allows_it() {
    let folder = tempfile::tempdir().unwrap();
    let (home, ran) =
        (Home::Folder(folder.path().to_str().unwrap().into()), folder.path().join("ran"));
    assert!(
        open(home.clone(), false).await.to_string().contains("`--allow-shell`") && !ran.exists()
    );
    assert!(open(home, true).await.to_string().contains("exited with status 0") && ran.exists());
}

#[tokio::test]
async fn a_task_with_a_damaged_archive_does_not_open() {
    let home = Home::Resources { hash: String::new(), archive: vec![7; 1024].into() };
    assert!(open(home, true).await.to_string().starts_with("cannot unpack its `resources`"));
}
