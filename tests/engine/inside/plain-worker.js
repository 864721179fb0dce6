// A user's worker with no factory. It throws when asked to, and lives on.
import { hostEngineInWorker } from '/pkg/dist/local.js';

hostEngineInWorker(self);
addEventListener('message', ({ data }) => {
  if (data === 'throw') throw new Error('thrown on purpose');
});
