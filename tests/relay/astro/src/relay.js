import { createAstroRoutes } from 'inbrowser/adapters/astro';
import { openaiCompatModelClient } from 'inbrowser/providers/openai-compat';
import { createMemoryJobStore, createRelay } from 'inbrowser/relay';

const factory = (options) => openaiCompatModelClient({ ...options, baseUrl: process.env.UPSTREAM });
const relay = createRelay({
  store: createMemoryJobStore(),
  providers: { mock: { factory, keyless: true } },
  limits: { maxReadersPerJob: 4 },
});

export const { start, stream, cancel } = createAstroRoutes(relay, { jobIdParam: 'job' });
