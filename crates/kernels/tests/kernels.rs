//! Each kernel against a naive reference, on seeded inputs. These run natively, and as wasm in each
//! of the package's builds.

#![cfg(any(test, target_family = "wasm"))]
#![allow(unsafe_code, reason = "`no_mangle` exports each test from wasm")]

use fastrand::Rng;
use inbrowser_kernels::*;

/// Roughly normal, with an outlier now and then, as in a real model.
fn noise(rng: &mut Rng, len: usize) -> Vec<f32> {
    let value =
        |_| (0..4).map(|_| rng.f32() - 0.5).sum::<f32>() * if rng.u8(..) == 0 { 8.0 } else { 1.0 };
    (0..len).map(value).collect()
}

fn tiled(format: Format, stored: &[u8], columns: usize) -> Matrix {
    let mut matrix =
        Matrix::with_capacity(format, stored.len() / format.row_bytes(columns), columns)
            .expect("small");
    matrix.push_rows(stored);
    matrix
}

fn packed(format: Format, weights: &[f32], columns: usize) -> Matrix {
    let mut stored = Vec::new();
    format.pack(weights, &mut stored);
    tiled(format, &stored, columns)
}

fn unpacked(matrix: &Matrix) -> Vec<f32> {
    (0..matrix.rows()).flat_map(|row| matrix.row(row)).collect()
}

fn dot(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}

/// The length of the difference, as a share of the length of `expected`. NaN is never small.
fn error(actual: &[f32], expected: &[f32]) -> f64 {
    assert_eq!(actual.len(), expected.len());
    let difference: Vec<f32> = actual.iter().zip(expected).map(|(a, e)| a - e).collect();
    (dot(&difference, &difference) / dot(expected, expected)).sqrt()
}

/// What the kernels make of a block of activations, or of a head's values.
fn to_8_bits(values: &[f32]) -> impl Iterator<Item = f32> {
    let largest = values.iter().fold(0.0, |largest: f32, value| largest.max(value.abs()));
    values.iter().map(move |value| (value * (127.0 / largest)).round_ties_even() * largest / 127.0)
}

fn bits(values: &[f32]) -> Vec<u32> {
    values.iter().map(|value| value.to_bits()).collect()
}

#[cfg_attr(test, test)]
#[cfg_attr(not(test), unsafe(no_mangle))]
fn the_known_product_holds() {
    assert!(self_check());
}

#[cfg_attr(test, test)]
#[cfg_attr(not(test), unsafe(no_mangle))]
fn stored_blocks_mean_what_the_format_says() {
    let q8 = [[0x00, 0xbf].as_slice(), &std::array::from_fn::<u8, 32, _>(|i| 4 * i as u8)].concat();
    let expected: Vec<f32> = (0..32).map(|i| -0.5 * (4.0 * i as f32 - 64.0)).collect();
    assert_eq!(tiled(Format::Q8, &q8.repeat(8), 32).row(5).collect::<Vec<_>>(), expected);

    // An exponent of 28 and a mantissa of one half make a scale of 1.5 * 2^-2; the base is 30.
    let header = (28 << 11 | 16 << 6 | 30u16).to_le_bytes();
    let q4 =
        [header.as_slice(), &std::array::from_fn::<u8, 16, _>(|i| i as u8 | (15 - i as u8) << 4)]
            .concat();
    let expected: Vec<f32> =
        (0..16).chain((0..16).rev()).map(|nibble| 0.375 * (30 + 4 * nibble - 64) as f32).collect();
    assert_eq!(tiled(Format::Q4, &q4.repeat(8), 32).row(2).collect::<Vec<_>>(), expected);
}

#[cfg_attr(test, test)]
#[cfg_attr(not(test), unsafe(no_mangle))]
fn packing_keeps_weights_of_any_size() {
    let mut rng = Rng::with_seed(1);
    for size in [1e-6, 0.02, 5.0] {
        let weights: Vec<f32> =
            noise(&mut rng, 64 * 256).iter().map(|weight| weight * size).collect();
        assert!(error(&unpacked(&packed(Format::Q8, &weights, 256)), &weights) < 0.016);
        assert!(error(&unpacked(&packed(Format::Q4, &weights, 256)), &weights) < 0.1);
    }
    for format in [Format::Q8, Format::Q4] {
        assert_eq!(unpacked(&packed(format, &[0.0; 256], 32)), [0.0; 256]);
        assert!(error(&unpacked(&packed(format, &[0.3; 256], 32)), &[0.3; 256]) < 0.02);
    }
}

#[cfg_attr(test, test)]
#[cfg_attr(not(test), unsafe(no_mangle))]
fn weights_already_on_16_levels_are_not_rounded_again() {
    let mut rng = Rng::with_seed(2);
    let mut weights = Vec::new();
    for _ in 0..512 {
        let (step, levels) = ((rng.f32() - 0.5) * 0.02, rng.i32(10..=16));
        weights.push(-8.0 * step);
        weights.extend((1..32).map(|_| (rng.i32(0..levels) - 8) as f32 * step));
    }
    let mut stored = Vec::new();
    Format::repack_q4(&weights, &mut stored);
    assert!(error(&unpacked(&tiled(Format::Q4, &stored, 64)), &weights) < 0.01);
}

#[cfg_attr(test, test)]
#[cfg_attr(not(test), unsafe(no_mangle))]
fn matmul_equals_the_naive_product() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..60 {
        let (tokens, columns) = (rng.usize(1..14), 32 * rng.usize(1..6));
        let matrices: Vec<Matrix> = (0..rng.usize(1..4))
            .map(|_| {
                let (format, rows) =
                    ([Format::Q8, Format::Q4][rng.usize(..2)], 8 * rng.usize(1..7));
                packed(format, &noise(&mut rng, rows * columns), columns)
            })
            .collect();
        let weights: Vec<f32> = matrices.iter().flat_map(unpacked).collect();
        let x = noise(&mut rng, tokens * columns);

        let rounded: Vec<f32> = x.chunks(32).flat_map(to_8_bits).collect();
        let expected: Vec<f32> = rounded
            .chunks(columns)
            .flat_map(|x| weights.chunks(columns).map(|row| dot(row, x) as f32))
            .collect();

        let batched = matmul(&Pool::default(), &matrices, &x);
        assert!(error(&batched, &expected) < 1e-6);
        let one_by_one: Vec<f32> =
            x.chunks(columns).flat_map(|x| matmul(&Pool::default(), &matrices, x)).collect();
        assert_eq!(bits(&one_by_one), bits(&batched));
    }
}

struct Chat {
    heads: Heads,
    queries: Vec<Vec<f32>>,
    keys: Vec<Vec<f32>>,
    values: Vec<Vec<f32>>,
}

impl Chat {
    fn random(rng: &mut Rng) -> Self {
        let kv = rng.usize(1..4);
        let heads = Heads { query: kv * rng.usize(1..8), kv, size: 16 * rng.usize(1..9) };
        let (length, sharpness) = (rng.usize(1..200), [0.0, 1.0, 6.0, 60.0][rng.usize(..4)]);
        Self::new(rng, heads, length, sharpness)
    }

    /// Long enough for three spans.
    fn long(rng: &mut Rng) -> Self {
        Self::new(rng, Heads { query: 4, kv: 1, size: 16 }, 2100, 6.0)
    }

    fn new(rng: &mut Rng, heads: Heads, length: usize, sharpness: f32) -> Self {
        let mut rows = |heads_in_row: usize, size: f32| {
            let row = |_| {
                noise(rng, heads_in_row * heads.size).iter().map(|value| value * size).collect()
            };
            (0..length).map(row).collect()
        };
        Self {
            heads,
            queries: rows(heads.query, sharpness),
            keys: rows(heads.kv, 1.0),
            values: rows(heads.kv, 1.0),
        }
    }

    fn naive(&self) -> Vec<f32> {
        let Heads { query, kv, size } = self.heads;
        let round = |row: &Vec<f32>| row.chunks(size).flat_map(to_8_bits).collect();
        let values: Vec<Vec<f32>> = self.values.iter().map(round).collect();
        let mut output = Vec::new();
        for (token, queries) in self.queries.iter().enumerate() {
            for (head, q) in queries.chunks(size).enumerate() {
                let at = head / (query / kv) * size;
                let scores: Vec<f64> = self.keys[..=token]
                    .iter()
                    .map(|keys| dot(q, &keys[at..]) / (size as f64).sqrt())
                    .collect();
                let highest = scores.iter().copied().fold(f64::MIN, f64::max);
                let total: f64 = scores.iter().map(|score| (score - highest).exp()).sum();
                let weights: Vec<f64> =
                    scores.iter().map(|score| (score - highest).exp() / total).collect();
                let mix = |i| {
                    weights
                        .iter()
                        .zip(&values)
                        .map(|(weight, values)| weight * f64::from(values[i]))
                        .sum::<f64>()
                };
                output.extend((at..at + size).map(|i| mix(i) as f32));
            }
        }
        output
    }

    fn page_count(&self) -> usize {
        self.queries.len().div_ceil(PAGE)
    }

    fn run(&self, pool: &Pool, cache: &mut KvCache, batch: usize) -> Vec<f32> {
        let pages: Vec<usize> = (0..self.page_count()).rev().collect();
        cache.reserve(pages.len()).expect("small");
        let tokens: Vec<_> = (0..self.queries.len()).map(|at| self.token(&pages, at)).collect();
        let mut output = Vec::new();
        for batch in tokens.chunks(batch) {
            batch.iter().for_each(|&(place, _)| self.store(cache, place));
            output.extend(attend(pool, cache, batch));
        }
        output
    }

    fn token<'a>(&'a self, pages: &'a [usize], position: usize) -> (Place<'a>, &'a [f32]) {
        (Place { pages, position }, &self.queries[position])
    }

    fn store(&self, cache: &mut KvCache, place: Place) {
        cache.set(place, &self.keys[place.position], &self.values[place.position]);
    }
}

#[cfg_attr(test, test)]
#[cfg_attr(not(test), unsafe(no_mangle))]
fn a_token_attends_alike_beside_other_sequences_and_from_copied_or_imported_pages() {
    let mut rng = Rng::with_seed(7);
    let long = Chat::long(&mut rng);
    let heads = Heads { query: 4, kv: 2, size: 32 };
    let pairs = [
        [Chat::new(&mut rng, long.heads, 70, 1.0), long],
        [Chat::new(&mut rng, heads, 130, 1.0), Chat::new(&mut rng, heads, 9, 6.0)],
    ];
    for chats in pairs {
        let (pool, heads) = (Pool::default(), chats[0].heads);
        let mut shared = KvCache::new(heads);
        shared.reserve(80).expect("small");
        let tables = [0, 1].map(|first| (first..78).step_by(2).collect::<Vec<usize>>());
        let (mut batch, mut expected) = (Vec::new(), Vec::new());
        for (chat, pages) in chats.iter().zip(&tables) {
            let mut own = KvCache::new(heads);
            let alone = chat.run(&pool, &mut own, 64);
            for (index, &page) in pages[..chat.page_count()].iter().enumerate() {
                let (positions, mut bytes) = (PAGE.min(chat.keys.len() - index * PAGE), Vec::new());
                own.export(chat.page_count() - 1 - index, positions, &mut bytes);
                assert_eq!(bytes.len(), positions * KvCache::bytes_per_position(heads));
                shared.import(79, &bytes);
                shared.copy_page(79, page);
            }
            for position in [rng.usize(..chat.keys.len()), chat.keys.len() - 1] {
                batch.push(chat.token(pages, position));
                expected.extend(alone.chunks(heads.query * heads.size).nth(position).expect("run"));
            }
        }
        assert_eq!(bits(&attend(&pool, &shared, &batch)), bits(&expected));
    }
}

#[cfg_attr(test, test)]
#[cfg_attr(not(test), unsafe(no_mangle))]
fn attention_equals_the_naive_one_in_any_batch_and_over_any_old_cache() {
    let mut rng = Rng::with_seed(4);
    for round in 0..20 {
        let chat = if round == 0 { Chat::long(&mut rng) } else { Chat::random(&mut rng) };
        let whole = chat.run(&Pool::default(), &mut KvCache::new(chat.heads), 999);
        assert!(error(&whole, &chat.naive()) < 0.002);

        let mut used = KvCache::new(chat.heads);
        used.reserve(4).expect("small");
        let loud: Vec<f32> = noise(&mut rng, chat.heads.kv * chat.heads.size)
            .iter()
            .map(|value| value * 1e4)
            .collect();
        let pages = &[0, 1, 2, 3];
        (0..256).for_each(|position| used.set(Place { pages, position }, &loud, &loud));
        for batch in [1, rng.usize(2..70)] {
            assert_eq!(bits(&chat.run(&Pool::default(), &mut used, batch)), bits(&whole));
        }
    }
}

#[cfg_attr(test, test)]
#[cfg_attr(not(test), unsafe(no_mangle))]
fn the_small_steps_equal_their_formulas() {
    let mut rng = Rng::with_seed(5);
    let (x, other) = (noise(&mut rng, 96), noise(&mut rng, 96));
    let pairs = || x.iter().zip(&other);

    let mut normed = x.clone();
    rms_norm(&mut normed, &other, 0.01);
    let root = (dot(&x, &x) as f32 / 96.0 + 0.01).sqrt();
    assert!(error(&normed, &pairs().map(|(x, gain)| x / root * gain).collect::<Vec<_>>()) < 1e-6);

    let (sines, cosines): (Vec<f32>, Vec<f32>) =
        other[..48].iter().map(|angle| angle.sin_cos()).unzip();
    let mut turned = x.clone();
    rotate(&mut turned, &cosines, &sines);
    let partner = |i: usize| if i < 48 { -x[i + 48] } else { x[i - 48] };
    assert!(
        error(
            &turned,
            &(0..96)
                .map(|i| x[i] * cosines[i % 48] + partner(i) * sines[i % 48])
                .collect::<Vec<_>>()
        ) < 1e-6
    );

    for size in [1.0, 20.0, 1e4] {
        let gates: Vec<f32> = x.iter().map(|gate| gate * size).collect();
        let mut gated = [f32::NAN; 96];
        swiglu(&gates, &other, &mut gated);
        let expected: Vec<f32> =
            gates.iter().zip(&other).map(|(gate, up)| gate / (1.0 + (-gate).exp()) * up).collect();
        assert!(error(&gated, &expected) < 1e-5);
    }
}

/// In wasm the pool's threads are workers, which the engine's own suite starts.
#[cfg(test)]
mod threads {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    fn with_pool(threads: usize, body: impl FnOnce(&Pool)) {
        let pool = Pool::new(threads, true);
        std::thread::scope(|scope| {
            (1..threads).for_each(|_| drop(scope.spawn(|| pool.serve())));
            let outcome = catch_unwind(AssertUnwindSafe(|| body(&pool)));
            pool.close();
            assert!(outcome.is_ok());
        });
    }

    #[test]
    fn every_unit_runs_once() {
        with_pool(9, |pool| {
            for (round, units) in (0..3000).map(|round| (round, round % 71)) {
                let runs: Vec<_> = (0..units).map(|_| AtomicU32::new(0)).collect();
                pool.share(units, round % 5, &|run| {
                    runs[run].iter().for_each(|count| _ = count.fetch_add(1, Ordering::Relaxed))
                });
                assert!(runs.into_iter().all(|count| count.into_inner() == 1));
            }
        });
    }

    #[test]
    fn a_task_may_share_work_on_another_pool() {
        with_pool(3, |outer| {
            with_pool(3, |inner| {
                for _ in 0..50 {
                    let done = AtomicU32::new(0);
                    let count = |run: std::ops::Range<usize>| {
                        done.fetch_add(run.len() as u32, Ordering::Relaxed);
                    };
                    outer.share(12, 1, &|run| run.for_each(|_| inner.share(30, 1, &count)));
                    assert_eq!(done.into_inner(), 12 * 30);
                }
            });
        });
    }

    /// It aborts, so the test runs itself again as a child.
    #[test]
    fn a_poisoned_pool_never_returns_while_a_helper_may_still_run_the_task() {
        if std::env::var_os("POISON_THE_POOL").is_none() {
            let mut child = std::process::Command::new(std::env::current_exe().expect("a test"));
            let outcome = child.arg("a_poisoned_pool").env("POISON_THE_POOL", "1").output();
            // A test that passes exits with 0, and one that panics with 101.
            return assert!(!matches!(outcome.expect("it runs").status.code(), Some(0 | 101)));
        }
        let (caller, both_inside) = (std::thread::current().id(), std::sync::Barrier::new(2));
        with_pool(2, |pool| {
            pool.share(2, 1, &|_| {
                both_inside.wait();
                if std::thread::current().id() != caller {
                    pool.poison();
                    std::thread::sleep(std::time::Duration::from_secs(20));
                }
            });
        });
    }

    #[test]
    fn results_do_not_depend_on_the_thread_count() {
        let mut rng = Rng::with_seed(6);
        let matrices = [Format::Q8, Format::Q4]
            .map(|format| packed(format, &noise(&mut rng, 1000 * 256), 256));
        let (x, chat) = (noise(&mut rng, 9 * 256), Chat::long(&mut rng));
        let run = |pool: &Pool| {
            let products = [1, 9].map(|tokens| matmul(pool, &matrices, &x[..tokens * 256]));
            bits(&[products.concat(), chat.run(pool, &mut KvCache::new(chat.heads), 7)].concat())
        };
        for threads in [2, 3, 16] {
            with_pool(threads, |pool| assert_eq!(run(pool), run(&Pool::default())));
        }
    }

    #[test]
    fn a_failed_task_reaches_the_caller_and_the_pool_goes_on() {
        with_pool(3, |pool| {
            let failing =
                || pool.share(100, 1, &|run| assert!(!run.contains(&77), "meant to fail"));
            assert!(catch_unwind(AssertUnwindSafe(failing)).is_err());
            pool.share(100, 1, &|_| ());
        });
    }
}
