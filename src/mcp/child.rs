//! An MCP server as a child process: its pipes, its last words, and its end.

use std::future::ready;
use std::io::{self, Cursor};
use std::process::{self, Stdio};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use futures_util::StreamExt;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::io::AsyncRead;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::time::{sleep, timeout};
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::{ReaderStream, StreamReader};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::text::excerpt;

const STDERR_BYTES_KEPT: usize = 1000;
/// The most that rmcp reads as one message.
const MAX_LINE_BYTES: usize = 16 * 1024 * 1024;
/// For a child to exit by itself once its input is closed.
const EXIT_WAIT: Duration = Duration::from_secs(1);
/// For what a child wrote just before its end to be read.
const DRAIN_WAIT: Duration = Duration::from_millis(100);

/// The child ends when this is dropped.
pub(super) struct ChildWatch {
    state: Arc<State>,
    _stop: DropGuard,
}

#[derive(Default)]
struct State {
    stderr: Mutex<Vec<u8>>,
    /// Why the child is of no more use.
    fate: OnceLock<String>,
    stop: CancellationToken,
    ended: CancellationToken,
}

#[derive(Deserialize)]
struct Envelope {
    #[serde(rename = "jsonrpc")]
    _version: IgnoredAny,
}

impl ChildWatch {
    pub(super) fn spawn(
        mut command: process::Command,
    ) -> io::Result<(Self, (impl AsyncRead + Unpin + use<>, ChildStdin))> {
        if !command.get_envs().any(|(name, _)| name == "AIST_TOKEN") {
            command.env_remove("AIST_TOKEN");
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = Command::from(command).kill_on_drop(true).spawn()?;
        let (Some(input), Some(output), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let state = Arc::new(State::default());
        tokio::spawn(Arc::clone(&state).keep_end_of(stderr));
        tokio::spawn(Arc::clone(&state).supervise(child));
        let messages = Arc::clone(&state).messages_in(output);
        Ok((Self { _stop: state.stop.clone().drop_guard(), state }, (messages, input)))
    }

    /// Why the child is of no more use, if it is, and the end of its standard error.
    pub(super) async fn last_words(&self) -> (Option<String>, String) {
        let _ = timeout(EXIT_WAIT, self.state.ended.cancelled()).await;
        let stderr = self.state.stderr.lock().unwrap_or_else(PoisonError::into_inner);
        (self.state.fate.get().cloned(), String::from_utf8_lossy(&stderr).trim().into())
    }
}

impl State {
    async fn supervise(self: Arc<Self>, mut child: Child) {
        if let Some(Ok(status)) = self.stop.run_until_cancelled(child.wait()).await {
            let _ = self.fate.set(format!("it ended with {status}"));
            sleep(DRAIN_WAIT).await;
        } else if timeout(EXIT_WAIT, child.wait()).await.is_err() {
            let _ = child.kill().await;
        }
        self.ended.cancel();
    }

    async fn keep_end_of(self: Arc<Self>, stderr: ChildStderr) {
        let mut chunks = Box::pin(ReaderStream::new(stderr).take_until(self.ended.cancelled()));
        while let Some(Ok(chunk)) = chunks.next().await {
            let mut kept = self.stderr.lock().unwrap_or_else(PoisonError::into_inner);
            kept.extend_from_slice(&chunk);
            let excess = kept.len().saturating_sub(STDERR_BYTES_KEPT);
            kept.drain(..excess);
        }
    }

    /// Ends at the first line that is no message. Rmcp would skip it, and wait for ever if it was a
    /// reply that the noise had garbled.
    fn messages_in(self: Arc<Self>, output: ChildStdout) -> impl AsyncRead + Unpin {
        // A process that the child started may keep the pipe open after the child's end.
        let lines = FramedRead::new(output, LinesCodec::new_with_max_length(MAX_LINE_BYTES))
            .take_until(self.ended.clone().cancelled_owned());
        let messages = lines.scan(self, |state, line| {
            let noise = match line {
                Ok(line) if is_blank_or_message(&line) => {
                    return ready(Some(io::Result::Ok(Cursor::new(line + "\n"))));
                }
                Ok(line) => excerpt(&line),
                Err(error) => error.to_string(),
            };
            let _ =
                state.fate.set(format!("it wrote something other than MCP to its output: {noise}"));
            state.stop.cancel();
            ready(None)
        });
        StreamReader::new(Box::pin(messages))
    }
}

fn is_blank_or_message(line: &str) -> bool {
    let line = line.trim_start_matches('\u{feff}').trim();
    line.is_empty() || serde_json::from_str::<Envelope>(line).is_ok()
}
