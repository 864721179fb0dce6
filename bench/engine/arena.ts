// One Chromium, its site and its pages.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { type BrowserContext, chromium, type Page } from 'playwright-core';
import { chromiumPath } from '../../scripts/browser.ts';
import { toGguf } from '../../scripts/gguf.ts';
import { fetchModel } from '../../scripts/models.ts';
import { nameOf, setupOf } from './contestants.ts';
import { type Batch, type Contestant, type Extras, ggufUrl, type Job } from './page/runner.ts';
import type { Stopwatch, Timed } from './page/stopwatch.ts';
import { toOnnx } from './prepare.ts';
import { ask } from './prompts.ts';
import { addStock, buildSite, type Site, serveSite } from './site.ts';

declare const stopwatch: Stopwatch;

/** An older build keeps only its last chat, and this one takes its place. */
const EVICT: Job = { messages: ask('.', '.'), tokens: 1 };

/** The tokens that every chat starts with. */
export const TEMPLATE_TOKENS = 3;

/** A page with one contestant loaded. */
export interface Session {
  answer(job: Job): Promise<Timed>;
  oneAfterAnother(batch: Batch, opts?: Job['opts']): Promise<Timed[]>;
  atOnce(batch: Batch, opts?: Job['opts']): Promise<Timed[]>;
  countTokens(messages: Job['messages']): Promise<number | undefined>;
  /** Leaves no more than `TEMPLATE_TOKENS` of any prompt in the engine's cache. */
  forget(): Promise<void>;
  /** Reloads the page, and resolves once the model is ready again. */
  reload(): Promise<void>;
  close(): Promise<void>;
}

export class Arena {
  /** The files and folders that the sites serve beside their code, by URL path. */
  readonly data = new Map<string, string>();
  readonly #folder = mkdtempSync(join(tmpdir(), 'inbrowser-bench-'));
  readonly #code = join(this.#folder, 'site');
  readonly #sites: Site[] = [];
  readonly #homes = new Map<string, Site>();
  readonly #sessions = new Map<string, Session>();
  #browser?: BrowserContext;

  /** `weights` is a folder of peers' weights. Without it, they are converted from the hub's. */
  constructor(readonly weights?: string) {}

  /** Starts the browser, and returns its version. `baseline` is another checkout, with its package built. */
  async start(baseline?: string): Promise<string> {
    await buildSite(this.#code, baseline);
    await this.newSite();
    // A profile on disk, since a private one would keep the model caches in memory.
    this.#browser = await chromium.launchPersistentContext(join(this.#folder, 'profile'), {
      executablePath: chromiumPath(),
    });
    return this.#browser.browser()?.version() ?? '';
  }

  async newSite(): Promise<Site> {
    const site = await serveSite(this.#code, this.data);
    this.#sites.push(site);
    return site;
  }

  /** Each of our engines has its own origin, since an idle one gives up its weights to another of the same. */
  async #homeOf(who: Contestant): Promise<Site | undefined> {
    if (who.engine === 'inbrowser' && !this.#homes.has(nameOf(who))) {
      this.#homes.set(nameOf(who), await this.newSite());
    }
    return this.#homes.get(nameOf(who));
  }

  async newPage(site = this.#sites[0]): Promise<Page> {
    if (!this.#browser || !site) throw new Error('The arena has not started.');
    const page = await this.#browser.newPage();
    await page.goto(site.origin);
    return page;
  }

  /** Serves stock candle and the memory probe. */
  provideStock(): Promise<void> {
    return addStock(this.#code);
  }

  /** Serves what `who` needs, building, fetching and converting it if need be. */
  async provide(who: Contestant): Promise<void> {
    if (who.engine === 'stock candle') await this.provideStock();
    const setup = setupOf(who);
    const { model } = setup.preset;
    const given = this.weights && join(this.weights, basename(model.modelId));
    this.data.set(`/models/${model.modelId}/`, await fetchModel(model));
    if (who.engine === 'Transformers.js') {
      this.data.set(`/onnx/${model.modelId}/`, given ?? (await toOnnx(model)));
    } else if (who.engine !== 'inbrowser') {
      const type = `${who.dtype}_0` as const;
      this.data.set(ggufUrl(setup), given ? `${given}-${type}.gguf` : await toGguf(model, type));
    }
  }

  /** Loads `who` in a new page. */
  async open(who: Contestant, { site, ...extras }: Extras & { site?: Site } = {}): Promise<Session> {
    await this.provide(who);
    const page = await this.newPage(site ?? (await this.#homeOf(who)));
    const load = (): Promise<void> =>
      page.evaluate((setup) => stopwatch.open(setup), { ...setupOf(who), ...extras });
    await load();
    const answer: Session['answer'] = (job) => page.evaluate((job) => stopwatch.answer(job), job);
    return {
      answer,
      oneAfterAnother: (...args) => page.evaluate((args) => stopwatch.oneAfterAnother(...args), args),
      atOnce: (...args) => page.evaluate((args) => stopwatch.atOnce(...args), args),
      countTokens: (messages) => page.evaluate((messages) => stopwatch.countTokens(messages), messages),
      async forget() {
        // The peers are run without a cache of prompts.
        if (who.engine !== 'inbrowser') return;
        await page.evaluate(() => stopwatch.forgetContext());
        await answer(EVICT);
      },
      reload: () => page.reload().then(load),
      close: () => page.close(),
    };
  }

  /** The page of `who`, which stays open between rounds. A new one first runs `warmUp`. */
  async session(who: Contestant, warmUp?: Job): Promise<Session> {
    let session = this.#sessions.get(nameOf(who));
    if (!session) {
      session = await this.open(who);
      this.#sessions.set(nameOf(who), session);
      if (warmUp) await session.answer(warmUp);
    }
    return session;
  }

  /** Closes the page of `who`. */
  async dismiss(who: Contestant): Promise<void> {
    await this.#sessions.get(nameOf(who))?.close();
    this.#sessions.delete(nameOf(who));
  }

  async close(): Promise<void> {
    await this.#browser?.close();
    for (const site of this.#sites) site.close();
    rmSync(this.#folder, { recursive: true, force: true });
  }
}
