//! Messages on a connection: each is a length and its postcard encoding. An empty one only says that its sender lives.

use std::net::SocketAddr;
use std::time::Duration;

use futures::{SinkExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use skep_schemas::{Error, ErrorKind, Result};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::time::timeout;
use tokio_util::bytes::Bytes;
use tokio_util::codec::{FramedRead, FramedWrite, LengthDelimitedCodec};

use crate::Secret;
use crate::messages::{VERSION, Welcome};

/// How often an idle machine says that it lives, and after how long a silent one is given up.
const HEARTBEAT: Duration = Duration::from_secs(2);
pub const PATIENCE: Duration = Duration::from_secs(20);
const CONNECTING: Duration = Duration::from_secs(5);
const LONGEST_MESSAGE: usize = 1 << 30;

pub struct Sender(FramedWrite<Box<dyn AsyncWrite + Send + Unpin>, LengthDelimitedCodec>);
pub struct Receiver(FramedRead<Box<dyn AsyncRead + Send + Unpin>, LengthDelimitedCodec>);

pub fn broken(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Io, format!("the connection broke: {cause}"))
}

pub fn split(stream: impl AsyncRead + AsyncWrite + Send + 'static) -> (Sender, Receiver) {
    let (reader, writer) = tokio::io::split(stream);
    let codec = LengthDelimitedCodec::builder().max_frame_length(LONGEST_MESSAGE).new_codec();
    (Sender(FramedWrite::new(Box::new(writer), codec.clone())), Receiver(FramedRead::new(Box::new(reader), codec)))
}

/// For a caller that blocks.
pub fn own_runtime() -> Result<Runtime> {
    Builder::new_current_thread().enable_all().build().map_err(broken)
}

impl Sender {
    pub fn send<T: Serialize>(&mut self, message: &T) -> impl Future<Output = Result<()>> + use<'_, T> {
        let bytes = postcard::to_vec(message);
        async move {
            match bytes.map_err(broken)? {
                bytes if bytes.len() > LONGEST_MESSAGE => Err(Error::limit("the tasks' plans take more than 1 GB")),
                bytes => self.0.send(Bytes::from(bytes)).await.map_err(broken),
            }
        }
    }

    pub async fn close(&mut self) {
        let _ = SinkExt::<Bytes>::close(&mut self.0).await;
    }

    /// Sends what it is given, and heartbeats between, until the last handle is dropped.
    pub fn outbox<T: Serialize + Send + 'static>(mut self) -> UnboundedSender<T> {
        let (outbox, mut messages) = unbounded_channel::<T>();
        tokio::spawn(async move {
            loop {
                let sent = match timeout(HEARTBEAT, messages.recv()).await {
                    Ok(Some(message)) => timeout(PATIENCE, self.send(&message)).await.is_ok_and(|sent| sent.is_ok()),
                    Ok(None) => false,
                    Err(_) => self.0.send(Bytes::new()).await.is_ok(),
                };
                if !sent {
                    return drop(timeout(HEARTBEAT, self.close()).await);
                }
            }
        });
        outbox
    }
}

impl Receiver {
    /// It waits for as long as it takes, which suits a socket on this machine.
    pub async fn wait<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.next(Duration::MAX).await
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.next(PATIENCE).await
    }

    async fn next<T: DeserializeOwned>(&mut self, patience: Duration) -> Result<T> {
        loop {
            let frame = timeout(patience, self.0.next()).await.map_err(|_| broken("the other end is silent"))?;
            let bytes = frame.ok_or_else(|| broken("the other end closed it"))?.map_err(broken)?;
            if !bytes.is_empty() {
                return postcard::from_bytes(&bytes).map_err(broken);
            }
        }
    }
}

/// An executor's or a standby's connection to a server.
pub struct Joined {
    pub sender: Sender,
    pub receiver: Receiver,
    pub welcome: Welcome,
    /// This end's address.
    pub own: SocketAddr,
}

/// Only a failure of the kind `Io` is worth another try.
pub async fn join(address: &str, secret: &Secret) -> Result<Joined> {
    let unreachable = |cause| Error::io("reach", address.as_ref(), cause);
    let connect = async {
        let stream = TcpStream::connect(address).await.map_err(|cause| match cause.kind() {
            std::io::ErrorKind::InvalidInput => Error::invalid(format!("'{address}' is not HOST:PORT")),
            _ => unreachable(cause),
        })?;
        let own = stream.local_addr().map_err(unreachable)?;
        let (sender, mut receiver) = split(secret.connect(stream, address).await?);
        let version: String = receiver.receive().await?;
        if version != VERSION {
            let error = Error::unsupported(format!("{address} runs Skep {version}, and this is {VERSION}"));
            return Err(error.hint("run one version on all machines"));
        }
        Ok(Joined { welcome: receiver.receive().await?, sender, receiver, own })
    };
    timeout(CONNECTING, connect).await.map_err(|late| unreachable(late.into()))?
}
