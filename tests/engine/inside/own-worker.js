// A user's worker, which installs its host late, with a factory of its own.
import { createEngine, hostEngineInWorker } from '/pkg/dist/local.js';

await new Promise((resolve) => setTimeout(resolve, 300));
const host = hostEngineInWorker(self, {
  factory: (options) => createEngine({ ...options, contextWindow: 99 }),
});
addEventListener('message', ({ data }) => data === 'unhost' && host.dispose());
