//! The folder in which a model's saved context is kept. Its files are the engine's business.

use inbrowser_contract::engine::between::send;
use inbrowser_contract::engine::{Dtype, ModelRef};
use xxhash_rust::xxh64::xxh64;

use super::delete;
use super::store::{Store, StoreError};

pub(super) const PREFIX: &str = "context-";

/// The name of the folder for a model's saved context. It is the same from any host.
pub fn context_folder(model: &ModelRef, dtype: Dtype) -> String {
    format!("{PREFIX}{:016x}", xxh64(send(&(model, dtype)).as_bytes(), 0))
}

/// Removes a model's saved context, for `dtype` or for every one. With none there, it does nothing.
pub async fn delete_context(
    store: &Store,
    model: &ModelRef,
    dtype: Option<Dtype>,
) -> Result<(), StoreError> {
    let present = store.folders().await;
    for each in Dtype::ALL.into_iter().filter(|&each| dtype.is_none_or(|dtype| dtype == each)) {
        let folder = context_folder(model, each);
        // In Node, a first write that was cut short leaves its bytes in `<folder>.lock` alone.
        if present.iter().any(|name| name.starts_with(&folder)) {
            delete(store, &folder).await?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_folder_depends_on_the_whole_reference_and_the_dtype() {
        let model = ModelRef { model_id: "tiny".into(), revision: None, file: None };
        let revised = ModelRef { revision: Some("v2".into()), ..model.clone() };
        let in_file = ModelRef { file: Some("v2".into()), ..model.clone() };
        let folders = [&model, &revised, &in_file]
            .into_iter()
            .flat_map(|model| Dtype::ALL.map(|dtype| context_folder(model, dtype)));
        assert_eq!(folders.collect::<std::collections::BTreeSet<_>>().len(), 6);
    }
}
