// From a new page to the first token, on a first visit and on later ones.
import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { nameOf, ours, peer, type Size } from './contestants.ts';
import type { Contestant, Job } from './page/runner.ts';
import type { Site } from './site.ts';
import { type Bench, promptOf } from './speed.ts';

const HARNESS = ['/', '/bench/stopwatch.js', '/bench/inbrowser.js'];

/** A ready engine fetches this in the background, and a plain answer does not wait for it. */
const isGrammar = (url: string): boolean => url.endsWith('/grammar_bg.wasm');

/** The megabytes of engine code that were fetched from `site`, each file gzipped. */
function codeSize(site: Site, { grammar }: { grammar: boolean }): number {
  const files = [...site.code].filter(([url]) => !HARNESS.includes(url) && (grammar || !isGrammar(url)));
  return files.reduce((sum, [, file]) => sum + gzipSync(readFileSync(file), { level: 9 }).length, 0) / 1e6;
}

/** Our engine and wllama, the peer that also caches models by itself. */
export function starters(size: Size): [us: Contestant, them: Contestant] {
  const us = ours(size, 'q8', 2);
  return [us, peer('wllama', us)];
}

export async function start({ arena, samples, size, rounds, selected }: Bench): Promise<void> {
  const job: Job = { messages: await promptOf(arena, 40), tokens: 1 };
  const sites = new Map<Contestant, Site>();
  for (const who of starters(size).filter(selected)) sites.set(who, await arena.newSite());

  for (const visit of ['cold', ...Array<string>(rounds).fill('cached')]) {
    for (const [who, site] of sites) {
      site.weights.length = 0;
      const session = await arena.open(who, { site });
      const { asked, firstToken } = await session.answer(job);
      if (site.weights.length > 0 !== (visit === 'cold')) {
        throw new Error(`${nameOf(who)} fetched [${site.weights}] on a ${visit} visit.`);
      }
      samples.add(who, `${visit} ready`, asked / 1000);
      samples.add(who, `${visit} first token`, firstToken / 1000);
      if (visit === 'cold') samples.add(who, 'code', codeSize(site, { grammar: false }));
      if (visit === 'cold' && who.engine === 'inbrowser') {
        await session.answer({ ...job, opts: { responseFormat: { jsonSchema: { type: 'object' } } } });
        samples.add(who, 'code with a schema', codeSize(site, { grammar: true }));
      }
      await session.close();
    }
  }
}
