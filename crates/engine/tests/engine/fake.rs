//! A back end with no model. A position's state is a hash of its token and of every state before it in
//! its pages, so any mix-up of pages changes the answer. Like a GPU, it answers later.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use candle_core::DType;
use inbrowser_engine::{
    Backend, Chat, LoadOptions, Logits, OutOfMemory, PAGE, Properties, Result, Scheduler, Segment,
};
use serde_json::json;

use crate::driver::Driver;
use crate::fixture::*;

/// How many steps a pass takes.
pub const STEPS: usize = 4;

/// What a fake has been asked to do.
#[derive(Default)]
pub struct Work {
    /// The size of each segment of each pass that was begun.
    pub passes: Vec<Vec<usize>>,
    pub pages: usize,
}

impl Work {
    pub fn tokens(&self) -> usize {
        self.passes.iter().flatten().sum()
    }
}

#[derive(Clone)]
pub struct Fake {
    pub pages: Vec<[u32; PAGE]>,
    pub most_pages: usize,
    pub snapshot_interval: usize,
    pub fingerprint: u64,
    pub work: Rc<RefCell<Work>>,
}

impl Default for Fake {
    fn default() -> Self {
        let (pages, work) = Default::default();
        Self { pages, most_pages: usize::MAX, snapshot_interval: 1, fingerprint: 1, work }
    }
}

/// The fixture's chat format, in which each byte is a token.
pub fn chat(window: usize) -> Arc<Chat> {
    let files = Fixture::new(json!({"max_position_embeddings": 8192})).files(DType::BF16, 1);
    let options = LoadOptions { context_window: Some(window), ..LoadOptions::default() };
    open(&pack(&files, &preset(&files, "q8")).unwrap(), options).unwrap().chat
}

impl Fake {
    /// A driver of a fresh copy, whose work is noted here.
    pub fn driver(&self, chat: &Arc<Chat>) -> Driver<Self> {
        Driver::new(Scheduler::new(Arc::clone(chat), self.clone(), self.fingerprint))
    }

    fn state(&mut self, segment: &Segment, position: usize) -> &mut u32 {
        &mut self.pages[segment.pages[position / PAGE]][position % PAGE]
    }

    fn run(&mut self, segment: &Segment, logits: &mut Vec<Logits>) {
        let mix = |hash: u32, next: u32| (hash ^ next).wrapping_mul(0x9e37_79b1).rotate_left(13);
        let mut hash = (0..segment.start).fold(1, |hash, at| mix(hash, *self.state(segment, at)));
        for (index, &token) in segment.tokens.iter().enumerate() {
            let state = mix(hash, token);
            *self.state(segment, segment.start + index) = state;
            hash = mix(hash, state);
            if segment.tokens.len() - index <= segment.logits {
                // Mostly the next of four letters, so that some guesses are right and some wrong.
                let letter = if state.is_multiple_of(5) { state >> 8 } else { token + 1 } % 4;
                let mut row = vec![0.0; END as usize + 1];
                row[100 + letter as usize] = 20.0;
                logits.push(row);
            }
        }
    }
}

impl Backend for Fake {
    type Pass = (Vec<Segment>, usize);

    fn properties(&self) -> Properties {
        let snapshot_interval = self.snapshot_interval;
        Properties { extra_token_cost: 0.3, bytes_per_position: 4, snapshot_interval }
    }

    fn begin(&mut self, batch: Vec<Segment>) -> Result<Self::Pass> {
        self.work.borrow_mut().passes.push(batch.iter().map(|part| part.tokens.len()).collect());
        Ok((batch, 0))
    }

    fn advance(&mut self, (batch, steps): &mut Self::Pass) -> Result<Poll<Vec<Logits>>> {
        *steps += 1;
        let mut logits = Vec::new();
        for segment in &*batch {
            for position in segment.start..segment.start + segment.tokens.len() {
                *self.state(segment, position) = u32::MAX;
            }
            if *steps == STEPS {
                self.run(segment, &mut logits);
            }
        }
        Ok(if *steps == STEPS { Poll::Ready(logits) } else { Poll::Pending })
    }

    fn reserve(&mut self, count: usize) -> std::result::Result<(), OutOfMemory> {
        if count > self.most_pages {
            return Err(OutOfMemory { bytes: 4 * PAGE as u64 });
        }
        self.pages.resize(count, [0; PAGE]);
        self.work.borrow_mut().pages = count;
        Ok(())
    }

    fn copy_page(&mut self, from: usize, to: usize) {
        self.pages[to] = self.pages[from];
    }

    fn export_page(&self, page: usize, positions: usize, bytes: &mut Vec<u8>) {
        bytes.extend(self.pages[page][..positions].iter().flat_map(|state| state.to_le_bytes()));
    }

    fn import_page(&mut self, page: usize, bytes: &[u8]) {
        for (state, bytes) in self.pages[page].iter_mut().zip(bytes.as_chunks().0) {
            *state = u32::from_le_bytes(*bytes);
        }
    }
}
