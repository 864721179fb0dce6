//! Feeds the importer the files that it asks for, and hands on what it packs.

use inbrowser_contract::engine::LoadProgress;
use inbrowser_contract::engine::between::{Footprint, Wanted, receive, send};
use inbrowser_contract::{ErrorCode, Failure};
use js_sys::{Date, Uint8Array};
use serde::{Deserialize, Serialize};
use wasm_bindgen::JsValue;

use super::Context;
use super::source::{Source, folder_url};
use crate::modules::{Import, Weights, failure, opened};

const PROGRESS_EVERY_MS: f64 = 50.0;

/// A broken connection is made again if it brought this much. One that brings less is given up.
const WORTH_RECONNECTING: u64 = 1 << 20;

/// Why a download ended early.
pub enum Stop {
    Failed(Failure),
    /// This file is no longer the one whose start was read.
    Changed(String),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Stop> for Failure {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Failed(failure) => failure,
            Stop::Changed(file) => Self::new(
                ErrorCode::BadModel,
                format!("{file} changed on the server during its download. Load again."),
            ),
        }
    }
}

/// What a download needs in order to go on later.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resume {
    /// The importer: its offset, its hash state and the tensors to come.
    import: String,
    /// The [`Source::version`] of the file that it is in.
    version: Option<String>,
    /// The size of the files before that one.
    finished_bytes: u64,
    pub progress: Option<LoadProgress>,
}

pub struct Download<'a> {
    context: Context<'a>,
    pub import: Import,
    state: Resume,
    reading: Option<Reading>,
    reported_at: f64,
}

struct Reading {
    source: Source,
    from: u64,
    offset: u64,
}

impl<'a> Download<'a> {
    pub async fn begin(context: Context<'a>) -> Result<Self, Failure> {
        let weights: Weights = opened(context.runtime.open_weights().await)?;
        let import = weights.begin(&send(&context.options.preset)).map_err(failure)?;
        Ok(Self::new(context, import, Resume::default()))
    }

    /// `None` if the checkpoint cannot be read.
    pub async fn resume(context: Context<'a>, state: &Resume) -> Result<Option<Self>, Failure> {
        let weights: Weights = opened(context.runtime.open_weights().await)?;
        let import = weights.resume(&state.import).ok();
        Ok(import.map(|import| Self::new(context, import, state.clone())))
    }

    fn new(context: Context<'a>, import: Import, state: Resume) -> Self {
        Self { context, import, state, reading: None, reported_at: 0.0 }
    }

    pub fn checkpoint(&self) -> Result<Resume, Failure> {
        let progress = self.progress(false)?.or_else(|| self.state.progress.clone());
        Ok(Resume {
            import: self.import.checkpoint().map_err(failure)?,
            progress,
            ..self.state.clone()
        })
    }

    pub fn footprint(&self) -> Result<Option<Footprint>, Failure> {
        receive(&self.import.footprint().map_err(failure)?)
    }

    /// The size of the files that are done.
    pub fn finished_bytes(&self) -> u64 {
        self.state.finished_bytes
    }

    pub fn remaining(&self) -> Result<Vec<Wanted>, Failure> {
        receive(&self.import.remaining().map_err(failure)?)
    }

    /// Takes one step, and returns what it packed, which may be nothing. `None` is the end.
    pub async fn next(&mut self) -> Result<Option<Uint8Array>, Stop> {
        let nothing = Ok(Some(Uint8Array::new_with_length(0)));
        let Some(reading) = &mut self.reading else {
            let Some(wanted) = self.remaining()?.into_iter().next() else { return Ok(None) };
            return self.open(wanted).await.and(nothing);
        };
        let packed = match reading.source.read().await {
            Ok(Some(bytes)) => {
                reading.offset += bytes.len() as u64;
                let packed = self.import.push(&bytes);
                if (Date::now() - self.reported_at).abs() >= PROGRESS_EVERY_MS {
                    self.report(false)?;
                }
                packed
            }
            Ok(None) => {
                let size = reading.offset;
                self.report(true)?;
                (self.reading, self.state.finished_bytes) =
                    (None, self.state.finished_bytes + size);
                self.import.end_file()
            }
            Err(_) if reading.offset - reading.from >= WORTH_RECONNECTING => {
                self.report(false)?;
                self.reading = None;
                return nothing;
            }
            Err(failure) => return Err(failure.into()),
        };
        Ok(Some(packed.map_err(|thrown| self.refused(thrown))?))
    }

    async fn open(&mut self, Wanted { file, offset, .. }: Wanted) -> Result<(), Stop> {
        let Some(source) = Source::open(self.context, &file, offset).await? else {
            return Ok(self.import.skip_file().map_err(|thrown| self.refused(thrown))?);
        };
        if offset > 0 && source.version.is_some() && source.version != self.state.version {
            return Err(Stop::Changed(file));
        }
        self.state.version.clone_from(&source.version);
        self.reading = Some(Reading { source, from: offset, offset });
        Ok(self.report(false)?)
    }

    /// What the importer threw. It knows a file only by its name, and the mistake may be in the URL.
    fn refused(&self, thrown: JsValue) -> Failure {
        let mut refusal = failure(thrown);
        if matches!(refusal.code, ErrorCode::DownloadFailed | ErrorCode::BadModel) {
            let folder = folder_url(self.context.options);
            refusal.message += &format!(" It was asked for under {folder}/");
        }
        refusal
    }

    fn report(&mut self, ended: bool) -> Result<(), Failure> {
        if let Some(progress) = self.progress(ended)? {
            self.context.emitter.load(&progress);
            (self.state.progress, self.reported_at) = (Some(progress), Date::now());
        }
        Ok(())
    }

    /// How far the file that is being read has come.
    fn progress(&self, ended: bool) -> Result<Option<LoadProgress>, Failure> {
        let remaining = self.remaining()?;
        let (Some(reading), [current, later @ ..]) = (&self.reading, &remaining[..]) else {
            return Ok(None);
        };
        let loaded_bytes = reading.offset;
        let size = current.size.or(reading.source.size).filter(|_| !ended);
        let total_bytes = size.unwrap_or(0).max(loaded_bytes);
        // Until the last file's size is known, whatever has come is next to nothing.
        let later: Option<u64> = later.iter().map(|wanted| wanted.size).sum();
        let whole = later
            .filter(|_| size.is_some() || ended)
            .map(|later| self.state.finished_bytes + total_bytes + later);
        let fraction = whole.map_or(0.0, |whole| {
            (self.state.finished_bytes + loaded_bytes) as f64 / whole.max(1) as f64
        });

        Ok(Some(LoadProgress::Fetch {
            file: current.file.clone(),
            loaded_bytes,
            total_bytes,
            fraction,
        }))
    }
}
