// Compiled, never run: the adapters and the store fit the real libraries' types.
import type { APIContext, APIRoute } from 'astro';
import express from 'express';
import { createAstroRoutes } from 'inbrowser/adapters/astro';
import { createExpressHandlers } from 'inbrowser/adapters/express';
import { ollamaModelClient } from 'inbrowser/providers/ollama';
import { createRedisJobStore, createRelay } from 'inbrowser/relay';
import { Cluster, Redis } from 'ioredis';
import { createClient, createCluster } from 'redis';

[new Redis(), new Cluster([]), createCluster({ rootNodes: [] })].map(createRedisJobStore);

const relay = createRelay({
  store: createRedisJobStore(createClient()),
  providers: { ollama: ollamaModelClient },
  // @ts-expect-error A message has no `content`, which only a typed `req` can tell.
  apiKeys: { ollama: ({ req }) => req.messages[0]?.content },
  limits: { maxJobMs: 1000 },
});

const { store, providers } = { store: createRedisJobStore(createClient()), providers: {} };
const byExpress = createRelay({ store, providers, authorize: (_, req: express.Request) => req.ip });
const byAstro = createRelay({ store, providers, authorize: (_, astro: APIContext) => astro.clientAddress });
createExpressHandlers(byExpress);
createAstroRoutes(byAstro);
// @ts-expect-error The context is Express's.
byExpress.fetch(new Request(''), { context: 'ada' });

express().get('/:id', createExpressHandlers(relay).stream);
createAstroRoutes(relay).stream satisfies APIRoute;
