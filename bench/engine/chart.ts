// The chart of docs/performance.md: a panel for decode and one for prefill.
import { rivals, type Size, variants } from './contestants.ts';
import { cellLabel, figure, variantLabel } from './markdown.ts';
import type { Samples } from './samples.ts';

const PANELS = ['decode 512', 'prefill 512'];
const [PANEL_WIDTH, LABEL_WIDTH, LONGEST_BAR, ROW] = [430, 125, 230, 18];
const [TOP, GROUP_HEIGHT] = [62, 5.6 * ROW];

const text = (x: number, y: number, content: string, attributes = ''): string =>
  `<text x="${x.toFixed(0)}" y="${y.toFixed(0)}"${attributes}>${content}</text>`;

function panel(samples: Samples, size: Size, cell: string): string[] {
  const fastest = samples.ranked(variants(size), cell)[0]?.rate ?? 1;
  const groups = variants(size).flatMap((us, group) => {
    const top = TOP + group * GROUP_HEIGHT;
    const bars = [us, ...rivals(us)].flatMap((who, row) => {
      const rate = samples.median(who, cell) ?? 0;
      const [y, width] = [top + (row + 1) * ROW, (LONGEST_BAR * rate) / fastest];
      const fill = who === us ? '#0b6bcb' : '#aab4be';
      return [
        text(LABEL_WIDTH - 8, y, who.engine, ' text-anchor="end"'),
        `<rect x="${LABEL_WIDTH}" y="${(y - 11).toFixed(0)}" width="${width.toFixed(0)}" height="14" fill="${fill}"/>`,
        text(LABEL_WIDTH + width + 6, y, figure(rate)),
      ];
    });
    return [text(16, top, variantLabel(us), ' font-weight="600"'), ...bars];
  });
  return [
    text(16, 30, `${cellLabel(cell)} tokens, in tokens/s`, ' font-size="16" font-weight="600"'),
    ...groups,
  ];
}

export function chart(samples: Samples, size: Size): string {
  const box = `0 0 ${PANELS.length * PANEL_WIDTH} ${(TOP + variants(size).length * GROUP_HEIGHT).toFixed(0)}`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="${box}" font-family="system-ui, sans-serif" font-size="13" fill="#1c2430">`,
    `<title>SmolLM2-${size} in Chromium, in tokens per second</title>`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    ...PANELS.flatMap((cell, index) => [
      `<g transform="translate(${index * PANEL_WIDTH})">`,
      ...panel(samples, size, cell),
      '</g>',
    ]),
    '</svg>\n',
  ].join('\n');
}
