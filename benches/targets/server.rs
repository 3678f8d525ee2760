//! A lean stand-in for the service, in a process of its own. It has no limit on tasks, and streams
//! files, which the fake service cannot.

use std::collections::{HashMap, VecDeque};
use std::io::BufRead;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Context;
use serde_json::{Value, json};
use tokio::io::{self, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream};

pub(crate) const FILE_BYTES: u64 = 1_000_000_000;
/// A request that holds this text gets no reply.
pub(crate) const NEVER_ANSWER: &str = "never answer";

/// The server ends when its standard input closes, so also if the benchmark is killed.
pub(crate) struct Server {
    pub(crate) url: String,
    _process: Child,
}

impl Server {
    pub(crate) fn spawn() -> anyhow::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        let mut process =
            command.arg("--serve").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let output = std::io::BufReader::new(process.stdout.take().context("no output")?);
        Ok(Self {
            url: output.lines().next().context("the server did not start")??,
            _process: process,
        })
    }
}

pub(crate) async fn serve() -> anyhow::Result<()> {
    std::thread::spawn(|| {
        std::io::stdin().lines().count();
        std::process::exit(0);
    });
    let socket = TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let listener = socket.listen(4096)?;
    let url = format!("http://{}", listener.local_addr()?);
    println!("{url}");
    let service = Arc::new(Mutex::new(Service { url, created: 0, tasks: HashMap::new() }));
    loop {
        tokio::spawn(converse(listener.accept().await?.0, Arc::clone(&service)));
    }
}

async fn converse(stream: TcpStream, service: Arc<Mutex<Service>>) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    let mut stream = BufReader::new(stream);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            anyhow::ensure!(stream.read_line(&mut head).await? > 0, "closed");
        }
        let path = head.split(' ').nth(1).context("no path")?;
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut incoming = (&mut stream).take(length.map_or(Ok(0), str::parse)?);
        let mut body = String::new();
        if path == "/api/files" {
            anyhow::ensure!(io::copy(&mut incoming, &mut io::sink()).await? > FILE_BYTES, "short");
        } else {
            incoming.read_to_string(&mut body).await?;
        }
        if path == "/storage/large" {
            stream.write_all(reply_head(FILE_BYTES).as_bytes()).await?;
            io::copy(&mut io::repeat(b'x').take(FILE_BYTES), &mut stream).await?;
        } else if !body.contains(NEVER_ANSWER) {
            let reply = service.lock().unwrap().answer(path, &body).context("a wrong request")?;
            stream.write_all((reply_head(reply.len() as u64) + &reply).as_bytes()).await?;
        }
    }
}

fn reply_head(length: u64) -> String {
    format!("HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {length}\r\n\r\n")
}

struct Service {
    url: String,
    created: u64,
    tasks: HashMap<String, Task>,
}

struct Task {
    since: Instant,
    waits: VecDeque<Duration>,
    /// In each round. A request gives it as its second input, unless it is one.
    calls: usize,
}

impl Service {
    fn answer(&mut self, path: &str, body: &str) -> Option<String> {
        let reply = match path.split('/').skip(2).collect::<Vec<_>>()[..] {
            ["tasks"] => self.create(body)?,
            ["tasks", uuid] => self.read(uuid)?,
            ["tasks", uuid, "tool-results"] => {
                let task = self.tasks.get_mut(uuid)?;
                task.waits.pop_front();
                task.since = Instant::now();
                return Some(String::new());
            }
            ["files"] => {
                json!({ "type": "file", "file": { "provider_data": { "path": "large" } } })
            }
            ["storage", "base"] => json!({ "url": format!("{}/storage", self.url) }),
            _ => return None,
        };
        Some(reply.to_string())
    }

    fn create(&mut self, body: &str) -> Option<Value> {
        let request: Value = serde_json::from_str(body).ok()?;
        let millis = request["input"][0]["text"].as_str()?.split(',');
        let waits = millis
            .map(|wait| wait.parse().ok().map(Duration::from_millis))
            .collect::<Option<_>>()?;
        let calls = request["input"][1]["text"].as_str().map_or(Ok(1), str::parse).ok()?;
        self.created += 1;
        let uuid = format!("00000000-0000-4000-8000-{:012}", self.created);
        self.tasks.insert(uuid.clone(), Task { since: Instant::now(), waits, calls });
        Some(json!({ "uuid": uuid, "status": "pending" }))
    }

    fn read(&mut self, uuid: &str) -> Option<Value> {
        let Task { since, waits, calls } = self.tasks.get(uuid)?;
        if since.elapsed() < *waits.front()? {
            return Some(json!({ "uuid": uuid, "status": "running" }));
        }
        if waits.len() > 1 {
            let arguments = json!({ "city": "Moscow", "day": waits.len() });
            let call = |n| json!({ "id": format!("c{}", waits.len() + n), "name": "get_weather", "arguments": arguments });
            let calls: Vec<_> = (0..*calls).map(call).collect();
            return Some(
                json!({ "uuid": uuid, "status": "interrupted", "pending_tool_calls": calls }),
            );
        }
        self.tasks.remove(uuid);
        let [input, output] =
            ["The weather?", "Warm."].map(|text| json!([{ "type": "text", "text": text }]));
        Some(json!({ "uuid": uuid, "status": "completed", "turn": {
            "input": input,
            "output": output,
            "messages": [{ "role": "user", "content": input }, { "role": "assistant", "content": output }],
            "metadata": { "model": "benchmark", "cost": { "total": 0.0123 } },
        } }))
    }
}
