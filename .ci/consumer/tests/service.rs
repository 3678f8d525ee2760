//! The service, over HTTP, on the fake AiST service.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use aist_client::testing::{FakeService, Script};
use aist_client::{RunOptions, TaskStatus};
use serde_json::json;
use shop::{Approval, Customer};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

struct Shop {
    url: String,
    aist: FakeService,
    customers: [Arc<Customer>; 2],
    approvals: mpsc::Receiver<Approval>,
}

impl Shop {
    /// The assistant refunds the amount that it is asked for, and repeats the tool's answer.
    async fn start() -> Self {
        let script = Script::new()
            .then(|task| {
                let amount: u32 = task.question().parse().unwrap();
                Script::new().call("refund", json!({ "amount": amount }))
            })
            .reply_with(|task| task.outputs()[0].text().into());
        let aist = FakeService::start(script).await;
        let client = aist.client_builder().max_active_tasks(5).build().unwrap();
        let options = RunOptions::new().poll_interval(Duration::from_millis(10));
        let customers = [Arc::default(), Arc::default()];
        let (approver, approvals) = mpsc::channel(1);
        let router = shop::router(
            client,
            options,
            HashMap::from_iter((0..).zip(customers.clone())),
            approver,
        );

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { url, aist, customers, approvals }
    }

    fn ask(&self, customer: u64, amount: u32) -> JoinHandle<(u16, String)> {
        let url = format!("{}/customers/{customer}/ask", self.url);
        tokio::spawn(async move {
            let reply =
                reqwest::Client::new().post(url).body(amount.to_string()).send().await.unwrap();
            (reply.status().as_u16(), reply.text().await.unwrap())
        })
    }

    fn refunded(&self) -> [u32; 2] {
        self.customers.each_ref().map(|customer| customer.refunded.load(Ordering::Relaxed))
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_requests_each_reach_their_own_customer() {
    let shop = Shop::start().await;
    let asks: Vec<_> = (0..6).flat_map(|_| [shop.ask(0, 1), shop.ask(1, 10)]).collect();
    for ask in asks {
        assert_eq!(ask.await.unwrap().0, 200);
    }
    assert_eq!(shop.refunded(), [6, 60]);
}

#[tokio::test]
async fn a_large_refund_waits_for_the_decision() {
    let mut shop = Shop::start().await;
    for (decision, answer, total) in
        [(false, "the refund was declined", 0), (true, "refunded 500", 500)]
    {
        let ask = shop.ask(0, 500);
        let approval = shop.approvals.recv().await.unwrap();
        assert_eq!((approval.amount, shop.refunded()), (500, [0, 0]));
        approval.decision.send(decision).unwrap();
        assert_eq!(ask.await.unwrap(), (200, answer.into()));
        assert_eq!(shop.refunded(), [total, 0]);
    }
}

#[tokio::test]
async fn a_failing_guard_is_a_500_and_frees_the_slot() {
    let mut shop = Shop::start().await;
    shop.approvals.close();
    assert_eq!(shop.ask(0, 500).await.unwrap().0, 500);
    shop.aist.wait_for_status(0, TaskStatus::CANCELED).await.unwrap();
}

#[tokio::test]
async fn a_caller_who_hangs_up_leaves_no_task_and_gets_no_refund() {
    let mut shop = Shop::start().await;
    let ask = shop.ask(0, 500);
    let approval = shop.approvals.recv().await.unwrap();
    ask.abort();
    shop.aist.wait_for_status(0, TaskStatus::CANCELED).await.unwrap();
    assert!(approval.decision.send(true).is_err());
    assert_eq!(shop.refunded(), [0, 0]);
}
