//! A disk that knows what has been synced, and can show at any step what a power cut might leave.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use skep_schemas::{Error, Result};
use skep_warehouse::{Disk, LocalDisk};
use tempfile::TempDir;

type Inode = u64;
type Entries = BTreeMap<OsString, Inode>;
/// A directory and a name in it.
type Place = (Inode, OsString);

pub struct SimulatedDisk(Mutex<State>);

struct State {
    home: PathBuf,
    random: StdRng,
    step: usize,
    /// The steps that fail for want of space.
    full: Range<usize>,
    /// The chance that a step leaves an image.
    chance: f64,
    images: Vec<(String, TempDir)>,
    /// Holding every file open keeps its content in reach, and its inode from being used again.
    open: BTreeMap<Inode, File>,
    synced_files: BTreeSet<Inode>,
    synced_entries: BTreeMap<Inode, Entries>,
    /// A rename happens at both ends or at neither.
    unsynced_renames: Vec<(Place, Place, Inode)>,
    /// The synced length of each of RocksDB's write-ahead logs.
    synced_logs: BTreeMap<OsString, usize>,
}

impl SimulatedDisk {
    /// What is in `home` now counts as synced.
    pub fn new(home: &Path, seed: u64, chance: f64) -> Self {
        let (images, open, synced_files, synced_entries, unsynced_renames, synced_logs) = Default::default();
        let (home, random) = (home.to_owned(), StdRng::seed_from_u64(seed));
        let mut state = State {
            home,
            random,
            step: 0,
            full: 0..0,
            chance,
            images,
            open,
            synced_files,
            synced_entries,
            unsynced_renames,
            synced_logs,
        };
        walkdir::WalkDir::new(&state.home).into_iter().for_each(|entry| state.sync(entry.unwrap().path()));
        state.note_synced_logs();
        Self(Mutex::new(state))
    }

    /// Fails `count` steps, after the next `skip`.
    pub fn fill(&self, skip: usize, count: usize) {
        let mut state = self.0.lock().unwrap();
        state.full = state.step + skip..(state.step + skip).saturating_add(count);
    }

    /// Whether a step has failed since [`Self::fill`].
    pub fn was_full(&self) -> bool {
        let state = self.0.lock().unwrap();
        state.step > state.full.start
    }

    /// The homes that power cuts would have left since the last call, each with the step that it came before.
    pub fn take_images(&self) -> Vec<(String, TempDir)> {
        std::mem::take(&mut self.0.lock().unwrap().images)
    }

    pub fn cut_power(&self) -> TempDir {
        self.0.lock().unwrap().image()
    }

    fn step<T>(&self, name: &str, path: &Path, act: impl FnOnce(&mut State) -> io::Result<T>) -> io::Result<T> {
        let state = &mut *self.0.lock().unwrap();
        if state.random.random_bool(state.chance) {
            let image = state.image();
            state.images.push((format!("step {}, {name} {}", state.step, path.display()), image));
        }
        state.step += 1;
        if state.full.contains(&(state.step - 1)) { Err(io::ErrorKind::StorageFull.into()) } else { act(state) }
    }
}

impl State {
    fn inode(&mut self, path: &Path) -> Inode {
        let file = File::open(path).unwrap();
        let inode = file.metadata().unwrap().ino();
        self.open.entry(inode).or_insert(file);
        inode
    }

    fn entries(&mut self, directory: &Path) -> Entries {
        let is_durable = |name: &OsString| directory != self.home || name == "dfs" || name == "store";
        let names: Vec<_> =
            fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().file_name()).filter(is_durable).collect();
        names.into_iter().map(|name| (name.clone(), self.inode(&directory.join(name)))).collect()
    }

    fn place(&mut self, path: &Path) -> Place {
        (self.inode(path.parent().unwrap()), path.file_name().unwrap().to_owned())
    }

    fn sync(&mut self, path: &Path) {
        if !path.starts_with(&self.home) || path.starts_with(self.home.join("run")) {
            return;
        }
        let inode = self.inode(path);
        if !path.is_dir() {
            self.synced_files.insert(inode);
            return;
        }
        for rename in self.unsynced_renames.extract_if(.., |(from, to, _)| from.0 == inode || to.0 == inode) {
            apply(&mut self.synced_entries, &rename);
        }
        let entries = self.entries(path);
        self.synced_entries.insert(inode, entries);
    }

    /// Each change that was not synced is kept or lost by itself.
    fn image(&mut self) -> TempDir {
        let mut entries = self.synced_entries.clone();
        let mut waiting = vec![self.home.clone()];
        let renames = self.unsynced_renames.clone();
        while let Some(path) = waiting.pop() {
            let (directory, now) = (self.inode(&path), self.entries(&path));
            let kept = entries.entry(directory).or_default();
            for name in now.keys().chain(kept.keys()).cloned().collect::<BTreeSet<_>>() {
                let place = (directory, name.clone());
                if !renames.iter().any(|(from, to, _)| *from == place || *to == place) {
                    match (self.random.random_range(0..4), now.get(&name)) {
                        (0, Some(inode)) => drop(kept.insert(name, *inode)),
                        // The old file was unlinked, and the new one is not linked yet.
                        (0 | 1, inode) if inode != kept.get(&name) => drop(kept.remove(&name)),
                        _ => {}
                    }
                }
            }
            waiting.extend(now.keys().map(|name| path.join(name)).filter(|path| path.is_dir()));
        }
        renames.iter().filter(|_| self.random.random()).for_each(|rename| apply(&mut entries, rename));

        let image = TempDir::new().unwrap();
        let root = self.inode(&self.home.clone());
        self.write_directory(&entries, root, image.path(), &mut BTreeMap::new());
        fs::create_dir(image.path().join("catalog")).unwrap();
        for (name, mut bytes) in self.catalog() {
            if Path::new(&name).extension().is_some_and(|extension| extension == "log") {
                let synced = self.synced_logs.get(&name).copied().unwrap_or(0);
                let lengths = [synced, self.random.random_range(synced..=bytes.len()), bytes.len()];
                bytes.truncate(lengths[self.random.random_range(0..3)]);
            }
            fs::write(image.path().join("catalog").join(name), bytes).unwrap();
        }
        image
    }

    fn write_directory(
        &self,
        entries: &BTreeMap<Inode, Entries>,
        directory: Inode,
        to: &Path,
        written: &mut BTreeMap<Inode, PathBuf>,
    ) {
        for (name, inode) in entries.get(&directory).into_iter().flatten() {
            let (path, file) = (to.join(name), &self.open[inode]);
            let metadata = file.metadata().unwrap();
            if metadata.is_dir() {
                fs::create_dir(&path).unwrap();
                self.write_directory(entries, *inode, &path, written);
            } else if let Some(first) = written.get(inode) {
                fs::hard_link(first, path).unwrap();
            } else {
                let mut bytes = vec![0; metadata.len() as usize];
                if self.synced_files.contains(inode) {
                    file.read_exact_at(&mut bytes, 0).unwrap();
                }
                fs::write(&path, bytes).unwrap();
                File::open(&path).unwrap().set_modified(metadata.modified().unwrap()).unwrap();
                written.insert(*inode, path);
            }
        }
    }

    /// RocksDB's files at one moment, although it merges them in the background.
    fn catalog(&self) -> BTreeMap<OsString, Vec<u8>> {
        let read = || {
            let entries = fs::read_dir(self.home.join("catalog")).unwrap().flatten();
            entries.map(|entry| Some((entry.file_name(), fs::read(entry.path()).ok()?))).collect::<Option<_>>()
        };
        std::iter::repeat_with(|| read().filter(|files| read().as_ref() == Some(files))).flatten().next().unwrap()
    }

    fn note_synced_logs(&mut self) {
        self.synced_logs = self.catalog().into_iter().map(|(name, bytes)| (name, bytes.len())).collect();
    }
}

fn apply(entries: &mut BTreeMap<Inode, Entries>, (from, to, inode): &(Place, Place, Inode)) {
    entries.entry(from.0).or_default().remove(&from.1);
    entries.entry(to.0).or_default().insert(to.1.clone(), *inode);
}

impl Disk for SimulatedDisk {
    fn create_directory(&self, path: &Path) -> io::Result<()> {
        self.step("create", path, |_| LocalDisk.create_directory(path))
    }

    fn remove_directory(&self, path: &Path) -> io::Result<()> {
        self.step("remove", path, |_| LocalDisk.remove_directory(path))
    }

    /// A directory called `far` stands for another file system.
    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        let is_far = |path: &Path| path.iter().any(|name| name == "far");
        self.step("link", to, |_| match is_far(from) == is_far(to) {
            true => LocalDisk.link(from, to),
            false => Err(io::ErrorKind::CrossesDevices.into()),
        })
    }

    fn copy(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.step("copy", to, |_| LocalDisk.copy(from, to))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.step("rename", to, |state| {
            let rename = (state.place(from), state.place(to), state.inode(from));
            state.unsynced_renames.push(rename);
            LocalDisk.rename(from, to)
        })
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        self.step("unlink", path, |_| LocalDisk.remove_file(path))
    }

    fn sync(&self, path: &Path) -> io::Result<()> {
        self.step("sync", path, |state| fs::metadata(path).map(|_| state.sync(path)))
    }

    fn write_log(&self, sync: bool, write: Box<dyn FnOnce(bool) -> Result<()> + '_>) -> Result<()> {
        let written = self.step("write", Path::new("the log"), |state| {
            write(false).map_err(io::Error::other)?;
            // Between the write and its sync.
            if sync && state.random.random_bool(state.chance) {
                let image = state.image();
                state.images.push((format!("step {}, sync the log", state.step), image));
            }
            sync.then(|| state.note_synced_logs());
            Ok(())
        });
        written.map_err(|cause| Error::io("write", Path::new("the log"), cause))
    }
}
