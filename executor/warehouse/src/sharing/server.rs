//! The holder's side of the socket: a thread for each connection.

use std::fs::{self, File};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::{RwLock, RwLockReadGuard};
use skep_schemas::{Error, Result};

use super::{Request, wire};
use crate::holder::Holder;
use crate::{Config, Options, Paths};

/// Catalog records nest as deeply as their types.
const STACK: usize = 8 << 20;

pub(super) struct Server {
    /// Every call holds this for reading, so closing waits for them.
    holder: RwLock<Option<Holder>>,
    lock: File,
    paths: Paths,
}

impl Server {
    pub(super) fn start(lock: File, paths: Paths, options: Options) -> Result<Arc<Self>> {
        // Listening first lets the others wait in the socket's queue while RocksDB opens.
        let listen = |path: &std::path::Path| {
            let _ = fs::remove_file(path);
            UnixListener::bind(path)
        };
        let listener =
            paths.at_socket(wire::SOCKET, listen).map_err(|cause| Error::io("listen in", &paths.run(), cause))?;
        let holder = RwLock::new(Some(Holder::open(&paths, &options)?));
        let server = Arc::new(Self { holder, lock, paths });
        let accepting = server.clone();
        let spawned = thread::Builder::new().name("catalog".into()).spawn(move || accepting.accept(&listener));
        spawned.map_err(|cause| Error::io("listen in", &server.paths.run(), cause))?;
        Ok(server)
    }

    pub(super) fn holder(&self) -> RwLockReadGuard<'_, Option<Holder>> {
        self.holder.read()
    }

    /// Opens the catalog to write, if the request needs that. Readers go on meanwhile.
    pub(super) fn prepare(&self, request: &Request) -> Result<()> {
        if !request.writes() {
            return Ok(());
        }
        let mut slot = self.holder.upgradable_read();
        let Some(options) =
            slot.as_ref().filter(|holder| !holder.log.is_writable()).map(|holder| holder.options.clone())
        else {
            return Ok(());
        };
        if slot.as_ref().is_some_and(|holder| holder.log.has_failed()) {
            // A writer that failed keeps RocksDB's lock until it is closed.
            slot.with_upgraded(|slot| Holder::open_to_read(&self.paths, &options).map(|reader| *slot = Some(reader)))?;
        }
        let writer = Holder::open_to_write(&self.paths, &options)?;
        slot.with_upgraded(|slot| *slot = Some(writer));
        Ok(())
    }

    pub(super) fn close(&self) {
        if let Some(holder) = self.holder.write().take() {
            // If it fails, the next to open the catalog does it.
            let _ = holder.unsynced.lock().settle(&holder, Vec::new());
        }
        // This wakes the accepting thread, which then ends.
        let _ = self.paths.at_socket(wire::SOCKET, |path| UnixStream::connect(path).and(fs::remove_file(path)));
        let _ = self.lock.unlock();
    }

    fn accept(self: Arc<Self>, listener: &UnixListener) {
        for stream in listener.incoming().take_while(|_| self.holder().is_some()) {
            let server = self.clone();
            let thread = thread::Builder::new().name("catalog".into()).stack_size(STACK);
            if stream.and_then(|stream| thread.spawn(move || server.serve(stream))).is_err() {
                // Out of descriptors or threads; the client connects again.
                thread::sleep(Duration::from_millis(10));
            }
        }
    }

    fn serve(&self, mut stream: UnixStream) -> Option<()> {
        loop {
            let message = wire::receive(&mut stream).ok()?;
            let call = wire::decode::<(Option<Config>, Request)>(&message);
            let reply = match call.and_then(|call| self.prepare(&call.1).map(|()| call)) {
                Ok((None, request)) => request.answer(self.holder().as_ref()?),
                Ok((Some(config), request)) => request.answer(&self.holder().as_ref()?.with_config(config)),
                Err(error) => Err(error),
            };
            wire::send(&mut stream, &reply.or_else(|error| wire::encode(&Err::<(), _>(error))).ok()?).ok()?;
        }
    }
}
