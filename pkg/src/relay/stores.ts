import type * as wasm from '../../wasm/relay.js';
import { refuse } from './core.ts';

/** Where a relay logs its jobs. Make one with `createMemoryJobStore` or `createRedisJobStore`. */
export interface JobStore {
  /** For `createRelay`, once its WebAssembly has loaded. */
  open(module: typeof wasm): wasm.StoreCore;
}

/**
 * Jobs in this process's memory: they are gone when it exits, and no other process sees them.
 * Past `maxBytes` (default: 256 MB) finished jobs go first, and then new ones get a 429.
 */
export function createMemoryJobStore({ maxBytes }: { maxBytes?: number } = {}): JobStore {
  if (maxBytes !== undefined && !(maxBytes >= 1 && maxBytes <= 2 ** 31)) {
    refuse('Fix `maxBytes`: it must be a number of bytes, up to 2 GB.');
  }
  let store: wasm.StoreCore | undefined;
  return { open: ({ StoreCore }) => (store ??= StoreCore.memory(maxBytes)) };
}

/** A client or cluster of node-redis. */
export interface NodeRedisClient {
  eval(script: string, options: { keys: string[]; arguments: string[] }): Promise<unknown>;
  evalSha(sha1: string, options: { keys: string[]; arguments: string[] }): Promise<unknown>;
}

/** A client or cluster of ioredis. */
export interface IoRedisClient {
  eval(script: string, keyCount: number, ...keysAndArgs: string[]): Promise<unknown>;
  evalsha(sha1: string, keyCount: number, ...keysAndArgs: string[]): Promise<unknown>;
}

/**
 * Jobs in Redis or Valkey, for any number of relays. It sends short scripts over the app's own
 * client, which it never blocks, duplicates or closes.
 */
export function createRedisJobStore(client: NodeRedisClient | IoRedisClient): JobStore {
  // Other clients have ioredis's `evalsha` too, with other arguments.
  if (typeof client?.eval !== 'function' || !('evalSha' in client || 'defineCommand' in client)) {
    refuse(
      'Give createRedisJobStore a node-redis or ioredis client. @upstash/redis is neither: connect one ' +
        "of those to the database's rediss:// URL.",
    );
  }
  const send = (by: 'hash' | 'source', script: string, key: string, args: string[]): Promise<unknown> =>
    'evalsha' in client
      ? client[by === 'hash' ? 'evalsha' : 'eval'](script, 1, key, ...args)
      : client[by === 'hash' ? 'evalSha' : 'eval'](script, { keys: [key], arguments: args });
  return {
    open({ StoreCore }) {
      const script = StoreCore.redisScript();
      const hash = sha1(script);
      return StoreCore.redis(async (key, args) =>
        send('hash', await hash, key, args).catch((error: unknown) => {
          if (!String(error).includes('NOSCRIPT')) throw error;
          return send('source', script, key, args);
        }),
      );
    },
  };
}

async function sha1(text: string): Promise<string> {
  const digest = await crypto.subtle.digest('SHA-1', new TextEncoder().encode(text));
  return Array.from(new Uint8Array(digest), (byte) => byte.toString(16).padStart(2, '0')).join('');
}
