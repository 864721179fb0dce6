// The packaged worker. Its first message makes it an engine's host, or one of an engine's threads.
import { listen, parentPort } from '#device';
import type { Assets, PlainOptions } from '../pkg/src/local/assets.ts';
import { hostEngine } from '../pkg/src/local/host.ts';
import { serveModel, type Work } from '../pkg/src/local/model.ts';
import type { Serve } from '../pkg/src/local/threads.ts';

const parent = parentPort();

listen(parent, (message) => {
  const { kind, port } = message as Serve;
  if (kind === 'serve') listen(port, (work) => serveModel(work as Work, port));
});

hostEngine<PlainOptions & { assets: Assets }>(parent, ({ assets, ...options }) => ({ options, assets }));
