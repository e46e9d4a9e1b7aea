//! Tells which files are opened in some folders, by whatever process. Only Linux offers that to any user.

use std::collections::BTreeSet;
use std::path::PathBuf;

/// Calls `work`, and gives the files of `folders` that were opened meanwhile, as far as the system's limits allow.
#[cfg(target_os = "linux")]
pub fn opened_during<T>(folders: &[PathBuf], work: impl FnOnce() -> T) -> (T, BTreeSet<PathBuf>) {
    use std::collections::HashMap;
    use std::mem::MaybeUninit;

    use rustix::fs::inotify::{self, CreateFlags, Reader, WatchFlags};

    let mut opened = BTreeSet::new();
    let Ok(queue) = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC) else { return (work(), opened) };
    let mut watched = HashMap::new();
    for folder in folders {
        watched.extend(inotify::add_watch(&queue, folder, WatchFlags::OPEN).map(|id| (id, folder)));
    }
    let outcome = work();
    // Another program may go on opening files, and the queue would then never end.
    for id in watched.keys() {
        let _ = inotify::remove_watch(&queue, *id);
    }
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut events = Reader::new(&queue, &mut buffer);
    while let Ok(event) = events.next() {
        if let (Some(folder), Some(name)) = (watched.get(&event.wd()), event.file_name()) {
            opened.insert(folder.join(&*name.to_string_lossy()));
        }
    }
    (outcome, opened)
}

#[cfg(not(target_os = "linux"))]
pub fn opened_during<T>(_folders: &[PathBuf], work: impl FnOnce() -> T) -> (T, BTreeSet<PathBuf>) {
    (work(), BTreeSet::new())
}
