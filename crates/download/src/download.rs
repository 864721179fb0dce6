//! Feeds the importer the files that it asks for, and hands on what it packs.

use std::cell::Cell;

use inbrowser_contract::engine::between::Wanted;
use inbrowser_contract::engine::{LoadProgress, WaitReason};
use inbrowser_contract::{ErrorCode, Failure};
use js_sys::{Date, Uint8Array};
use serde::{Deserialize, Serialize};

use crate::fetch::{Fetcher, Opened, Source};
use crate::importer::Importer;
use crate::progress::fetch_progress;
use crate::{Report, Stop};

const PROGRESS_EVERY_MS: f64 = 50.0;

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
    fetcher: &'a Fetcher<'a>,
    report: Report<'a>,
    pub importer: Importer,
    state: Resume,
    source: Option<Source>,
    /// The current file's length, if the server has told it.
    size: Option<u64>,
    /// The 403 for a file whose substitute is being tried.
    forbidden: Option<Failure>,
    reported_at: Cell<f64>,
}

impl<'a> Download<'a> {
    pub async fn begin(fetcher: &'a Fetcher<'a>, report: Report<'a>) -> Result<Self, Failure> {
        let importer = Importer::open(fetcher.runtime).await?;
        importer.begin(fetcher.files)?;
        Ok(Self::new(fetcher, report, importer, Resume::default()))
    }

    /// `None` if the checkpoint cannot be read.
    pub async fn resume(
        fetcher: &'a Fetcher<'a>,
        report: Report<'a>,
        state: &Resume,
    ) -> Result<Option<Self>, Failure> {
        let importer = Importer::open(fetcher.runtime).await?;
        let resumed = importer.resume(&state.import).ok();
        Ok(resumed.map(|()| Self::new(fetcher, report, importer, state.clone())))
    }

    fn new(
        fetcher: &'a Fetcher<'a>,
        report: Report<'a>,
        importer: Importer,
        state: Resume,
    ) -> Self {
        let (source, size, forbidden, reported_at) = Default::default();
        Self { fetcher, report, importer, state, source, size, forbidden, reported_at }
    }

    pub fn checkpoint(&self) -> Result<Resume, Failure> {
        let progress = self.progress(false, None)?.or_else(|| self.state.progress.clone());
        Ok(Resume { import: self.importer.checkpoint()?, progress, ..self.state.clone() })
    }

    /// The size of the files that are done.
    pub fn finished_bytes(&self) -> u64 {
        self.state.finished_bytes
    }

    /// Takes one step, and returns what it packed, which may be nothing. `None` is the end.
    pub async fn next(&mut self) -> Result<Option<Uint8Array>, Stop> {
        let nothing = Ok(Some(Uint8Array::new_with_length(0)));
        let Some(mut source) = self.source.take() else {
            let Some(wanted) = self.importer.remaining()?.into_iter().next() else {
                return Ok(None);
            };
            return self.open(wanted).await.and(nothing);
        };
        let waiting = |reason| self.report_waiting(reason);
        let packed = match self.fetcher.read(&mut source, &waiting).await {
            Ok(Some(bytes)) => {
                self.source = Some(source);
                let packed =
                    self.importer.push(&bytes).map_err(|refusal| self.with_url(refusal))?;
                if (Date::now() - self.reported_at.get()).abs() >= PROGRESS_EVERY_MS {
                    self.report(false)?;
                }
                packed
            }
            Ok(None) => {
                self.report(true)?;
                self.size = None;
                self.state.finished_bytes += source.offset;
                self.importer.end_file().map_err(|refusal| self.with_url(refusal))?
            }
            Err(setback) => {
                let (url, offset) = source.close();
                return self.fetcher.back_off(&url, offset, setback, &waiting).await.and(nothing);
            }
        };
        Ok(Some(packed))
    }

    async fn open(&mut self, Wanted { file, offset, .. }: Wanted) -> Result<(), Stop> {
        let waiting = |reason| self.report_waiting(reason);
        let source = match self.fetcher.open(&file, offset, &waiting).await? {
            Opened::File(source) => source,
            Opened::Absent(forbidden) => return Ok(self.skip(forbidden)?),
        };
        if offset > 0 && source.version.is_some() && source.version != self.state.version {
            return Err(Stop::Changed(file));
        }
        self.state.version.clone_from(&source.version);
        (self.size, self.source, self.forbidden) = (source.size, Some(source), None);
        Ok(self.report(false)?)
    }

    /// Goes on without the current file. If the model needs it, a 403 is named as the cause.
    fn skip(&mut self, forbidden: Option<Failure>) -> Result<(), Failure> {
        let (forbidden, files) =
            (self.forbidden.take().or(forbidden), self.importer.remaining()?.len());
        if let Err(refusal) = self.importer.skip_file() {
            return Err(forbidden.unwrap_or_else(|| self.with_url(refusal)));
        }
        let has_substitute = self.importer.remaining()?.len() >= files;
        self.forbidden = forbidden.filter(|_| has_substitute);
        Ok(())
    }

    /// The importer knows a file only by its name, and the mistake may be in the URL.
    fn with_url(&self, mut refusal: Failure) -> Failure {
        if matches!(refusal.code, ErrorCode::DownloadFailed | ErrorCode::BadModel) {
            let folder = self.fetcher.files.folder_url();
            refusal.message += &format!(" It was asked for under {folder}/");
        }
        refusal
    }

    fn report(&mut self, ended: bool) -> Result<(), Failure> {
        if let Some(progress) = self.progress(ended, None)? {
            (self.report)(&progress);
            self.state.progress = Some(progress);
            self.reported_at.set(Date::now());
        }
        Ok(())
    }

    fn report_waiting(&self, reason: WaitReason) {
        if let Ok(Some(progress)) = self.progress(false, Some(reason)) {
            (self.report)(&progress);
            // The next bytes are reported at once, which ends the wait.
            self.reported_at.set(0.0);
        }
    }

    fn progress(
        &self,
        ended: bool,
        waiting: Option<WaitReason>,
    ) -> Result<Option<LoadProgress>, Failure> {
        let mut files = self.importer.remaining()?;
        let Some((current, later)) = files.split_first_mut() else { return Ok(None) };
        current.size = if ended { Some(current.offset) } else { current.size.or(self.size) };
        Ok(Some(fetch_progress(self.state.finished_bytes, current, later, waiting)))
    }
}
