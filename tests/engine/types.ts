// Compiled, never run: an engine of the user's own may leave out the newer methods.
import { createEngineModelClient, type Engine, hostEngineInWorker } from 'inbrowser/local';

declare const own: Omit<Engine, 'prefill' | 'forgetContext'>;

createEngineModelClient(own);
hostEngineInWorker(self, { factory: () => own });
