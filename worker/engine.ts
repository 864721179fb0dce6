// The packaged worker. Its first message makes it an engine's host, or one of an engine's threads.
import { listen, parentPort } from '#device';
import type { Assets, PlainOptions } from '../pkg/src/local/assets.ts';
import { directEngine } from '../pkg/src/local/direct-engine.ts';
import { hostEngine } from '../pkg/src/local/host.ts';
import { type Serve, serveModel } from '../pkg/src/local/model.ts';

const parent = parentPort();

listen(parent, (message) => {
  if ((message as Serve).kind === 'serve') serveModel(message as Serve, parent);
});

hostEngine<PlainOptions & { assets: Assets }>(
  parent,
  (options) => directEngine(options, options, options.assets),
  (options) => options.assets.engine,
);
