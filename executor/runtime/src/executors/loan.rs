//! A command's side of sharing a server's queues. The plan runs in the command, but on the server's terms: it waits in
//! the server's queue, keeps to its memory grant, and borrows each core from the server's gate for a slice of time.
//!
//! A plan has a connection of its own, with a line of JSON for each message. Closing it ends the loan, so a command
//! that dies holds nothing. With no server, or once it has gone, a command runs on its own.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use skep_schemas::{Error, Result};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::cancelled;
use super::gate::Gate;
use crate::queues::{Application, Grant, Label};
use crate::{Request, Session};

/// Raise its number with any change to a message.
pub const SOCKET: &str = "queues-1.sock";

/// How long a borrowed core is kept. The poll that is under way then still ends on it.
const SLICE: Duration = Duration::from_millis(10);
/// How often a command that waits in a queue looks whether it has been cancelled.
const LOOK_EVERY: Duration = Duration::from_millis(20);

/// The command's first message. The server answers with a `Result<Grant>`, once there is room.
pub type Opening = (Label, Application);

/// Each later message of the command.
#[derive(Serialize, Deserialize)]
pub struct Trade {
    pub asked: usize,
    pub returned: usize,
    /// The time on a core since the last message.
    pub used: Duration,
}

/// Each later message of the server.
#[derive(Serialize, Deserialize)]
pub enum Notice {
    Core,
    Kill,
}

pub fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).unwrap_or_default();
    line.push(b'\n');
    line
}

pub struct Loan {
    pub grant: Grant,
    stream: Arc<UnixStream>,
    pub gate: Arc<Gate>,
    listener: Option<JoinHandle<()>>,
}

impl Loan {
    /// Blocks until the server's queue has room. None if no server answers.
    pub fn ask(session: &Session, request: &Request, application: &Application, cpu: &Handle) -> Result<Option<Self>> {
        let connect = |path: &std::path::Path| {
            let mut stream = UnixStream::connect(path)?;
            stream.write_all(&line(&(Label::new(session, request), application)))?;
            stream.set_read_timeout(Some(LOOK_EVERY))?;
            Ok((BufReader::new(stream.try_clone()?), Arc::new(stream)))
        };
        let Ok((mut reader, stream)) = session.warehouse.paths().at_socket(SOCKET, connect) else { return Ok(None) };
        let mut answer = Vec::new();
        while reader.read_until(b'\n', &mut answer).is_err_and(|cause| cause.kind() == ErrorKind::WouldBlock) {
            if request.cancel.is_cancelled() {
                return Err(cancelled());
            }
        }
        let (Ok(grant), Ok(())) = (serde_json::from_slice::<Result<Grant>>(&answer), stream.set_read_timeout(None))
        else {
            return Ok(None);
        };
        let grant = grant?;
        request.usage.add(Duration::ZERO, application.bytes);
        let gate = Gate::borrowing(cpu.clone(), Cores::new(stream.clone(), cpu.metrics().num_workers()));
        let (shared, cancel) = (gate.clone(), request.cancel.clone());
        let listener =
            std::thread::Builder::new().name("loan".to_owned()).spawn(move || listen(reader, &shared, &cancel));
        let listener = listener.map_err(|cause| Error::limit(format!("cannot start a thread: {cause}")))?;
        Ok(Some(Self { grant, stream, gate, listener: Some(listener) }))
    }
}

fn listen(reader: impl BufRead, gate: &Arc<Gate>, cancel: &CancellationToken) {
    for notice in reader.lines().map_while(|line| serde_json::from_str(&line.ok()?).ok()) {
        match notice {
            Notice::Core => gate.add_borrowed_core(),
            Notice::Kill => cancel.cancel(),
        }
    }
    gate.stop_borrowing();
}

impl Drop for Loan {
    /// Waits until the server has let go, so that the next plan does not find its own place taken.
    fn drop(&mut self) {
        let _ = self.stream.shutdown(Shutdown::Write);
        self.listener.take().map(JoinHandle::join);
    }
}

/// The cores that a command has borrowed or asked for.
pub struct Cores {
    stream: Arc<UnixStream>,
    most: usize,
    /// When each came, the oldest first.
    held: VecDeque<Instant>,
    awaited: usize,
    /// The time on them that the server has not been told of.
    pub used: Duration,
}

impl Cores {
    fn new(stream: Arc<UnixStream>, most: usize) -> Self {
        Self { stream, most, held: VecDeque::new(), awaited: 0, used: Duration::ZERO }
    }

    pub fn receive(&mut self) {
        self.awaited = self.awaited.saturating_sub(1);
        self.held.push_back(Instant::now());
    }

    pub fn lacking(&self) -> usize {
        self.most.saturating_sub(self.held.len())
    }

    /// Gives back those of the `free` cores that are due or of no use, and asks for as many as the `waiting` futures
    /// lack. Tells how many it gave back.
    pub fn trade(&mut self, free: usize, waiting: usize) -> usize {
        let due = self.held.iter().take_while(|since| since.elapsed() > SLICE).count();
        let returned = due.max(free.saturating_sub(waiting)).min(free).min(self.held.len());
        self.held.drain(..returned);
        let asked = waiting.saturating_sub(free - returned).min(self.lacking()).saturating_sub(self.awaited);
        self.awaited += asked;
        if asked + returned > 0 {
            // If the server has gone, the listener hears of it.
            let _ = (&*self.stream).write_all(&line(&Trade { asked, returned, used: std::mem::take(&mut self.used) }));
        }
        returned
    }
}
