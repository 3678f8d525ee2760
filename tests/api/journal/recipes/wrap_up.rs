use aist_client::{RunOptions, Verdict};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Call this once for each run, since it counts that run's calls.
fn wrap_up(options: RunOptions) -> RunOptions {
    const MAX_CALLS: u32 = 20;
    let calls = AtomicU32::new(0);
    options.max_rounds(10).guard(move |call, context| {
        // The last two rounds are left for the model to read the refusal.
        let is_over = calls.fetch_add(1, Relaxed) >= MAX_CALLS || context.round() > 8;
        if call.name == "send_reply" {
            calls.store(MAX_CALLS, Relaxed); // No call runs after this one.
        }
        async move { Ok(if is_over { Verdict::refuse("answer now") } else { Verdict::allow() }) }
    })
}
