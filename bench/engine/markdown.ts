import type { Contestant } from './page/runner.ts';
import { median } from './samples.ts';

/** Three significant digits. */
export const figure = (value: number): string => (value >= 1000 ? value.toFixed(0) : value.toPrecision(3));

/** A median, and half the range of its samples as a share of it. Empty if nothing was measured. */
export function spread(values: readonly number[]): string {
  const middle = median(values);
  if (middle === undefined) return '';
  const share = (Math.max(...values) - Math.min(...values)) / 2 / middle;
  return values.length > 1 ? `${figure(middle)} ±${(100 * share).toFixed(0)}%` : figure(middle);
}

/** The median of some ratios, and their range. Empty if nothing was measured. */
export function ratioRange(ratios: readonly number[]): string {
  const [middle, low, high] = [median(ratios), Math.min(...ratios), Math.max(...ratios)];
  return middle ? `${middle.toFixed(2)}x (${low.toFixed(2)}–${high.toFixed(2)})` : '';
}

export const verdict = (target: string, met: boolean): string => (met ? target : `${target}, **missed**`);

/** Such as `q8, 2 threads`. */
export function variantLabel({ dtype, threads, plain }: Contestant): string {
  return `${dtype}, ${threads === 1 ? '1 thread' : `${threads} threads`}${plain ? ', plain SIMD' : ''}`;
}

export const capitalised = (text: string): string => text.replace(/^./, (first) => first.toUpperCase());

/** Such as `Decode after 2,048`. */
export function cellLabel(cell: string): string {
  const [kind, length] = cell.split(' ');
  if (kind !== 'decode' && kind !== 'prefill') return capitalised(cell);
  return `${kind === 'decode' ? 'Decode after' : 'Prefill of'} ${Number(length).toLocaleString('en')}`;
}

/** A table of those rows that have something beside their first cell. Empty if there are none. */
export function table(head: readonly string[], rows: readonly (readonly string[])[]): string {
  const filled = rows.filter((row) => row.slice(1).some(Boolean));
  const lines = [head, head.map(() => '---'), ...filled].map((cells) => `| ${cells.join(' | ')} |`);
  return filled.length > 0 ? lines.join('\n') : '';
}

/** `page` with each table put between its marks, `<!-- name -->` and `<!-- end -->`. */
export function fillIn(page: string, tables: Readonly<Record<string, string>>): string {
  return page.replace(/<!-- (\w+) -->[\s\S]*?<!-- end -->/g, (old, name: string) =>
    tables[name] ? `<!-- ${name} -->\n${tables[name]}\n<!-- end -->` : old,
  );
}
