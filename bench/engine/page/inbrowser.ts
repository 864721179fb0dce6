import type * as Local from '../../../pkg/src/local.ts';
import type { Open } from './runner.ts';

export const open: Open = async ({ preset, dtype, threads, plain, baseline, persistContext }) => {
  const { createWorkerEngine }: typeof Local = await import(
    `/${baseline ? 'baseline' : 'pkg'}/dist/local.js`
  );
  const wanted = `${plain ? 'simd' : 'relaxed-simd'} on ${threads}`;
  let got = 'nothing';
  const engine = createWorkerEngine({
    ...preset,
    dtype,
    threads,
    persistContext,
    weightsBaseUrl: '/models',
    workerUrl: plain ? '/plain-worker.js' : undefined,
    onLoadProgress(progress) {
      if (progress.phase === 'init') got = `${progress.backend} on ${progress.threads}`;
    },
  });
  await engine.ensureReady();
  if (got !== wanted) throw new Error(`The engine should run ${wanted}, but runs ${got}.`);

  return {
    countTokens: (messages) => engine.countTokens(messages),
    // An older build has no such method.
    forgetContext: async () => engine.forgetContext?.(),
    async answer({ messages, tokens, opts }, onToken) {
      let text = '';
      const settings = { maxNewTokens: tokens, temperature: 0, drafting: false, ...opts };
      for await (const event of engine.generate(messages, settings)) {
        if (event.kind === 'error') throw new Error(event.message);
        onToken();
        if (event.kind === 'token') text += event.text;
        if (event.kind === 'usage') return { ...event, text };
      }
      throw new Error('The answer had no usage.');
    },
  };
};
