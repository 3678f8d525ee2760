//! One test for each invariant, in their order.

use std::time::Duration;

use serde_json::json;

use super::*;
use crate::task::ToolOutput;
use crate::tool::{CallPosition, CallRecord, Stage};

const GRACE: Grace = Grace { polls: 2, time: Duration::ZERO };

/// `.` is a working task, `_` an interrupt without calls, `b` the calls of `a` in another order, and
/// any other letter a round of its own with the same ids.
fn read(view: char) -> Task {
    let call = |id, n| json!({ "id": id, "name": "work", "arguments": { "n": n } });
    let calls = match view {
        '.' | '_' => vec![],
        'b' => vec![call("2", 'a'), call("1", 'a')],
        _ => vec![call("1", view), call("2", view)],
    };
    let status = if view == '.' { "running" } else { "interrupted" };
    serde_json::from_value(json!({ "uuid": "t", "status": status, "pending_tool_calls": calls }))
        .unwrap()
}

/// The decision after each of `views`: `A`nswer, `C`ontinue, `S`end, `R`esend, `F`ail, or `-` to wait.
fn play(rounds: &mut Rounds, views: &str, send: fn() -> Result<()>) -> String {
    let decide = |task: Task| match rounds.after_poll(&task, Instant::now(), |_| false) {
        NextStep::Answer(round) => {
            rounds.record_round(round);
            rounds.record_send(send());
            'A'
        }
        NextStep::Resend(_) => {
            rounds.record_send(send());
            'R'
        }
        NextStep::Continue => 'C',
        NextStep::Send => 'S',
        NextStep::Fail(_) => 'F',
        NextStep::Wait | NextStep::Finish => '-',
    };
    views.chars().map(read).map(decide).collect()
}

fn decisions(views: &str, send: fn() -> Result<()>) -> String {
    play(&mut Rounds::new(GRACE, false, &[]), views, send)
}

const ACCEPTED: fn() -> Result<()> = || Ok(());
const LOST: fn() -> Result<()> = || Err(Error::new(ErrorKind::Transport { route: String::new() }));
const REFUSED: fn() -> Result<()> = || Err(Error::invalid_input("no"));

#[test]
fn rounds_differ_by_their_arguments_and_not_by_their_order() {
    assert_eq!(decisions("abx", ACCEPTED), "A-A");
}

#[test]
fn only_a_resumed_run_confirms_its_first_round() {
    assert_eq!(decisions(".ax", ACCEPTED), "-AA");
    assert_eq!(play(&mut Rounds::new(GRACE, true, &[]), ".aaxxxy", ACCEPTED), "-----AA");
}

#[test]
fn a_repeat_is_answered_once_confirmed_if_the_task_moved_on() {
    assert_eq!(decisions("a.aaa", ACCEPTED), "A---A");
    assert_eq!(decisions("axaaa", ACCEPTED), "AA--A");
}

#[test]
fn after_a_lost_submit_only_a_confirmed_status_is_progress() {
    assert_eq!(decisions("a..aaa", LOST), "A----R");
    assert_eq!(decisions("a...aaa", LOST), "A-----A");
}

#[test]
fn resends_are_confirmed_and_bounded_and_end_at_a_refusal() {
    assert_eq!(decisions(&"a".repeat(13), LOST), "A--R--R--R--F");
    assert_eq!(decisions("aaaa", REFUSED), "A--F");
}

#[test]
fn an_empty_interrupt_and_a_404_count_after_both_the_polls_and_the_time() {
    assert_eq!(decisions("__.___", ACCEPTED), "-----F");
    for (gap, doubted) in [(60_000, 3), (100, 20)] {
        let mut rounds = Rounds::new(Grace { polls: 3, time: Duration::from_secs(2) }, false, &[]);
        let start = Instant::now();
        let is_believed =
            |poll: u64| rounds.confirms_not_found(start + Duration::from_millis(gap * poll));
        assert_eq!((0..100).position(is_believed), Some(doubted));
    }
}

#[test]
fn a_detach_loses_no_results() {
    for (views, send, handover) in [
        (".", ACCEPTED, Handover::Safe),
        ("aaa", ACCEPTED, Handover::AfterARead),
        ("aaaa", ACCEPTED, Handover::Safe),
        ("a.", ACCEPTED, Handover::Safe),
        ("aaaa.", LOST, Handover::Unsafe),
        ("a...", LOST, Handover::Safe),
    ] {
        let mut rounds = Rounds::new(GRACE, false, &[]);
        play(&mut rounds, views, send);
        assert_eq!(rounds.handover(), handover, "{views}");
    }
}

#[test]
fn a_round_from_a_ledger_is_continued_or_sent_and_never_answered_anew() {
    let finished = Stage::Answered(ToolOutput::content("ok"));
    for (state, views, decisions) in [
        (Stage::Started, "...a", "---C"),
        (finished.clone(), ".aaa", "---S"),
        (finished, "ax", "-A"),
    ] {
        let record = |(index, call)| CallRecord {
            stage: state.clone(),
            ..CallRecord::new(CallPosition { round: 1, index }, "work".into(), call)
        };
        let records = read('a').pending_tool_calls.into_iter().enumerate().map(record).collect();
        let round = LedgerRound { number: 1, records };
        let mut rounds = Rounds::new(GRACE, true, &[round]);
        assert_eq!(play(&mut rounds, views, ACCEPTED), decisions);
    }
}
