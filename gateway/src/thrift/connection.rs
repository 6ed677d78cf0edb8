//! Sockets. Each connection has a thread of its own, so a call is answered with no hand-over between threads.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use rustls::{ServerConfig, ServerConnection, StreamOwned};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::messages::Exchange;
use super::wire::{Input, MAX_MESSAGE, malformed};

/// How long a peer may stop in the middle of a message, or stay silent before it is known.
const PATIENCE: Duration = Duration::from_secs(60);
/// On each port. More wait until one ends.
const MAX_CONNECTIONS: usize = 1000;
/// Enough to read the most deeply nested type or filter.
const STACK: usize = 64 << 20;
/// The largest message from a peer that is not yet known.
pub const MAX_GREETING: usize = 256 << 10;

trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

pub struct Connection {
    pub socket: Arc<TcpStream>,
    stream: BufReader<Box<dyn Stream>>,
    /// Set if messages come in frames: how much is left of the present one.
    frame: Option<usize>,
}

/// Call it within the runtime.
pub fn bind(host: &str, port: u16) -> io::Result<(TcpListener, SocketAddr)> {
    let address = (host, port).to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6).ok_or(ErrorKind::AddrNotAvailable)?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // Connections inherit this, and so end when their peer's machine does.
    socket.set_keepalive(true)?;
    socket.bind(address)?;
    let address = socket.local_addr()?;
    Ok((socket.listen(1024)?, address))
}

pub async fn accept(
    listener: TcpListener,
    tls: Option<Arc<ServerConfig>>,
    closing: CancellationToken,
    converse: impl Fn(Connection) -> io::Result<()> + Clone + Send + 'static,
) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    let next = async || (places.clone().acquire_owned().await, listener.accept().await);
    while let Some((place, accepted)) = closing.run_until_cancelled(next()).await {
        let (tls, converse) = (tls.clone(), converse.clone());
        let started = accepted.and_then(|(socket, _)| socket.into_std()).and_then(|socket| {
            std::thread::Builder::new().name("thrift".to_owned()).stack_size(STACK).spawn(move || {
                let _place = place;
                Connection::new(socket, tls).and_then(converse)
            })
        });
        if started.is_err() {
            // The process has run out of files or threads for now.
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}

/// Whether the peer has closed its end. Only the connection's own thread may ask.
pub fn has_hung_up(socket: &TcpStream) -> bool {
    let seen = socket.set_nonblocking(true).and_then(|()| socket.peek(&mut [0]));
    let is_gone = seen.map_or_else(|cause| cause.kind() != ErrorKind::WouldBlock, |length| length == 0);
    socket.set_nonblocking(false).is_err() || is_gone
}

impl Connection {
    pub fn new(socket: TcpStream, tls: Option<Arc<ServerConfig>>) -> io::Result<Self> {
        socket.set_nonblocking(false)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(10 * PATIENCE))?;
        let plain = socket.try_clone()?;
        let stream: Box<dyn Stream> = match tls {
            Some(tls) => Box::new(StreamOwned::new(ServerConnection::new(tls).map_err(io::Error::other)?, plain)),
            None => Box::new(plain),
        };
        Ok(Self { socket: Arc::new(socket), stream: BufReader::with_capacity(32 << 10, stream), frame: None })
    }

    /// The next byte, which stays unread.
    pub fn peek(&mut self, is_patient: bool) -> io::Result<u8> {
        loop {
            match self.stream.fill_buf() {
                Ok(bytes) => return bytes.first().copied().ok_or_else(|| ErrorKind::UnexpectedEof.into()),
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) if cause.kind() == ErrorKind::WouldBlock && is_patient => {}
                Err(cause) => return Err(cause),
            }
        }
    }

    /// From now on each message has its length before it, as after SASL.
    pub fn use_frames(&mut self) {
        self.frame = Some(0);
    }

    pub fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.get_mut().write_all(bytes)?;
        self.stream.get_mut().flush()
    }

    /// Answers one call. It fails if no other can follow.
    pub fn exchange(&mut self, is_known: bool, answer: impl FnOnce(&mut Exchange) -> io::Result<()>) -> io::Result<()> {
        self.peek(is_known)?;
        let mut out = vec![0; 4];
        let mut input = Input::new(self, if is_known { MAX_MESSAGE } else { MAX_GREETING });
        let goes_on = Exchange::run(&mut input, &mut out, answer);
        let length = i32::try_from(out.len() - 4).map_err(|_| malformed("the reply is too large"))?;
        if length > 0 {
            out[..4].copy_from_slice(&length.to_be_bytes());
            self.send(&out[if self.frame.is_some() { 0 } else { 4 }..])?;
        }
        if goes_on { Ok(()) } else { Err(ErrorKind::ConnectionAborted.into()) }
    }
}

impl Read for Connection {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(left) = &mut self.frame else { return self.stream.read(buffer) };
        if *left == 0 {
            *left = Input::new(&mut self.stream, MAX_MESSAGE).length()?;
        }
        let most = buffer.len().min(*left);
        self.stream.read(&mut buffer[..most]).inspect(|length| *left -= length)
    }
}
