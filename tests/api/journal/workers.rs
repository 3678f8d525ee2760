//! Starts, pauses and freezes worker processes, and checks what they did.

#[path = "worker/protocol.rs"]
mod protocol;

use std::collections::HashMap;
use std::pin::pin;
use std::process::Stdio;
use std::time::Duration;

use aist_client::testing::FakeService;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::store::Store;
use crate::support::example::example;
pub(super) use protocol::{Effect, Orders, Outcome};

pub(super) struct Worker(pub(super) Child);

impl Orders {
    /// `name` is the key, the account and the folder, so that cases can share a store.
    pub(super) fn new(store: &Store, service: &FakeService, name: &str) -> Self {
        let folder = store.folder.path().join(name);
        std::fs::create_dir_all(&folder).unwrap();
        Self {
            journal: store.location.clone(),
            account: name.into(),
            url: service.url(),
            token: service.token(),
            folder,
            keys: vec![name.into()],
            approve: None,
            is_idempotent: false,
            takeover_ms: 300,
            work_ms: 0,
            pause_at: None,
        }
    }

    pub(super) fn spawn(&self) -> Worker {
        self.spawn_as(example("test_worker"))
    }

    pub(super) fn spawn_as(&self, mut command: Command) -> Worker {
        command
            .arg(serde_json::json!(self).to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        Worker(command.spawn().unwrap())
    }

    /// `None` if the worker finished in fewer steps.
    pub(super) async fn pause_at(&self, step: u32) -> Option<Worker> {
        self.pause_as(example("test_worker"), step).await
    }

    pub(super) async fn pause_as(&self, command: Command, step: u32) -> Option<Worker> {
        let mut worker = Self { pause_at: Some(step), ..self.clone() }.spawn_as(command);
        if BufReader::new(worker.0.stdout.as_mut().unwrap())
            .lines()
            .next_line()
            .await
            .unwrap()
            .is_none()
        {
            worker.finish().await;
            return None;
        }
        Some(worker)
    }

    pub(super) fn read<T: DeserializeOwned>(&self, file: &str) -> Vec<T> {
        let text = std::fs::read_to_string(self.folder.join(file)).unwrap_or_default();
        text.split_inclusive('\n')
            .filter(|line| line.ends_with('\n'))
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// No call ran twice unless it may, each result went to its own call, and a key has a second or
    /// a leftover task only for each error that said that one may exist.
    pub(super) fn assert_promise_kept(&self, service: &FakeService) {
        let (effects, outcomes): (Vec<Effect>, Vec<Outcome>) =
            (self.read("effects"), self.read("outcomes"));
        let mut calls = HashMap::new();
        for effect in &effects {
            let earlier = calls.insert((&effect.task_uuid, effect.n), &effect.idempotency_key);
            assert!(
                earlier.is_none_or(|key| self.is_idempotent && *key == effect.idempotency_key),
                "{effect:?} ran twice"
            );
        }
        let tasks = service.tasks();
        for key in &self.keys {
            let outcomes: Vec<_> = outcomes.iter().filter(|outcome| outcome.key == *key).collect();
            let tasks: Vec<_> = tasks.iter().filter(|task| task.question() == *key).collect();
            let story = format!("{key}: {outcomes:?} {tasks:?}");
            let warnings = outcomes.iter().filter(|outcome| outcome.is_unnamed_task).count();
            assert!(!outcomes.is_empty() && tasks.len() <= 1 + warnings, "{story}");
            assert!(
                tasks.iter().filter(|task| !task.status.is_terminal()).count() <= warnings,
                "{story}"
            );
            assert!(
                tasks.iter().filter(|task| calls.contains_key(&(&task.uuid, 1))).count() <= 1,
                "{story}"
            );
            for task in tasks {
                for (n, output) in (1..).zip(task.outputs()) {
                    assert!(
                        output.text() == n.to_string() && calls.contains_key(&(&task.uuid, n)),
                        "{story}"
                    );
                }
            }
        }
    }
}

impl Worker {
    /// Ends any pause, and waits for the worker to succeed.
    pub(super) async fn finish(mut self) {
        let ended = timeout(Duration::from_secs(300), self.0.wait()).await;
        let status = ended.expect("the worker hangs").unwrap();
        assert!(status.success(), "the worker ended with {status}");
    }

    pub(super) async fn kill(mut self) {
        self.0.kill().await.unwrap();
    }

    async fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.0.id().unwrap());
        assert!(Command::new("sh").args(["-c", &kill]).status().await.unwrap().success());
    }

    /// On a busy machine the signal can land after the check for a lock, so that is repeated.
    pub(super) async fn freeze_during(&self, store: &Store, work: impl Future<Output = ()>) {
        let mut work = pin!(work);
        self.freeze(store).await;
        while timeout(Duration::from_secs(2), &mut work).await.is_err() {
            self.freeze(store).await;
        }
        self.signal("CONT").await;
    }

    /// Stops all its threads, between two heartbeats: inside one it would keep SQLite's file locked.
    async fn freeze(&self, store: &Store) {
        loop {
            self.signal("STOP").await;
            if store.is_postgres()
                || sqlx::raw_sql("BEGIN IMMEDIATE; COMMIT")
                    .execute(&mut store.sqlite_connection(Duration::from_millis(200)).await)
                    .await
                    .is_ok()
            {
                return;
            }
            self.signal("CONT").await;
        }
    }
}
