//! A gateway in front of the fake service, which can replace a reply's body and keep its status.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use aist_client::testing::{FakeService, Route};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::socket::{listen, read_head};

/// No body, a web page, JSON that is cut off, and JSON of another shape.
pub(crate) const UNREADABLE: [&str; 4] =
    ["", "<html>Back soon</html>", r#"{"uuid": "0000"#, r#"{"message": "upstream error"}"#];

/// Returns the gateway's URL. For each route, `bodies` has what replaces its next successful replies.
pub(crate) async fn garbling(
    service: &FakeService,
    bodies: impl IntoIterator<Item = (Route, Vec<Option<&'static str>>)>,
) -> String {
    let bodies: Vec<_> =
        bodies.into_iter().map(|(route, bodies)| (route, VecDeque::from(bodies))).collect();
    let bodies = Arc::new(Mutex::new(bodies));
    let address = service.url().replace("http://", "");
    let port = listen(move |mut client| {
        let bodies = Arc::clone(&bodies);
        let address = address.clone();
        async move {
            let head = read_head(&mut client).await?;
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
            let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
            client.read_exact(&mut body).await?;

            let mut server = TcpStream::connect(address).await?;
            let closing = head.replacen("\r\n", "\r\nconnection: close\r\n", 1);
            server.write_all(&[closing.as_bytes(), &body].concat()).await?;
            let mut reply = Vec::new();
            server.read_to_end(&mut reply).await?;
            if reply.starts_with(b"HTTP/1.1 2") {
                let mut bodies = bodies.lock().unwrap();
                let next = bodies.iter_mut().find(|(route, _)| *route == route_of(&head));
                if let Some(body) = next.and_then(|(_, bodies)| bodies.pop_front()?) {
                    reply = format!("HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{body}").into();
                }
            }
            client.write_all(&reply).await
        }
    });
    format!("http://127.0.0.1:{}", port.await)
}

fn route_of(head: &str) -> Route {
    let line = head.lines().next().unwrap();
    match line.split(' ').collect::<Vec<_>>()[..2] {
        ["POST", "/api/tasks"] => Route::CreateTask,
        ["POST", path] if path.ends_with("/cancel") => Route::CancelTask,
        ["POST", _] => Route::SubmitToolResults,
        [_, "/api/storage/base"] => Route::GetStorageBase,
        [_, path] if path.starts_with("/api/tasks?") => Route::ListTasks,
        _ => Route::GetTask,
    }
}
