//! Names the build by a hash of the code that makes keys and values, so that context which one build
//! saved is never used by another.

use std::error::Error;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

fn main() -> Result<(), Box<dyn Error>> {
    let mut hasher = DefaultHasher::new();
    for folder in ["../kernels/src", "src/cpu"] {
        hash_sources(&fs::canonicalize(folder)?, &mut hasher)?;
    }
    println!("cargo::rustc-env=INBROWSER_BUILD={:016x}", hasher.finish());
    Ok(())
}

fn hash_sources(path: &Path, hasher: &mut DefaultHasher) -> Result<(), Box<dyn Error>> {
    if path.is_file() {
        println!("cargo::rerun-if-changed={}", path.display());
        fs::read(path)?.hash(hasher);
        return Ok(());
    }
    let mut paths = Vec::new();
    for entry in fs::read_dir(path)? {
        paths.push(entry?.path());
    }
    paths.sort();
    paths.iter().try_for_each(|path| hash_sources(path, hasher))
}
