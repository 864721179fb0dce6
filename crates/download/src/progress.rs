//! The `fetch` step of a load's progress.

use inbrowser_contract::engine::between::Wanted;
use inbrowser_contract::engine::{LoadProgress, WaitReason};

use crate::ModelFiles;

/// Is told of each step of a load.
pub type Report<'a> = &'a dyn Fn(&LoadProgress);

/// How far a download has come: `finished_bytes` of earlier files, and `current` up to its offset.
pub fn fetch_progress(
    finished_bytes: u64,
    current: &Wanted,
    later: &[Wanted],
    waiting: Option<WaitReason>,
) -> LoadProgress {
    let loaded_bytes = current.offset;
    let total_bytes = current.size.unwrap_or(0).max(loaded_bytes);
    // Until the last file's size is known, whatever has come is next to nothing.
    let later: Option<u64> = later.iter().map(|wanted| wanted.size).sum();
    let whole = current.size.and(later).map(|later| finished_bytes + total_bytes + later);
    let fraction =
        whole.map_or(0.0, |whole| (finished_bytes + loaded_bytes) as f64 / whole.max(1) as f64);
    LoadProgress::Fetch { file: current.file.clone(), loaded_bytes, total_bytes, fraction, waiting }
}

/// A download that has not begun. It needs no importer, which would have to be fetched first.
pub fn nothing_yet(files: ModelFiles<'_>) -> LoadProgress {
    let (file, total_bytes) = main_file(files, "config.json");
    LoadProgress::Fetch { file, loaded_bytes: 0, total_bytes, fraction: 0.0, waiting: None }
}

/// A download that another tab has finished.
pub fn all_here(files: ModelFiles<'_>) -> LoadProgress {
    let (file, size) = main_file(files, "model.safetensors");
    LoadProgress::Fetch {
        file,
        loaded_bytes: size,
        total_bytes: size,
        fraction: 1.0,
        waiting: None,
    }
}

/// The name of `model.file`, or else `usual`, and its size or 0.
fn main_file(files: ModelFiles<'_>, usual: &str) -> (String, u64) {
    let file = files.model.file.as_deref().unwrap_or(usual);
    let size = files.known.and_then(|known| Some(known.get(file)?.size));
    (file.to_owned(), size.unwrap_or(0))
}
