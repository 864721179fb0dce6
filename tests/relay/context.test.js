// Whose call is it? Many users at once, each known to the app only by its `AsyncLocalStorage`.
import assert from 'node:assert/strict';
import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { withFallback, withRetry } from 'inbrowser';
import { createRelayModelClient, createResumableClient } from 'inbrowser/client';
import { openaiCompatModelClient } from 'inbrowser/providers/openai-compat';
import { createMemoryJobStore, createRedisJobStore, createRelay } from 'inbrowser/relay';
import { createClient } from 'redis';
import { until } from '../../scripts/processes.ts';
import { collect } from '../support/loopback.js';
import { scripted, startUpstream } from '../support/upstream.js';
import { redis, startRedis } from './servers.js';
import { answer, gist, text, USAGE } from './wire.js';

const START_URL = 'http://localhost/api/inference/job';
const USERS = Array.from({ length: 30 }, (_, index) => `user${index}`);

const session = new AsyncLocalStorage();
const everyone = (act) => Promise.all(USERS.map((user, index) => session.run(user, act, user, index)));

/** `check(place, user)` notes that a callback ran for `user`, and whether the session was another's. */
function witness() {
  const [places, strays] = [new Set(), []];
  const check = (place, user) => {
    places.add(place);
    if (session.getStore() !== user) strays.push(`${place} of ${user} ran as ${session.getStore()}`);
  };
  return { check, places, strays };
}

async function connectRedis(t) {
  const server = await startRedis();
  const client = await createClient({ url: server.url }).connect();
  t.after(() => client.destroy());
  t.after(() => server.kill());
  return client;
}

const stores = {
  memory: () => createMemoryJobStore(),
  Redis: async (t) => createRedisJobStore(await connectRedis(t)),
};
const wrappers = [(client) => client, withRetry, (client) => withFallback(withRetry(client), client)];

for (const [name, openStore] of Object.entries(stores)) {
  describe(`on ${name}`, { skip: name === 'Redis' && redis.skip }, () => {
    test('every callback runs in the context of its own request, on a cold relay and a warm one', async (t) => {
      const { check, places, strays } = witness();
      const [owners, logged] = [new Map(), []];
      let open = 0;

      // The model's name is the user's, so that each callback knows whose it is without the session.
      const factory = ({ model: user, apiKey }) => {
        check('factory', user);
        async function* chat(_, signal) {
          open++;
          const aborted = new Promise((stop) =>
            signal.addEventListener('abort', () => stop(check('abort', user))),
          );
          try {
            for (const piece of [apiKey, 'b', 'c']) {
              check('step', user);
              yield text(piece);
              await sleep(USERS.indexOf(user) % 4);
            }
            if (USERS.indexOf(user) % 2) await aborted;
            yield USAGE;
          } finally {
            check('finally', user);
            open--;
          }
        }
        return wrappers[USERS.indexOf(user) % 3]({ chat });
      };
      const relay = createRelay({
        store: await openStore(t),
        providers: { mine: factory },
        apiKeys: { mine: ({ req }) => check('apiKeys', req.model) ?? `key of ${session.getStore()}` },
        authorize: (request) => check('authorize', request.headers.get('x-user')) ?? session.getStore(),
        logger: { info: (_, { jobId }) => logged.push([jobId, session.getStore()]) },
      });

      for (const _ of ['cold', 'warm']) {
        await everyone(async (user, index) => {
          const client = createResumableClient({
            startUrl: START_URL,
            headers: () => check('headers', user) ?? { 'x-user': user },
            async fetchImpl(url, init) {
              check('fetchImpl', user);
              const response = await relay.fetch(new Request(url, init));
              if (response.status === 201) owners.set((await response.clone().json()).jobId, user);
              return response;
            },
          });
          const model = createRelayModelClient(client, { provider: 'mine', model: user });
          const events = [];
          // Every other user stops the answer, which cancels its job.
          for await (const event of model.chat({ messages: [{ role: 'user', text: 'hi' }] })) {
            if (events.push(event) === 3 && index % 2) break;
          }
          assert.deepEqual(gist(events), [`key of ${user}`, 'b', 'c', ...(index % 2 ? [] : ['usage'])]);
        });
        await until(() => open === 0 && logged.length === 2 * owners.size);
      }
      await relay.stop();
      for (const [jobId, user] of logged) assert.equal(user, owners.get(jobId));
      assert.deepEqual([strays, places.size, owners.size], [[], 8, 60]);
    });
  });
}

test("a provider's own `fetch` runs in its caller's context", async (t) => {
  const upstream = await startUpstream();
  t.after(upstream.close);
  const { check, places, strays } = witness();
  const { fetch } = globalThis;
  t.mock.method(globalThis, 'fetch', (request) => {
    check('fetch', request.headers.get('authorization').replace('Bearer ', ''));
    return fetch(request);
  });
  await everyone(async (apiKey) => {
    const model = openaiCompatModelClient({ model: 'small', apiKey, baseUrl: upstream.origin });
    assert.deepEqual(await collect(model.chat(scripted({ count: 2 }))), answer(2));
  });
  assert.deepEqual([strays, [...places]], [[], ['fetch']]);
});

test("the store's shared writes run in no user's context", { skip: redis.skip }, async (t) => {
  const [client, writers] = [await connectRedis(t), new Set()];
  const evalSha = (hash, call) => {
    if (call.arguments[0] === 'append') writers.add(session.getStore());
    return client.evalSha(hash, call);
  };
  const chat = () => ReadableStream.from([USAGE]);
  const relay = createRelay({
    store: createRedisJobStore({ evalSha, eval: client.eval.bind(client) }),
    providers: { mock: { factory: () => ({ chat }), keyless: true } },
  });
  const fetchImpl = (url, init) => relay.fetch(new Request(url, init));
  await everyone(() =>
    collect(createResumableClient({ startUrl: START_URL, fetchImpl }).stream(scripted({}))),
  );
  await relay.stop();
  assert.deepEqual([...writers], [undefined]);
});

test('a `Request` that is passed twice keeps the `context` of each call', async () => {
  const callers = [];
  const authorize = (_, user) => callers.push(user) && user;
  const relay = createRelay({ store: createMemoryJobStore(), providers: { mine() {} }, authorize });
  const request = new Request('http://localhost/');
  await Promise.all(USERS.map((context) => relay.handleCancel(request, { jobId: 'absent', context })));
  assert.deepEqual(callers, USERS);
});
