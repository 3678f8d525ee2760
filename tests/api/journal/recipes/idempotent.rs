use aist_client::{HandlerResult, Tool, ToolContext};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Refund {
    order: u32,
    reason: String,
}

async fn refund(refund: Refund, context: ToolContext) -> HandlerResult<String> {
    Ok(bank_refund(context.idempotency_key(), refund.order, &refund.reason).await?)
}

fn refund_tool() -> Tool {
    Tool::typed("refund", "Refunds an order.", refund).idempotent().repeats_match_on(["order"])
}
