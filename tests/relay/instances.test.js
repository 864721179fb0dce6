// Relays behind real nginx, alone and sharing Redis.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';
import { freePort, tempFolder, until } from '../../scripts/processes.ts';
import { needProgram } from '../support/programs.js';
import { byHand, scripted, startRelay, startUpstream } from '../support/relay.js';
import { testResuming } from './resuming.js';
import { nginx, redis, startNginx, startRedis } from './servers.js';
import { answer, follow, gist, replay, start, startWithCall } from './wire.js';

const upstream = await startUpstream();
after(upstream.close);

/** Runs the common cases through nginx. `launch` resolves to the `relays`, and any `stores`. */
function deployment(name, launch, { skip, more } = {}) {
  describe(`${name} behind nginx`, { skip: nginx.skip || skip }, () => {
    const site = {};
    before(async () => {
      Object.assign(site, { upstream, stores: [] }, await launch());
      site.relay = await startNginx(...site.relays);
    });
    after(() => Promise.all([site.relay, ...site.relays, ...site.stores].map((server) => server.kill())));
    testResuming(site);
    more?.(site);
  });
}

const relaysOn = (store, ...instances) =>
  Promise.all(instances.map(([kind, redisClient]) => startRelay(kind, { upstream, store, redisClient })));

deployment('two binaries on one SQLite file', async () => ({
  relays: await relaysOn(`sqlite:${join(tempFolder(), 'shared.db')}`, ['native'], ['native']),
}));

deployment(
  'the binary and createRelay on one Redis',
  async () => {
    const store = await startRedis();
    return { stores: [store], relays: await relaysOn(store.url, ['native'], ['js', 'redis']) };
  },
  {
    skip: redis.skip,
    more(site) {
      test('200 readers need no more than one Redis connection per relay', async () => {
        const jobs = [];
        for (let count = 0; count < 20; count++) jobs.push(await startWithCall(site.relay, upstream, byHand));
        const streams = await Promise.all(
          jobs.flatMap(({ job }) => Array.from({ length: 10 }, () => follow(job))),
        );
        for (const { call } of jobs) call.send('hello');
        for (const stream of streams) await stream.take(1);
        // The third is the one that asks.
        assert.match(site.stores[0].command('INFO', 'clients'), /^connected_clients:3\s/m);
        for (const { call } of jobs) call.finish();
        for (const stream of streams) assert.deepEqual(gist(await stream.toEnd()), ['hello', 'usage']);
      });

      test('once all jobs are over, every key has an expiry', () => {
        const [, keys, expiring] = site.stores[0]
          .command('INFO', 'keyspace')
          .match(/keys=(\d+),expires=(\d+)/);
        assert.equal(expiring, keys);
      });
    },
  },
);

deployment(
  'the binary, node-redis and ioredis on a Redis Cluster',
  async () => {
    const node = async () =>
      startRedis('--cluster-enabled', 'yes', '--cluster-port', String(await freePort()));
    const stores = [await node(), await node(), await node()];
    const addresses = stores.map(({ port }) => `127.0.0.1:${port}`);
    stores[0].command('--cluster', 'create', ...addresses, '--cluster-yes');
    await until(() => stores.every((store) => store.command('CLUSTER', 'INFO').includes('cluster_state:ok')));
    const url = `redis+cluster://${addresses[0]}`;
    return { stores, relays: await relaysOn(url, ['native'], ['js', 'redis'], ['js', 'ioredis']) };
  },
  {
    skip: redis.skip,
    more: (site) =>
      test('jobs spread over all nodes', () => {
        for (const store of site.stores) assert.notEqual(store.command('DBSIZE'), '0');
      }),
  },
);

const openssl = needProgram('openssl');

test('the binary reaches Redis over TLS, if it trusts the certificate', {
  skip: redis.skip || openssl.skip,
}, async (t) => {
  const [folder, port] = [tempFolder(), await freePort()];
  const [key, cert] = [join(folder, 'key.pem'), join(folder, 'cert.pem')];
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=redis'.split(' ');
  const extensions = ['-addext', 'subjectAltName=IP:127.0.0.1', '-addext', 'basicConstraints=CA:FALSE'];
  execFileSync(openssl.path, [...request, ...extensions, '-keyout', key, '-out', cert], { stdio: 'ignore' });
  const tls = [
    '--tls-port',
    String(port),
    '--tls-cert-file',
    cert,
    '--tls-key-file',
    key,
    '--tls-auth-clients',
    'no',
  ];
  const server = await startRedis(...tls, '--requirepass', 'hunter2');
  t.after(() => server.kill());

  const store = `rediss://:hunter2@127.0.0.1:${port}`;
  const untrusted = ({ message }) =>
    /Cannot open the store.*certificate/.test(message) && !/hunter2/.test(message);
  await assert.rejects(startRelay('native', { upstream, store }), untrusted);
  const relay = await startRelay('native', { upstream, store, env: { SSL_CERT_FILE: cert } });
  t.after(() => relay.stop());
  assert.deepEqual(await replay(await start(relay, scripted({ count: 3 }))), answer(3));
});
