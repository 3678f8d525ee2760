//! The waits, requests and tools that the measures share.

use std::f64::consts::TAU;
use std::time::Duration;

use aist_client::{Client, Result, RunOptions, TaskRequest, Tool, text_input};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

pub(crate) const TOKEN: &str = "benchmark-token";
pub(crate) const TICK: Duration = Duration::from_millis(10);

pub(crate) const THREE_ROUNDS: [Duration; 4] = [Duration::ZERO; 4];

/// The median in seconds, and the sigma, of each third of the waits.
pub(crate) const THIRDS: [(f64, f64); 3] = [(0.4, 0.5), (2.0, 0.6), (20.0, 0.7)];

/// Log-normal waits, the same ones on every call.
pub(crate) fn waits((median, sigma): (f64, f64)) -> impl Iterator<Item = Duration> {
    let mut random = SmallRng::seed_from_u64(1);
    std::iter::repeat_with(move || {
        // Box and Muller's transform.
        let (radius, angle): (f64, f64) = random.random();
        let normal = (-2.0 * (1.0 - radius).ln()).sqrt() * (TAU * angle).cos();
        Duration::from_secs_f64(median * (sigma * normal).exp())
    })
}

/// The server works for each of `waits` in turn, and asks for a round of calls between them.
pub(crate) fn question(waits: &[Duration]) -> String {
    waits.iter().map(|wait| wait.as_millis().to_string()).collect::<Vec<_>>().join(",")
}

pub(crate) fn request(waits: &[Duration]) -> TaskRequest {
    TaskRequest::new(1, [text_input(question(waits))])
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(crate) struct Weather {
    /// The city's name.
    city: String,
    /// How many days ahead.
    day: u32,
}

pub(crate) fn forecast(args: &Weather) -> String {
    format!("21 °C in {} on day {}", args.city, args.day)
}

pub(crate) fn weather_tool(name: &str) -> Tool {
    Tool::typed(name, "The weather in a city.", |args: Weather| async move { forecast(&args) })
}

pub(crate) fn options() -> RunOptions {
    RunOptions::new().tools([weather_tool("get_weather")])
}

pub(crate) async fn run(
    client: Client,
    request: TaskRequest,
    options: RunOptions,
) -> Result<String> {
    Ok(client.run_task(request, options).await?.error_for_status()?.text())
}
