// A run's figures as the tables of docs/performance.md.
import { paired } from './baseline.ts';
import {
  baselineOf,
  batchField,
  defaults,
  field,
  ours,
  peer,
  type Size,
  THREADS,
  variants,
} from './contestants.ts';
import {
  capitalised,
  cellLabel,
  figure,
  ratioRange,
  spread,
  table,
  variantLabel,
  verdict,
} from './markdown.ts';
import type { Contestant } from './page/runner.ts';
import { judged } from './quality.ts';
import { median, type Samples } from './samples.ts';
import { LONGEST } from './speed.ts';
import { starters } from './start.ts';
import {
  AT_ONCE,
  batchTargets,
  CELLS,
  IN_TURN,
  judge,
  mainTargets,
  plainTargets,
  stockTargets,
  type Target,
} from './targets.ts';
import { CONSTRAINED, DRAFTING } from './tasks.ts';

const fullLabel = (who: Contestant): string => `${who.engine}, ${variantLabel(who)}`;

const NO_SLOWER = '1x, within the range';
const noSlower = (ratios: readonly number[]): boolean => Math.max(...ratios) >= 1;

function targets(samples: Samples, all: readonly Target[]): string {
  const rows = all.map((target) => {
    const result = judge(samples, target);
    if (!result) return [];
    const { rate, rival, rivalRate, bounded, met } = result;
    return [
      variantLabel(target.who),
      cellLabel(target.cell),
      figure(rate),
      `${bounded ? 'under ' : ''}${figure(rivalRate)}, ${target.againstCell ?? rival.engine}`,
      `${bounded ? 'over ' : ''}**${(rate / rivalRate).toFixed(2)}x**`,
      target.ratio ? verdict(`${target.ratio}x`, met) : 'none',
    ];
  });
  return table(['', 'Tokens', 'inbrowser', 'Against', 'Ratio', 'Target'], rows);
}

function rates(
  samples: Samples,
  all: Contestant[],
  label: (who: Contestant) => string,
  cells = CELLS,
): string {
  const rows = all.map((who) => [label(who), ...cells.map((cell) => spread(samples.of(who, cell)))]);
  return table(['', ...cells.map(cellLabel)], rows);
}

function batch(samples: Samples, size: Size): string {
  const cells = [IN_TURN, AT_ONCE];
  const rows = batchField(size).map((who) => {
    const [inTurn, atOnce] = cells.map((cell) => samples.median(who, cell));
    const ratio = inTurn && atOnce ? `${(atOnce / inTurn).toFixed(2)}x` : '';
    return [fullLabel(who), ...cells.map((cell) => spread(samples.of(who, cell))), ratio];
  });
  return table(['', ...cells.map(cellLabel), 'Ratio'], rows);
}

/** The target is held against the worst of the delays. */
function priority(samples: Samples, size: Size): string {
  const rows = defaults(size).map((who) => {
    const delays = samples.of(who, 'delay');
    if (delays.length === 0) return [];
    const worst = Math.max(...delays);
    const medians = ['idle first token', 'delay', 'late delay'].map((what) => samples.median(who, what));
    const times = [...medians, worst].map((ms) => ms?.toFixed(0) ?? '');
    return [variantLabel(who), String(delays.length), ...times, verdict('at most 150', worst <= 150)];
  });
  const head = [
    'Times asked',
    'First token when idle, ms',
    'Later by, ms',
    'In the last quarter',
    'At worst',
  ];
  return table(['', ...head, 'Target'], rows);
}

function reload(samples: Samples, size: Size): string {
  const rows = defaults(size).map((who) => {
    const [cold, warm] = [samples.median(who, 'prefix read'), samples.median(who, 'prefix restored')];
    if (!cold || !warm) return [];
    return [
      variantLabel(who),
      figure(cold),
      spread(samples.of(who, 'prefix restored')),
      Math.min(...samples.of(who, 'tokens restored')).toLocaleString('en'),
      `**${((100 * warm) / cold).toFixed(1)}%**`,
      verdict('under 10%', warm < cold / 10),
    ];
  });
  return table(['', 'Cold, ms', 'After a reload, ms', 'Tokens restored', 'Share', 'Target'], rows);
}

function ceiling(samples: Samples, size: Size): string {
  const rows = variants(size).map((who) => {
    const readings = samples.of('memory', `${who.threads}t`);
    const megabytes = samples.median({ ...who, threads: 1 }, 'weights');
    const [bandwidth, rate] = [median(readings), samples.median(who, 'decode 40')];
    if (!bandwidth || !megabytes) return [];
    const most = (1000 * bandwidth) / megabytes;
    const share = rate ? `${((100 * rate) / most).toFixed(0)}%` : '';
    return [variantLabel(who), spread(readings), figure(megabytes), figure(most), share];
  });
  return table(['', 'Memory, GB/s', 'Weights, MB', 'Most tokens/s', 'Reached'], rows);
}

/** Speed with a feature over speed without it: the median, and the range. */
function features(samples: Samples, size: Size): string {
  const row = (
    name: string,
    target: string,
    met: (ratios: number[], who: Contestant) => boolean,
  ): string[] => {
    const cells = variants(size).map((who) => {
      const ratios = samples.of(who, name);
      return ratios.length > 0 ? verdict(ratioRange(ratios), met(ratios, who)) : '';
    });
    return cells.some(Boolean) ? [capitalised(name), ...cells, target] : [];
  };
  const rows = [
    ...Object.keys(DRAFTING).map((kind) =>
      kind === 'free writing'
        ? row(`drafting, ${kind}`, NO_SLOWER, noSlower)
        : row(
            `drafting, ${kind}`,
            '1.5x for q8',
            (ratios, { dtype }) => dtype === 'q4' || Number(median(ratios)) >= 1.5,
          ),
    ),
    ...Object.keys(CONSTRAINED).map((kind) =>
      row(`constrained, ${kind}`, '0.85x', (ratios) => Number(median(ratios)) >= 0.85),
    ),
    row('sampled', 'none', () => true),
  ];
  return table(['', ...variants(size).map(variantLabel), 'Target'], rows);
}

function start(samples: Samples, size: Size): string {
  const [us, them] = starters(size);
  const row = (label: string, what: string, target?: (ours: number, theirs: number) => string): string[] => {
    const [mine, theirs] = [samples.median(us, what), samples.median(them, what)];
    const judgement = mine && theirs && target ? target(mine, theirs) : '';
    return [label, spread(samples.of(us, what)), spread(samples.of(them, what)), judgement];
  };
  return table(
    ['', us.engine, them.engine, 'Target'],
    [
      row('First visit: model ready, s', 'cold ready'),
      row('First visit: first token, s', 'cold first token'),
      row('Cached: model ready, s', 'cached ready'),
      row('Cached: first token, s', 'cached first token', (a, b) => verdict("half of wllama's", a <= b / 2)),
      row('Code that a first answer needs, gzipped, MB', 'code', (megabytes) =>
        verdict('1.2', megabytes <= 1.2),
      ),
      row('With the grammar, which follows in the background', 'code with a schema'),
    ],
  );
}

function quality(samples: Samples, size: Size): string {
  const rows = judged(size).map((who) => {
    const [kl, stock] = [samples.median(who, 'KL'), samples.median(peer('stock candle', who), 'KL')];
    if (!kl) return [];
    const most = who.dtype === 'q8' ? 0.006 : stock && 0.7 * stock;
    const target =
      who.engine === 'inbrowser' && most ? verdict(`at most ${most.toPrecision(2)}`, kl <= most) : '';
    const label = `${who.engine}, ${who.dtype}${who.plain ? ', plain SIMD' : ''}`;
    return [label, figure(kl), `${spread(samples.of(who, 'top-1'))}%`, target];
  });
  return table(['', 'Mean KL', 'Same top token', 'Target'], rows);
}

/** This build's speed over the other's, round by round. */
function baseline(samples: Samples, size: Size): string {
  const rows = variants(size).flatMap((who) =>
    CELLS.map((cell) => {
      const [mine, theirs] = [samples.of(who, paired(cell)), samples.of(baselineOf(who), paired(cell))];
      const ratios = mine.slice(0, theirs.length).map((rate, round) => rate / Number(theirs[round]));
      if (ratios.length === 0) return [];
      const target = verdict(NO_SLOWER, noSlower(ratios));
      return [variantLabel(who), cellLabel(cell), spread(mine), spread(theirs), ratioRange(ratios), target];
    }),
  );
  return table(['', 'Tokens', 'This build', 'Baseline', 'Ratio', 'Target'], rows);
}

/** The tables by name. Those with nothing measured are empty. */
export function report(samples: Samples, size: Size): Record<string, string> {
  const everyone = field(size).sort((a, b) => b.dtype.localeCompare(a.dtype) || a.threads - b.threads);
  const others = [...variants('135M'), ...THREADS.map((threads) => ours('1.7B', 'q4', threads))];
  const otherCells = ['decode 40', 'decode 512', `decode ${LONGEST}`, 'prefill 512', `prefill ${LONGEST}`];
  return {
    targets: targets(samples, [...mainTargets(size), ...plainTargets(size), ...batchTargets(size)]),
    stock: targets(samples, stockTargets(size)),
    everyone: rates(samples, everyone, fullLabel),
    batch: batch(samples, size),
    priority: priority(samples, size),
    reload: reload(samples, size),
    ceiling: ceiling(samples, size),
    features: features(samples, size),
    sizes: rates(samples, others, (who) => `${who.size}, ${variantLabel(who)}`, otherCells),
    start: start(samples, size),
    quality: quality(samples, size),
    baseline: baseline(samples, size),
  };
}
