//! A server's side of [`super::loan`]: each plan of a command has a ticket and a pass here, as the server's own do.

use std::collections::VecDeque;
use std::os::unix::net as blocking;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use skep_schemas::{Error, Result};
use skep_warehouse::Paths;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::unix::{ReadHalf, WriteHalf};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::cancelled;
use super::gate::{Pass, Turn};
use super::loan::{Notice, Opening, SOCKET, Trade, line};
use crate::{Engine, Usage};

/// After this, a lent core counts as given back, so that a command that has been suspended holds up nobody.
const PATIENCE: Duration = Duration::from_millis(250);

type Messages<'a> = Lines<BufReader<ReadHalf<'a>>>;

impl Engine {
    /// Makes this engine a server's, whose plans borrow from no other. None if another server lends to the home's
    /// commands already. Call it within a runtime.
    pub fn listen(&self, paths: &Paths) -> Result<Option<UnixListener>> {
        self.executors.is_server.store(true, Ordering::Relaxed);
        let bind = |path: &Path| {
            if blocking::UnixStream::connect(path).is_ok() {
                return Ok(None);
            }
            let _ = std::fs::remove_file(path);
            UnixListener::bind(path).map(Some)
        };
        paths.at_socket(SOCKET, bind).map_err(|cause| Error::io("listen in", paths.home(), cause))
    }

    /// Lets commands' plans into the queues, until this future is dropped.
    pub async fn lend(&self, listener: UnixListener) {
        let mut loans = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = listener.accept() => match accepted {
                    Ok((stream, _)) => loans.push(self.lend_to(stream)),
                    // Out of descriptors, until some are closed.
                    Err(_) => sleep(Duration::from_millis(10)).await,
                },
                Some(_) = loans.next() => {}
            }
        }
    }

    async fn lend_to(&self, mut stream: UnixStream) -> Option<()> {
        let (reader, mut writer) = stream.split();
        let mut messages = BufReader::new(reader).lines();
        let (label, application): Opening = serde_json::from_str(&messages.next_line().await.ok()??).ok()?;
        let (usage, kill) = (Arc::default(), CancellationToken::new());
        let _listed = self.registry.list(label, &usage, &kill);
        let ticket = tokio::select! {
            ticket = self.queues.enter(&application, &usage) => ticket,
            () = kill.cancelled() => Err(cancelled()),
            _ = messages.next_line() => return None,
        };
        writer.write_all(&line(&ticket.as_ref().map(|ticket| &ticket.grant))).await.ok()?;
        let ticket = ticket.ok()?;
        let pass = Pass::new(&self.started().ok()?.gate, &ticket.grant, &usage, TaskTracker::new().token());
        lend_cores(messages, writer, &pass, &usage, &kill).await
    }
}

async fn lend_cores(
    mut messages: Messages<'_>,
    mut writer: WriteHalf<'_>,
    pass: &Pass,
    usage: &Usage,
    kill: &CancellationToken,
) -> Option<()> {
    let (mut awaited, mut lent) = (FuturesUnordered::new(), VecDeque::<(Turn, Instant)>::new());
    let (mut overdue, mut is_killed) = (0, false);
    loop {
        let deadline = lent.front().map(|(_, since)| *since + PATIENCE);
        tokio::select! {
            message = messages.next_line() => {
                let Trade { asked, returned, used } = serde_json::from_str(&message.ok()??).ok()?;
                usage.add(used, 0);
                // It gets in line before it gives anything back, so that the next turn is given in view of it.
                awaited.extend((0..asked).map(|_| pass.turn()));
                let late = returned.min(overdue);
                overdue -= late;
                lent.front_mut().into_iter().for_each(|(turn, _)| turn.used += used);
                lent.drain(..(returned - late).min(lent.len()));
            }
            Some(turn) = awaited.next() => {
                lent.push_back((turn.ok()?, Instant::now()));
                writer.write_all(&line(&Notice::Core)).await.ok()?;
            }
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                lent.pop_front()?.0.used += PATIENCE;
                overdue += 1;
            }
            () = kill.cancelled(), if !is_killed => {
                is_killed = true;
                writer.write_all(&line(&Notice::Kill)).await.ok()?;
            }
        }
    }
}
