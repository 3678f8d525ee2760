use aist_client::{HandlerResult, RunOptions, Tool, ToolContext, Verdict};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

#[derive(Default)]
struct Progress {
    calls: AtomicU32,
    has_replied: AtomicBool,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Reply {
    text: String,
}

async fn send_reply(reply: Reply, context: ToolContext) -> HandlerResult<()> {
    let progress = context.state::<Progress>()?;
    send_to_customer(&reply.text).await?;
    progress.has_replied.store(true, Relaxed);
    Ok(())
}

/// Call this once for each run, since it counts that run's calls.
fn wrap_up(options: RunOptions) -> RunOptions {
    let tool = Tool::typed("send_reply", "Sends your reply to the customer.", send_reply);
    let options = options.tools([tool]).state(Progress::default()).max_rounds(10);
    options.guard(|call, context| async move {
        let progress = context.state::<Progress>()?;
        // The last three rounds are left for a refusal, the reply, and one more try.
        let is_over = progress.calls.fetch_add(1, Relaxed) >= 20 || context.round() > 7;
        Ok(if progress.has_replied.load(Relaxed) {
            Verdict::refuse("the reply is sent; call no more tools")
        } else if is_over && call.name != "send_reply" {
            Verdict::refuse("call send_reply now")
        } else {
            Verdict::allow()
        })
    })
}
