//! An MCP server as a child process: its pipes, its last output, and its end.

use std::io::{self, Cursor};
use std::process::{self, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, stream};
use process_wrap::tokio::{ChildWrapper, CommandWrap, KillOnDrop};
use rmcp::transport::async_rw::DEFAULT_MAX_LINE_LENGTH;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::time::{sleep, timeout};
use tokio_util::io::{InspectWriter, ReaderStream, StreamReader};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::environment::withhold_secrets;
use super::inbox::Inbox;
use crate::recovery::locked;

const STDERR_BYTES_KEPT: usize = 1000;
/// How long a child gets to exit after its input is closed, and again after SIGTERM.
const EXIT_WAIT: Duration = Duration::from_secs(1);
/// How long the output of a child that has exited is still read.
const DRAIN_WAIT: Duration = Duration::from_millis(100);

type Messages = BoxStream<'static, io::Result<Cursor<Vec<u8>>>>;

/// A command that can be started more than once, each time in a process group of its own.
pub(super) struct Launcher(Mutex<CommandWrap>);

/// A running server. Its whole process group ends when this is dropped.
pub(super) struct Child {
    state: Arc<State>,
    _stop: DropGuard,
}

#[derive(Default)]
struct State {
    stderr: Mutex<Vec<u8>>,
    bytes_written: AtomicUsize,
    exit: OnceLock<process::ExitStatus>,
    stop: CancellationToken,
    stderr_ended: CancellationToken,
    /// Fires once the child's output is no longer read.
    closed: CancellationToken,
    /// Fires once every process of the group has ended or has been killed.
    gone: CancellationToken,
}

/// Kills the group when it is dropped, so also when the runtime shuts down.
struct Group(Box<dyn ChildWrapper>);

impl Launcher {
    pub(super) fn new(mut command: process::Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut command = CommandWrap::from(Command::from(command));
        command.wrap(KillOnDrop);
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessGroup::leader());
        #[cfg(windows)]
        command.wrap(process_wrap::tokio::JobObject);
        Self(Mutex::new(command))
    }

    /// Returns the child, and its output and input for rmcp.
    pub(super) fn spawn(
        &self,
        inbox: &Arc<Inbox>,
    ) -> io::Result<(Child, (impl AsyncRead + Unpin + use<>, impl AsyncWrite + Unpin + use<>))>
    {
        let mut command = locked(&self.0);
        withhold_secrets(command.command_mut().as_std_mut());
        let mut child = command.spawn()?;
        let (Some(input), Some(output), Some(stderr)) =
            (child.stdin().take(), child.stdout().take(), child.stderr().take())
        else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let state = Arc::new(State::default());
        tokio::spawn(Arc::clone(&state).keep_end_of(stderr));
        tokio::spawn(Arc::clone(&state).supervise(Group(child)));
        let pipes = (
            read_to_its_end(messages_in(output, Arc::clone(inbox), state.closed.clone()))?,
            Arc::clone(&state).counting_writes(input, Arc::clone(inbox)),
        );
        Ok((Child { _stop: state.stop.clone().drop_guard(), state }, pipes))
    }
}

impl Child {
    pub(super) fn bytes_written(&self) -> usize {
        self.state.bytes_written.load(Relaxed)
    }

    /// Waits briefly, so that a child that is about to fail can say why.
    pub(super) async fn settle(&self) {
        let _ = timeout(EXIT_WAIT, self.state.closed.cancelled()).await;
    }

    pub(super) fn exit_status(&self) -> Option<process::ExitStatus> {
        self.state.exit.get().copied()
    }

    pub(super) fn end_of_stderr(&self) -> String {
        String::from_utf8_lossy(&locked(&self.state.stderr)).trim().into()
    }

    pub(super) async fn stop(&self) {
        self.state.stop.cancel();
        self.state.gone.cancelled().await;
    }
}

impl State {
    async fn supervise(self: Arc<Self>, mut group: Group) {
        let _gone = self.gone.clone().drop_guard();
        if let Some(Ok(status)) = self.stop.run_until_cancelled(group.wait_for_leader()).await {
            let _ = self.exit.set(status);
            sleep(DRAIN_WAIT).await;
        }
        // Rmcp answers the end of the output by closing the child's input.
        self.closed.cancel();
        if let Ok(Ok(status)) = timeout(EXIT_WAIT, group.wait_for_leader()).await {
            let _ = self.exit.set(status);
        }
        #[cfg(unix)]
        let _ = timeout(EXIT_WAIT, group.terminate()).await;
        let _ = group.0.start_kill();
        let _ = group.wait_for_leader().await;
        let _ = timeout(DRAIN_WAIT, self.stderr_ended.cancelled()).await;
    }

    async fn keep_end_of(self: Arc<Self>, stderr: ChildStderr) {
        let mut chunks = Box::pin(ReaderStream::new(stderr).take_until(self.gone.cancelled()));
        while let Some(Ok(chunk)) = chunks.next().await {
            let mut kept = locked(&self.stderr);
            kept.extend_from_slice(&chunk);
            let excess = kept.len().saturating_sub(STDERR_BYTES_KEPT);
            kept.drain(..excess);
        }
        self.stderr_ended.cancel();
    }

    fn counting_writes(
        self: Arc<Self>,
        input: ChildStdin,
        inbox: Arc<Inbox>,
    ) -> impl AsyncWrite + Unpin {
        InspectWriter::new(input, move |bytes: &[u8]| {
            self.bytes_written.fetch_add(bytes.len(), Relaxed);
            for _line_end in bytes.iter().filter(|byte| **byte == b'\n') {
                inbox.note_delivery();
            }
        })
    }
}

impl Group {
    /// The group's own `wait` would also wait, on a blocked thread, for processes that stay behind.
    async fn wait_for_leader(&mut self) -> io::Result<process::ExitStatus> {
        self.0.inner_mut().wait().await
    }

    /// Sends SIGTERM, and ends when the group is empty.
    #[cfg(unix)]
    async fn terminate(&mut self) {
        const SIGTERM: i32 = 15;
        /// Processes ignore it, and sending it fails once none is left.
        const SIGWINCH: i32 = 28;
        let _ = self.0.signal(SIGTERM);
        let _ = self.wait_for_leader().await;
        while self.0.signal(SIGWINCH).is_ok() {
            sleep(DRAIN_WAIT).await;
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = self.0.start_kill();
    }
}

/// The child's output as `inbox` admits it. A line over the size limit passes unchecked, since rmcp
/// finds its id without keeping it, and fails that one call.
fn messages_in(output: ChildStdout, inbox: Arc<Inbox>, closed: CancellationToken) -> Messages {
    let pieces =
        stream::unfold((BufReader::new(output), false), move |(mut output, is_mid_line)| {
            let inbox = Arc::clone(&inbox);
            async move {
                let mut piece = Vec::new();
                let mut limited = (&mut output).take(DEFAULT_MAX_LINE_LENGTH as u64);
                let size =
                    limited.read_until(b'\n', &mut piece).await.ok().filter(|size| *size > 0)?;
                let goes_on = size == DEFAULT_MAX_LINE_LENGTH && !piece.ends_with(b"\n");
                if !is_mid_line && !goes_on {
                    let admitted = inbox.admit(&String::from_utf8_lossy(&piece), None);
                    piece = admitted.map(|message| message + "\n").unwrap_or_default().into();
                }
                Some((io::Result::Ok(Cursor::new(piece)), (output, goes_on)))
            }
        });
    // A process that the child started may keep the pipe open after the child's end.
    pieces.take_until(closed.cancelled_owned()).boxed()
}

/// Returns a reader of `messages` for rmcp, and reads whatever is left once rmcp has dropped it. Rmcp does
/// that when a write fails, and the output that is left may say why the child has ended.
fn read_to_its_end(messages: Messages) -> io::Result<impl AsyncRead + Unpin> {
    let messages = Arc::new(tokio::sync::Mutex::new(messages));
    let mut for_rmcp = Arc::clone(&messages).try_lock_owned().map_err(io::Error::other)?;
    tokio::spawn(async move {
        let mut rest = messages.lock().await;
        while rest.next().await.is_some() {}
    });
    Ok(StreamReader::new(stream::poll_fn(move |context| for_rmcp.poll_next_unpin(context))))
}
