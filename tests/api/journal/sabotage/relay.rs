//! A TCP relay in front of Postgres, which can lose a commit, go down or go silent.

use std::future::pending;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use reqwest::Url;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::watch;

use super::plan::{Mishap, Plan};
use crate::support::socket::{listen, refuse_start_up};

const COMMIT: &[u8] = b"COMMIT\0";
const READY_FOR_QUERY: &[u8] = b"Z\0\0\0\x05I";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Link {
    Up,
    /// Connections are closed.
    Down,
    /// Nothing passes. A connection that meets this stays open and silent for good.
    Silent,
    /// Connections are closed, and a new one is refused with this SQLSTATE.
    Refusing(&'static str),
}

pub(crate) struct Relay {
    /// The database's URL through the relay.
    pub(crate) location: String,
    link: watch::Sender<Link>,
    server: Arc<Mutex<SocketAddr>>,
}

impl Relay {
    pub(crate) async fn start(database: &str, plan: &Arc<Plan>) -> Self {
        let mut url = Url::parse(database).unwrap();
        let server = Arc::new(Mutex::new(address_of(database)));
        let link = watch::Sender::new(Link::Up);
        let plan = Arc::clone(plan);
        let shared = link.clone();
        let target = Arc::clone(&server);
        let port = listen(move |client| {
            let link = shared.clone();
            let plan = Arc::clone(&plan);
            let server = *target.lock().unwrap();
            async move {
                let mut client = client;
                let mut changes = link.subscribe();
                let is_new = *changes.borrow() != Link::Up;
                let broken =
                    async { changes.wait_for(|link| *link != Link::Up).await.map(|link| *link) };
                let forwarding = async {
                    forward(&mut client, TcpStream::connect(server).await?, &plan, &link).await
                };
                let state = tokio::select! {
                    biased;
                    state = broken => state,
                    outcome = forwarding => return outcome,
                };
                match state {
                    Ok(Link::Silent) => pending().await,
                    Ok(Link::Refusing(code)) if is_new => {
                        refuse_start_up(&mut client, code, "refused by the relay").await
                    }
                    _ => Ok(()),
                }
            }
        });
        url.set_port(Some(port.await)).unwrap();
        url.set_host(Some("127.0.0.1")).unwrap();
        // The relay has to read what passes.
        url.set_query(Some("sslmode=disable"));
        Self { location: url.into(), link, server }
    }

    pub(crate) fn set(&self, link: Link) {
        self.link.send_replace(link);
    }

    pub(crate) fn link(&self) -> Link {
        *self.link.borrow()
    }

    /// For new connections.
    pub(crate) fn point_at(&self, database: &str) {
        *self.server.lock().unwrap() = address_of(database);
    }
}

fn address_of(database: &str) -> SocketAddr {
    Url::parse(database).unwrap().socket_addrs(|| Some(5432)).unwrap()[0]
}

async fn forward(
    client: &mut TcpStream,
    mut server: TcpStream,
    plan: &Plan,
    link: &watch::Sender<Link>,
) -> io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let mishap = loop {
        let mut request = Vec::with_capacity(1 << 16);
        let mut reply = Vec::with_capacity(1 << 16);
        let size = tokio::select! {
            size = client.read_buf(&mut request) => size?,
            size = server.read_buf(&mut reply) => size?,
        };
        if size == 0 {
            return Ok(());
        }
        match request.ends_with(COMMIT).then(|| plan.at_commit()).flatten() {
            None => {}
            Some(Mishap::Held) => plan.released.cancelled().await,
            Some(mishap @ (Mishap::Failure | Mishap::FailureThenOutage)) => break mishap,
            Some(mishap @ (Mishap::LostReply | Mishap::LostReplyThenOutage)) => {
                server.write_all(&request).await?;
                while !reply.ends_with(READY_FOR_QUERY) {
                    reply.push(server.read_u8().await?);
                }
                break mishap;
            }
        }
        server.write_all(&request).await?;
        client.write_all(&reply).await?;
    };
    if matches!(mishap, Mishap::FailureThenOutage | Mishap::LostReplyThenOutage) {
        link.send_replace(Link::Down);
    }
    Ok(())
}
