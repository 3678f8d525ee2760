//! What all jobs of a sequence share: the service, the bank and the chats.

use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard};

use aist_client::testing::{FakeService, Script};

use super::bank::Bank;
use super::model::{ChatModel, is_for_order, script};
use super::plan::{Plan, Request};
use crate::support::*;

pub(super) struct Shop {
    pub(super) service: FakeService,
    pub(super) matches_on_order: bool,
    bank: Mutex<Bank>,
    chats: Mutex<Vec<Arc<ChatModel>>>,
    /// The tasks that runs with no key have kept for a resume.
    pub(super) kept_tasks: Log<String>,
    /// What was wrong with the reports of the jobs that have ended.
    pub(super) wrong_reports: Log<String>,
    /// The sum of the costs in those reports.
    pub(super) costs_counted: AtomicU32,
    /// Goes up with each event and each poll, so it stands still once all jobs have ended or are stuck.
    pub(super) activity: AtomicUsize,
}

impl Shop {
    pub(super) async fn open(plan: &Plan) -> Arc<Self> {
        let matches_on_order = plan.matches_on_order;
        let plan = plan.clone();
        let service = FakeService::start(Script::new().then(move |task| script(&plan, task))).await;
        Arc::new(Self {
            service,
            matches_on_order,
            bank: Mutex::default(),
            chats: Mutex::default(),
            kept_tasks: Log::new(),
            wrong_reports: Log::new(),
            costs_counted: AtomicU32::new(0),
            activity: AtomicUsize::new(0),
        })
    }

    pub(super) fn bank(&self) -> MutexGuard<'_, Bank> {
        self.bank.lock().unwrap()
    }

    pub(super) fn new_chat(&self, request: &Request) -> Arc<ChatModel> {
        let mut chats = self.chats.lock().unwrap();
        let chat = Arc::new(ChatModel::new(format!("chat-{}.", chats.len()), request));
        chats.push(Arc::clone(&chat));
        chat
    }

    /// The uuid of each task, and the name of each chat.
    pub(super) fn askers(&self) -> Vec<String> {
        let tasks = self.service.tasks().into_iter().map(|task| task.uuid);
        tasks.chain(self.chats.lock().unwrap().iter().map(|chat| chat.name.clone())).collect()
    }

    pub(super) fn receipts_heard(&self, task_uuid: &str, order: usize) -> usize {
        if let Some(chat) = self.chats.lock().unwrap().iter().find(|chat| chat.name == task_uuid) {
            return chat.receipts_heard(order);
        }
        let task = self.service.tasks().into_iter().find(|task| task.uuid == task_uuid).unwrap();
        let results = task.rounds.iter().flat_map(|round| &round.results);
        let of_order = results.filter(|result| is_for_order(&result.id, order));
        of_order.filter(|result| result.output.text().starts_with("receipt")).count()
    }
}
