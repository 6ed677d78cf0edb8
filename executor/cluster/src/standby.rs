//! A standby's connection to its primary. What travels on it is the warehouse's business.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use skep_schemas::{Error, Result};
use skep_warehouse::{Promotion, Warehouse, primary_of};
use tokio::runtime::Runtime;

use crate::messages::Hello;
use crate::wire::{self, Joined, own_runtime};
use crate::{Secret, say};

/// How often a standby asks for new commits, and tries to get back to a primary that it has lost.
const ASKING: Duration = Duration::from_millis(50);
const RETRYING: Duration = Duration::from_millis(250);
/// How long a read waits for the primary, before it makes do with what the standby has.
const READERS_PATIENCE: Duration = Duration::from_secs(1);

struct Link {
    joined: Joined,
    runtime: Runtime,
}

impl Link {
    fn to(address: &str, secret: &Secret) -> Result<Self> {
        let runtime = own_runtime()?;
        let mut joined = runtime.block_on(wire::join(address, secret))?;
        runtime.block_on(joined.sender.send(&Hello::Standby))?;
        Ok(Self { joined, runtime })
    }

    fn catch_up(&mut self, warehouse: &Warehouse, takes_over: bool) -> Result<()> {
        let Self { joined: Joined { sender, receiver, .. }, runtime } = self;
        let ask = |pull| runtime.block_on(async { sender.send(&pull).await.and(receiver.receive().await)? });
        warehouse.follow(ask, takes_over)
    }
}

/// Makes the home, which must be new or a standby already, follow the server at `address`.
pub fn enlist(home: &Path, address: &str) -> Result<()> {
    let secret = Secret::from_environment()?;
    skep_warehouse::enlist(home, address, || {
        let welcome = Link::to(address, &secret)?.joined.welcome;
        Ok(welcome.is_shared().then_some(welcome.home))
    })
}

/// Follows the home's primary on a thread of its own, until the home is a standby no more. Then it calls `promoted`.
pub fn follow(warehouse: &Warehouse, address: String, promoted: impl FnOnce() + Send + 'static) -> Result<()> {
    let (secret, (ask, readers)) = (Secret::from_environment()?, mpsc::channel());
    let (warehouse, is_linked) = (warehouse.clone(), Arc::new(AtomicBool::new(false)));
    let follower = Follower { warehouse: warehouse.clone(), readers, is_linked: is_linked.clone() };
    warehouse.read_after(move || {
        let (done, caught_up) = mpsc::channel();
        let has_asked = is_linked.load(Ordering::Relaxed) && ask.send(done).is_ok();
        // One reader finds that the primary is silent, and the others need not.
        has_asked
            && caught_up
                .recv_timeout(READERS_PATIENCE)
                .inspect_err(|_| is_linked.store(false, Ordering::Relaxed))
                .is_ok()
    });
    let (started, first_try) = mpsc::channel();
    let thread = std::thread::Builder::new().name("standby".into()).spawn(move || {
        follower.run(&address, &secret, started);
        promoted();
    });
    thread.map_err(|cause| Error::limit(format!("cannot start a thread: {cause}")))?;
    // Its first readers are not to find an empty catalog.
    let _ = first_try.recv();
    Ok(())
}

struct Follower {
    warehouse: Warehouse,
    /// Each is told once the standby has all that the primary had when it asked.
    readers: Receiver<Sender<()>>,
    is_linked: Arc<AtomicBool>,
}

impl Follower {
    fn run(self, address: &str, secret: &Secret, started: Sender<()>) {
        let (mut waiting, mut trouble) = (vec![started], None);
        let is_standby = || !matches!(primary_of(self.warehouse.paths().home()), Ok(None));
        while is_standby() {
            let Err(error) = Link::to(address, secret).and_then(|mut link| -> Result<std::convert::Infallible> {
                loop {
                    link.catch_up(&self.warehouse, false)?;
                    self.is_linked.store(true, Ordering::Relaxed);
                    trouble.take().inspect(|_| say(format_args!("following {address} again")));
                    waiting.drain(..).for_each(|reader| _ = reader.send(()));
                    waiting.extend(self.readers.recv_timeout(ASKING).into_iter().chain(self.readers.try_iter()));
                }
            });
            self.is_linked.store(false, Ordering::Relaxed);
            waiting.clear();
            if is_standby() {
                if trouble.replace(error.kind) != Some(error.kind) {
                    say(format_args!("WARNING: not following {address} for now: {error}"));
                }
                std::thread::sleep(RETRYING);
            }
        }
    }
}

/// Has the primary hand over if it answers, and makes the standby's home the primary.
pub fn promote(warehouse: &Warehouse, force: bool) -> Result<Promotion> {
    let home = warehouse.paths().home();
    let address = primary_of(home)?.ok_or_else(|| Error::invalid(format!("{} is not a standby", home.display())))?;
    let secret = Secret::from_environment()?;
    // The primary stops soon after it has handed over, so little is to be left by then.
    let hand_over = |mut link: Link| link.catch_up(warehouse, false).and_then(|()| link.catch_up(warehouse, true));
    warehouse.promote(Link::to(&address, &secret).and_then(hand_over), force)
}
