//! A TCP relay in front of Postgres, which can lose a commit, go down or go silent.

use std::io;
use std::sync::Arc;

use reqwest::Url;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::watch;

use super::plan::{Mishap, Plan};
use crate::support::socket::listen;

const COMMIT: &[u8] = b"COMMIT\0";
const READY_FOR_QUERY: &[u8] = b"Z\0\0\0\x05I";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Link {
    Up,
    /// Connections are closed.
    Down,
}

pub(crate) struct Relay {
    /// The database's URL through the relay.
    pub(crate) location: String,
    link: watch::Sender<Link>,
}

impl Relay {
    pub(crate) async fn start(database: &str, plan: &Arc<Plan>) -> Self {
        let mut url = Url::parse(database).unwrap();
        let server = url.socket_addrs(|| Some(5432)).unwrap()[0];
        let (link, plan) = (watch::Sender::new(Link::Up), Arc::clone(plan));
        let shared = link.clone();
        let port = listen(move |client| {
            let (link, plan) = (shared.clone(), Arc::clone(&plan));
            async move {
                let (server, mut changes) = (TcpStream::connect(server).await?, link.subscribe());
                tokio::select! {
                    biased;
                    _ = changes.wait_for(|link| *link == Link::Down) => Ok(()),
                    outcome = forward(client, server, &plan, &link) => outcome,
                }
            }
        });
        url.set_port(Some(port.await)).unwrap();
        url.set_host(Some("127.0.0.1")).unwrap();
        // The relay has to read what passes.
        url.set_query(Some("sslmode=disable"));
        Self { location: url.into(), link }
    }

    pub(crate) fn set(&self, link: Link) {
        self.link.send_replace(link);
    }
}

async fn forward(
    mut client: TcpStream,
    mut server: TcpStream,
    plan: &Plan,
    link: &watch::Sender<Link>,
) -> io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let mishap = loop {
        let (mut request, mut reply) = (Vec::with_capacity(1 << 16), Vec::with_capacity(1 << 16));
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
