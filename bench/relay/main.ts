// `npm run bench:relay -- [load|length|idle|soak|strain] [--only REGEX] [--sizes 500,1000] [--prebuilt]`,
// on Linux with two cores or more. docs/relay-performance.md has the method and the results.
import { parseArgs } from 'node:util';
import { output } from '../../scripts/shell.ts';
import { buildContestants, contestants, launch, type Running } from './contestants.ts';
import { idle, length, load, type Row, soak } from './scenarios.ts';
import { strain } from './strain.ts';

interface Scenario {
  measure(running: Running, size: number): Promise<Row>;
  /** What a size counts. */
  unit: string;
  sizes: string;
  only: string;
  retentionMs?: number;
}

const scenarios: Record<string, Scenario> = {
  load: { measure: load, unit: 'jobs', sizes: '1000,2000', only: '' },
  length: {
    measure: length,
    unit: 'events',
    sizes: '2000,20000,200000',
    only: '^(native|createRelay), \\w+$',
  },
  idle: { measure: idle, unit: 'jobs', sizes: '1000', only: '^(native|binary), SQLite|memory$' },
  strain: { measure: strain, unit: 'stalled uploads', sizes: '64,0', only: '(SQLite|memory), HTTP' },
  soak: { measure: soak, unit: 'minutes', sizes: '10', only: '^binary|memory$', retentionMs: 20_000 },
};

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { only: { type: 'string' }, sizes: { type: 'string' }, prebuilt: { type: 'boolean' } },
});
const scenario = scenarios[positionals[0] ?? 'load'];
if (!scenario) throw new Error(`Choose a scenario: ${Object.keys(scenarios).join(', ')}.`);
const { only, sizes } = { ...scenario, ...values };

if (!values.prebuilt) await buildContestants();
if (!output('taskset', ['--all-tasks', '--cpu-list', '--pid', '1', String(process.pid)])) {
  throw new Error('The load generator needs `taskset` and a second core.');
}

const print = (cells: unknown[]): void => console.log(`| ${cells.join(' | ')} |`);
let headed = false;
for (const asked of sizes.split(',').map(Number)) {
  for (const contestant of contestants.filter(({ name }) => name.match(only))) {
    const size = Math.min(asked, contestant.mostJobs ?? asked);
    const running = await launch(contestant, scenario.retentionMs);
    const row = { '': contestant.name, [scenario.unit]: size, ...(await scenario.measure(running, size)) };
    await running.stop();
    if (!headed) for (const cells of [Object.keys(row), Object.keys(row).fill('---')]) print(cells);
    headed = true;
    print(Object.values(row));
  }
}
// The upstream's quiet jobs still hold timers.
process.exit();
