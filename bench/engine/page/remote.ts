// Peers with no worker of their own get one, as they would in an app.
import type { Batch, Counts, Job, Open, Runner, Setup } from './runner.ts';

type Call = { setup: Setup } | { job: Job } | { batch: Batch };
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
  return {
    answer: (job, onToken) => call({ job }, onToken) as Promise<Counts>,
    answerBatch: (batch, onToken) => call({ batch }, onToken) as Promise<Counts[]>,
  };
}

/** In a worker: answers `connect`. */
export function host(open: Open): void {
  const reply = (message: Reply): void => self.postMessage(message);
  const onToken = (): void => reply('token');
  let runner: Runner;
  self.onmessage = async ({ data }: MessageEvent<Call>) => {
    try {
      if ('setup' in data) runner = await open(data.setup);
      if ('batch' in data) reply({ result: await runner.answerBatch?.(data.batch, onToken) });
      else reply({ result: 'job' in data && (await runner.answer(data.job, onToken)) });
    } catch (error) {
      reply({ error: String(error) });
    }
  };
}
