//! A persistent thread pool that never takes a lock, so a page's main thread may drive it.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::thread::{self, Thread};
use std::time::Duration;

/// How often a thread looks for work before it sleeps: some 100 µs, which spans the gaps between
/// the kernels of one token. Waking a sleeper takes longer than most of those kernels.
const SPINS: u32 = 200_000;

/// How long a caller leaves its core to a helper that has lost its own.
const NAP: Duration = Duration::from_micros(50);

/// The work in hand. It lives on the stack of [`Pool::share`].
struct Job<'a> {
    task: &'a (dyn Fn(Range<usize>) + Sync),
    units: usize,
}

/// One thread's part of the job, in a cache line of its own. One token's kernels take microseconds,
/// and each line that crosses between cores costs a good share of that.
#[derive(Default)]
#[repr(align(128))]
struct WorkQueue {
    unclaimed: AtomicUsize,
    shortest_run: AtomicUsize,
}

/// Shares loops between the calling thread and the helpers that [`serve`](Self::serve) it.
///
/// Each thread claims shrinking runs of its own part of the loop, and then of the others'. So a
/// slow core takes less, and a helper that is late, asleep or absent holds nobody up.
pub struct Pool {
    job: AtomicPtr<Job<'static>>,
    unfinished: AtomicUsize,
    busy: AtomicBool,
    failed: AtomicBool,
    poisoned: AtomicBool,
    closed: AtomicBool,
    caller_may_sleep: bool,
    /// The caller's, then each helper's.
    queues: Box<[WorkQueue]>,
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
            unfinished: AtomicUsize::new(0),
            busy: AtomicBool::new(false),
            failed: AtomicBool::new(false),
            poisoned: AtomicBool::new(false),
            closed: AtomicBool::new(false),
            caller_may_sleep,
            queues: (0..threads).map(|_| WorkQueue::default()).collect(),
            helpers: (1..threads).map(|_| OnceLock::new()).collect(),
            joined: AtomicUsize::new(0),
        }
    }

    /// Lends this thread to the pool until [`close`](Self::close). It uses no CPU while idle.
    pub fn serve(&self) {
        let helper = self.joined.fetch_add(1, Relaxed);
        let Some(thread) = self.helpers.get(helper) else { return };
        thread.get_or_init(thread::current);
        let queue = &self.queues[helper + 1];
        while !self.closed.load(Acquire) {
            if spin_until(|| queue.unclaimed.load(Relaxed) > 0) {
                self.work(helper + 1);
            } else if !self.closed.load(Acquire) {
                out_of_line(thread::park);
            }
        }
    }

    /// Sends the helpers home.
    pub fn close(&self) {
        self.closed.store(true, Release);
        self.wake_helpers();
    }

    /// Calls `task` with runs that cover `0..units` once, and returns when all are done. A run of
    /// under `shortest_run` units is not worth claiming by itself.
    pub fn share(&self, units: usize, shortest_run: usize, task: &(dyn Fn(Range<usize>) + Sync)) {
        if self.helpers.is_empty() || units <= shortest_run || self.busy.swap(true, Acquire) {
            return task(0..units);
        }
        let job = Job { task, units };
        self.job.store((&raw const job).cast_mut().cast(), Relaxed);
        self.unfinished.store(units, Relaxed);
        for (index, queue) in self.queues.iter().enumerate().rev() {
            queue.shortest_run.store(shortest_run, Relaxed);
            queue.unclaimed.store(self.part(index, units).len(), Release);
        }
        self.wake_helpers();
        self.work(0);
        while !spin_until(|| self.unfinished.load(Acquire) == 0) {
            if self.poisoned.load(Relaxed) {
                // Unwinding would free the job under the helpers that still run it.
                std::process::abort();
            }
            if self.caller_may_sleep {
                out_of_line(|| thread::sleep(NAP));
            }
        }
        let failed = self.failed.swap(false, Relaxed);
        self.busy.store(false, Release);
        assert!(!failed, "a kernel failed on one of the pool's threads");
    }

    /// Says that a helper has died, so the caller of [`share`](Self::share) aborts rather than wait
    /// for ever. A wasm trap does not unwind: whoever catches one around [`serve`](Self::serve)
    /// calls this, and the abort is then a trap too.
    pub fn poison(&self) {
        self.poisoned.store(true, Relaxed);
    }

    fn part(&self, queue: usize, units: usize) -> Range<usize> {
        let edge = |queue: usize| (units * queue).div_ceil(self.queues.len());
        edge(queue)..edge(queue + 1)
    }

    fn work(&self, own_queue: usize) {
        let mut finished = 0;
        for index in (own_queue..self.queues.len()).chain(0..own_queue) {
            while let Some((left, run)) = self.queues[index].claim() {
                finished += run;
                // SAFETY: the claim came after `share` published its job, and `share` neither
                // returns nor publishes another until this run is taken off `unfinished`.
                let job = unsafe { &*self.job.load(Relaxed) };
                let first = self.part(index, job.units).end - left;
                let outcome = catch_unwind(AssertUnwindSafe(|| (job.task)(first..first + run)));
                // Dropping a panic's payload may panic again, and nothing may unwind from here.
                if outcome.map_err(std::mem::forget).is_err() {
                    self.failed.store(true, Relaxed);
                }
            }
        }
        // The job may be gone after this.
        self.unfinished.fetch_sub(finished, Release);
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
        shortest_run: usize,
        task: impl Fn(Range<usize>, &Output) + Sync,
    ) {
        let output = Output { start: output.as_mut_ptr(), len: output.len(), borrow: PhantomData };
        self.share(units, shortest_run, &|run| task(run, &output));
    }
}

impl WorkQueue {
    /// Takes half of what is left, or all of a short rest. Returns what was left, and what it took.
    fn claim(&self) -> Option<(usize, usize)> {
        let shortest = self.shortest_run.load(Relaxed).max(1);
        let run_of = |left: usize| if left < 2 * shortest { left } else { left / 2 };
        let take = |left: usize| (left > 0).then(|| left - run_of(left));
        self.unclaimed.fetch_update(Acquire, Relaxed, take).ok().map(|left| (left, run_of(left)))
    }
}

/// Calls `wait` so that nothing can inline it. Node 20's baseline compiler can lose a local of the
/// function that a wait instruction is in.
fn out_of_line(wait: fn()) {
    std::hint::black_box(wait)();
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
