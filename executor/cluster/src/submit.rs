//! A statement's side of a job. It goes through the home's socket, whether it is a command's or the server's own.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net as blocking;
use std::path::PathBuf;
use std::sync::Arc;

use skep_schemas::{Error, Result};
use skep_warehouse::Paths;
use tokio::net::UnixStream;
use tokio_util::sync::CancellationToken;

use crate::messages::{FilePart, Job, Notice, Request, SOCKET};
use crate::wire::{self, Receiver, Sender, broken, own_runtime};

const PART_BYTES: u64 = 1 << 20;
const MOST_FILE_BYTES: usize = 512 << 20;

fn connect(paths: &Paths) -> io::Result<blocking::UnixStream> {
    let stream = paths.at_socket(SOCKET, |path| blocking::UnixStream::connect(path))?;
    stream.set_nonblocking(true).map(|()| stream)
}

async fn ask(stream: blocking::UnixStream, request: Request) -> Result<(Sender, Receiver)> {
    let (mut sender, receiver) = wire::split(UnixStream::from_std(stream).map_err(broken)?);
    sender.send(&request).await.map(|()| (sender, receiver))
}

/// Whether any executor has the home on a shared mount. None if the home's server has no executor, or there is none.
pub fn sees_home(paths: &Paths) -> Option<bool> {
    let stream = connect(paths).ok()?;
    own_runtime().ok()?.block_on(async { ask(stream, Request::Look).await.ok()?.1.receive().await.ok()? })
}

/// Runs the job, and passes all but the last of its notices to `hear`. When it returns, no task is running.
pub fn submit(paths: &Paths, job: Job, cancel: &CancellationToken, mut hear: impl FnMut(Notice)) -> Result<()> {
    let gone = |error: Error| match error.kind {
        skep_schemas::ErrorKind::Io => Error { message: "the cluster's server has gone".into(), ..error },
        _ => error,
    };
    let stream = connect(paths).map_err(broken).map_err(gone)?;
    own_runtime()?.block_on(async {
        let (mut sender, mut receiver) = ask(stream, Request::Run(job.into())).await.map_err(gone)?;
        let mut is_cancelled = false;
        loop {
            tokio::select! {
                notice = receiver.wait() => match notice.map_err(gone)? {
                    Notice::Done(outcome) => return outcome,
                    notice => hear(notice),
                },
                () = cancel.cancelled(), if !is_cancelled => {
                    is_cancelled = true;
                    sender.close().await;
                }
            }
        }
    })
}

/// The files, and all that is in the directories, ready to travel. One that is missing fails only where it is used.
pub fn pack(named: &[PathBuf]) -> Result<Vec<Arc<FilePart>>> {
    let (mut parts, mut total) = (Vec::new(), 0);
    for named in named {
        let found = walkdir::WalkDir::new(named).follow_links(true).into_iter().flatten();
        for path in found.filter(|entry| !entry.file_type().is_dir()).map(walkdir::DirEntry::into_path) {
            let (unreadable, below) =
                (|cause| Error::io("read", &path, cause), path.strip_prefix(named).unwrap_or(&path));
            let file = File::open(&path).map_err(unreadable)?;
            let (mode, mut is_whole) = (file.metadata().map_err(unreadable)?.permissions().mode(), false);
            while !is_whole {
                let mut bytes = Vec::new();
                total += (&file).take(PART_BYTES).read_to_end(&mut bytes).map_err(unreadable)?;
                if total > MOST_FILE_BYTES {
                    let message =
                        format!("the added files take more than the {} MB that a cluster gets", MOST_FILE_BYTES >> 20);
                    return Err(Error::limit(message).hint("install them on the executors instead"));
                }
                is_whole = (bytes.len() as u64) < PART_BYTES;
                parts.push(Arc::new(FilePart { named: named.clone(), below: below.to_owned(), mode, bytes }));
            }
        }
    }
    Ok(parts)
}
