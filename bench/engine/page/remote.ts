// Peers with no worker of their own get one, as they would in an app.
import type { Counts, Job, Open, Runner, Setup } from './runner.ts';

type Call = { setup: Setup } | { job: Job };
type Reply = 'token' | { result: unknown } | { error: string };

/** Starts the worker at `url`, which calls `host`. */
export async function connect(url: string, setup: Setup): Promise<Runner> {
  const worker = new Worker(url, { type: 'module' });
  const call = (message: Call, onToken?: () => void): Promise<unknown> =>
    new Promise((resolve, reject) => {
      worker.onerror = ({ message }) => reject(new Error(`${url}: ${message}`));
      worker.onmessage = ({ data }: MessageEvent<Reply>) => {
        if (data === 'token') onToken?.();
        else if ('error' in data) reject(new Error(data.error));
        else resolve(data.result);
      };
      worker.postMessage(message);
    });
  await call({ setup });
  return { answer: (job, onToken) => call({ job }, onToken) as Promise<Counts> };
}

/** In a worker: answers `connect`. */
export function host(open: Open): void {
  const reply = (message: Reply): void => self.postMessage(message);
  let runner: Runner;
  self.onmessage = async ({ data }: MessageEvent<Call>) => {
    try {
      if ('setup' in data) runner = await open(data.setup);
      reply({ result: 'job' in data && (await runner.answer(data.job, () => reply('token'))) });
    } catch (error) {
      reply({ error: String(error) });
    }
  };
}
