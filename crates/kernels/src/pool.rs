//! A persistent thread pool that never takes a lock, so a page's main thread may drive it.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::thread::{self, Thread};

/// How often a thread looks for work before it sleeps: some 100 µs, which spans the gaps between
/// the kernels of one token. Waking a sleeper takes longer than most of those kernels.
const SPINS: u32 = 200_000;

/// The work in hand. It lives on the stack of [`Pool::share`].
struct Job<'a> {
    task: &'a (dyn Fn(Range<usize>) + Sync),
    units: usize,
    /// The thread to wake at the end, if it may sleep.
    caller: Option<Thread>,
}

/// Shares loops between the calling thread and the helpers that [`serve`](Self::serve) it.
///
/// Threads claim shrinking runs of the loop until none is left, so a slow core takes less, and a
/// helper that is late, asleep or absent holds nobody up.
pub struct Pool {
    job: AtomicPtr<Job<'static>>,
    busy: AtomicBool,
    unclaimed: AtomicUsize,
    unfinished: AtomicUsize,
    failed: AtomicBool,
    closed: AtomicBool,
    caller_may_sleep: bool,
    helpers: Box<[OnceLock<Thread>]>,
    joined: AtomicUsize,
}

impl Default for Pool {
    /// The calling thread alone.
    fn default() -> Self {
        Self::new(1, false)
    }
}

impl Pool {
    /// A pool of up to `threads` threads, the caller included. A page's main thread may not sleep.
    pub fn new(threads: usize, caller_may_sleep: bool) -> Self {
        Self {
            job: AtomicPtr::default(),
            busy: AtomicBool::new(false),
            unclaimed: AtomicUsize::new(0),
            unfinished: AtomicUsize::new(0),
            failed: AtomicBool::new(false),
            closed: AtomicBool::new(false),
            caller_may_sleep,
            helpers: (1..threads).map(|_| OnceLock::new()).collect(),
            joined: AtomicUsize::new(0),
        }
    }

    /// Lends this thread to the pool until [`close`](Self::close). It uses no CPU while idle.
    pub fn serve(&self) {
        let Some(seat) = self.helpers.get(self.joined.fetch_add(1, Relaxed)) else { return };
        seat.get_or_init(thread::current);
        while !self.closed.load(Acquire) {
            self.work();
            if !spin_until(|| self.unclaimed.load(Relaxed) > 0) && !self.closed.load(Acquire) {
                thread::park();
            }
        }
    }

    /// Sends the helpers home.
    pub fn close(&self) {
        self.closed.store(true, Release);
        self.wake_helpers();
    }

    /// Calls `task` with runs that cover `0..units` once, and returns when all are done.
    pub fn share(&self, units: usize, task: &(dyn Fn(Range<usize>) + Sync)) {
        if self.helpers.is_empty() || units < 2 || self.busy.swap(true, Acquire) {
            return task(0..units);
        }
        let job = Job { task, units, caller: self.caller_may_sleep.then(thread::current) };
        self.job.store((&raw const job).cast_mut().cast(), Relaxed);
        self.unfinished.store(units, Relaxed);
        self.unclaimed.store(units, Release);
        self.wake_helpers();
        self.work();
        while !spin_until(|| self.unfinished.load(Acquire) == 0) {
            if self.caller_may_sleep {
                thread::park();
            }
        }
        let failed = self.failed.swap(false, Relaxed);
        self.busy.store(false, Release);
        assert!(!failed, "a kernel failed on one of the pool's threads");
    }

    /// Makes the caller of [`share`](Self::share) panic rather than wait for ever. A wasm trap
    /// does not unwind, so whoever catches one around [`serve`](Self::serve) calls this.
    pub fn abandon_run(&self) {
        self.failed.store(true, Relaxed);
        self.finish(HELD.take());
    }

    fn work(&self) {
        let run_of = |left: usize| left.div_ceil(2 * (self.helpers.len() + 1));
        let claim = |left: usize| (left > 0).then(|| left - run_of(left));
        while let Ok(left) = self.unclaimed.fetch_update(Acquire, Relaxed, claim) {
            HELD.set(run_of(left));
            // SAFETY: the claim came after `share` published its job, and `share` neither returns
            // nor publishes another until this run is counted as finished.
            let job = unsafe { &*self.job.load(Relaxed) };
            let first = job.units - left;
            if catch_unwind(AssertUnwindSafe(|| (job.task)(first..first + run_of(left)))).is_err() {
                self.failed.store(true, Relaxed);
            }
            self.finish(HELD.take());
        }
    }

    /// Counts a claimed run as finished. The job may be gone once this returns.
    fn finish(&self, units: usize) {
        if units == 0 {
            return;
        }
        // SAFETY: as in `work`; the run is still unfinished here.
        let caller = unsafe { &*self.job.load(Relaxed) }.caller.clone();
        if self.unfinished.fetch_sub(units, AcqRel) == units {
            caller.inspect(Thread::unpark);
        }
    }

    fn wake_helpers(&self) {
        self.helpers.iter().filter_map(OnceLock::get).for_each(Thread::unpark);
    }

    /// Fills `output` by sharing out `units`.
    ///
    /// # Safety
    /// Runs of different units must not write the same element.
    pub(crate) unsafe fn fill(
        &self,
        output: &mut [f32],
        units: usize,
        task: impl Fn(Range<usize>, &Output) + Sync,
    ) {
        let output = Output { start: output.as_mut_ptr(), len: output.len(), borrow: PhantomData };
        self.share(units, &|run| task(run, &output));
    }
}

thread_local! {
    /// How many units this thread has claimed and not finished.
    static HELD: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

fn spin_until(ready: impl Fn() -> bool) -> bool {
    (0..SPINS).any(|_| ready())
}

/// A buffer whose interleaved parts are written by different threads. See [`Pool::fill`].
pub(crate) struct Output<'a> {
    start: *mut f32,
    len: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: only `Pool::fill` makes one, and its caller promises that threads write apart.
unsafe impl Sync for Output<'_> {}

impl Output<'_> {
    #[inline(always)]
    pub fn write(&self, at: usize, values: &[f32]) {
        assert!(at <= self.len && values.len() <= self.len - at);
        // SAFETY: in bounds, of a buffer that is borrowed mutably and so cannot overlap `values`;
        // no other thread writes these elements.
        unsafe { self.start.add(at).copy_from_nonoverlapping(values.as_ptr(), values.len()) }
    }
}
