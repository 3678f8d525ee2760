use aist_client::{HandlerResult, Tool, ToolContext};

async fn refund((): (), context: ToolContext) -> HandlerResult<String> {
    Ok(bank_refund(context.idempotency_key()).await?)
}

fn refund_tool() -> Tool {
    Tool::typed("refund", "Refunds the order.", refund).idempotent()
}
