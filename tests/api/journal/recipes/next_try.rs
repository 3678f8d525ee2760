use aist_client::journal::{CallState, Journal};
use aist_client::{Result, RunOptions, Verdict};

/// Refuses each tool that `spent_keys` have used, deferred, or may have used.
async fn next_try(
    journal: &Journal,
    spent_keys: &[&str],
    options: RunOptions,
) -> Result<RunOptions> {
    let mut used = Vec::new();
    for key in spent_keys {
        let calls = journal.find_runs(key).await?.into_iter().flat_map(|run| run.calls);
        let begun = calls.filter(|stored| stored.state != CallState::Waiting);
        used.extend(begun.map(|stored| stored.call.name));
    }
    Ok(options.guard(move |call, _| {
        let is_used = used.contains(&call.name);
        async move { Ok(if is_used { Verdict::refuse("done already") } else { Verdict::allow() }) }
    }))
}
