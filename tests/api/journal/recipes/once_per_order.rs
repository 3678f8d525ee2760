use aist_client::{HandlerResult, Tool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Refund {
    order: u32,
    cents: u32,
}

async fn refund_once(refund: Refund) -> HandlerResult<String> {
    // The key is made from the order, so it is the same in every run and for every wording.
    Ok(bank_refund(&format!("refund-order-{}", refund.order), refund.cents).await?)
}

fn refund_tool() -> Tool {
    Tool::typed("refund", "Refunds an order, at most once.", refund_once).idempotent()
}
