//! When polls come. With an interval of an hour, only an adaptive gap lets a run end.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use aist_client::testing::{Fault, Route, Script};
use aist_client::{Polling, RunOptions, Verdict};
use tokio::task::spawn_blocking;

use crate::support::*;

fn adaptive() -> RunOptions {
    options().poll_interval(HOUR).polling(Polling::adaptive()).tools([work_tool().0])
}

#[tokio::test]
async fn by_default_the_first_poll_comes_after_1500_ms() {
    let (service, client) = fake(Script::new()).await;
    // While a blocking task runs, the paused clock moves only when the test moves it.
    let (hold_clock, released) = mpsc::channel::<()>();
    spawn_blocking(move || released.recv());
    tokio::time::pause();
    let real_pause = || spawn_blocking(|| std::thread::sleep(TICK));
    let (options, events) = with_events(RunOptions::new());
    let _run = spawn_run(&client, options);
    while events.entries().is_empty() {
        real_pause().await.unwrap();
    }

    for (step, polls, tries) in [(1490, 0, 20), (20, 1, 3000)] {
        tokio::time::advance(Duration::from_millis(step)).await;
        for _ in (0..tries).take_while(|_| service.request_count(Route::GetTask) == 0) {
            real_pause().await.unwrap();
        }
        assert_eq!(service.request_count(Route::GetTask), polls);
    }
    drop(hold_clock);
}

#[tokio::test]
async fn adaptive_polls_come_early_but_not_within_250_ms() {
    let (_service, client) = fake(one_call()).await;
    let started = Instant::now();
    client.run_task(request(), adaptive().timeout(Duration::from_secs(60))).await.unwrap();
    assert!(started.elapsed() >= Duration::from_millis(500));
}

#[tokio::test]
async fn after_a_429_the_gap_is_the_whole_interval() {
    let (service, client) = fake(endless()).await;
    service.inject(Route::GetTask, [Fault::Status(429)]);
    let _run = spawn_run(&client, adaptive());
    until(|| service.request_count(Route::GetTask) >= 2).await;
    tokio::time::sleep(Duration::from_millis(1500)).await;
    assert_eq!(service.request_count(Route::GetTask), 2, "the refused poll, and its retry");
}

#[tokio::test]
async fn a_submit_starts_the_schedule_again() {
    let (service, client) = fake(one_call()).await;
    service.inject(Route::GetTask, [Fault::Status(429)]);
    let takes_hours = |_, _| async {
        tokio::time::pause();
        tokio::time::advance(10 * HOUR).await;
        tokio::time::resume();
        Ok(Verdict::allow())
    };
    let options = adaptive().guard(takes_hours).timeout(10 * HOUR + Duration::from_secs(60));
    client.run_task(request(), options).await.unwrap();
    assert_eq!(statuses(&service), ["completed"]);
}
