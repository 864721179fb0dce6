// createRelay's options, and their two halves for the core: data, and functions.
import type { Hooks, KeyRule, Limits, NormalizedRequest, Settings } from '../../wasm/relay.js';
import type { ModelClientFactory } from '../contract.ts';
import { refuse } from './core.ts';
import type { JobStore } from './stores.ts';

/** The operator's key for a provider, or a function that finds it for each job. */
export type ApiKeySource =
  string | ((context: { req: NormalizedRequest; request: Request }) => string | Promise<string>);

/** A provider with rules of its own. */
export interface ProviderEntry {
  /** Called once per job. */
  factory: ModelClientFactory;
  /** Callers need no key. */
  keyless?: boolean;
  /** The only models that callers may ask for. */
  models?: readonly string[];
  /** For a provider whose key is a server's address, such as Ollama: the addresses allowed. */
  allowedUrls?: readonly string[];
}

/** `console` fits. No record holds a key, a prompt or an answer. */
export type RelayLogger = Partial<
  Record<'info' | 'warn' | 'error', (message: string, fields: { jobId?: string; detail: string }) => void>
>;

export interface RelayOptions {
  /** Where jobs are logged. */
  store: JobStore;
  /** The providers, by the name that clients send. */
  providers: Record<string, ModelClientFactory | ProviderEntry>;
  /** The providers whose key is the operator's. For any other, callers bring their own. */
  apiKeys?: Record<string, ApiKeySource>;
  /** The caller's id, or null for a 401. With it, only a job's owner can read or cancel the job. */
  authorize?(request: Request): string | null | undefined | Promise<string | null | undefined>;
  /** Lets callers spend the operator's keys without `authorize`, where middleware guards the routes. */
  allowAnonymous?: boolean;
  /** If set, the `Host` names that are served beside loopback's. `[]` suits a relay on localhost. */
  allowedHosts?: readonly string[];
  /** What the relay refuses to exceed. */
  limits?: Limits;
  /** The path that `fetch` expects `/job` under. Default: `/api/inference`. */
  basePath?: string;
  /** Default: warnings and errors go to the console. */
  logger?: RelayLogger;
}

/** What the package's own factories say about themselves. */
type MarkedFactory = ModelClientFactory & { subscription?: boolean; allowedUrls?: readonly string[] };

/** Throws now for what must stop a server from starting. The core checks the rest when it loads. */
export function splitOptions(options: RelayOptions): { settings: string; hooks: Hooks } {
  const { providers, authorize, allowedHosts, basePath, limits } = options;
  const logger: RelayLogger = options.logger ?? { warn: console.warn, error: console.error };
  const allowAnonymous = options.allowAnonymous === true;
  const requireGuard = (name: string): void => {
    if (authorize || allowAnonymous) return;
    refuse(
      `Anyone who reaches this relay could spend your money through the provider "${name}". Identify ` +
        'callers with `authorize`, or set `allowAnonymous: true` if middleware guards the routes.',
    );
  };
  const apiKeys = new Map(Object.entries(options.apiKeys ?? {}));
  const factories = new Map<string, MarkedFactory>();

  const rules = Object.entries(providers ?? {}).map(([name, given]) => {
    const entry = typeof given === 'function' ? { factory: given } : given;
    const factory: MarkedFactory = entry?.factory;
    if (typeof factory !== 'function') refuse(`Fix \`providers.${name}\`: it must be a ModelClientFactory.`);
    factories.set(name, factory);
    let key: KeyRule = entry.keyless ? 'optional' : 'caller';
    if (factory.subscription) key = 'subscription';
    if (apiKeys.has(name)) key = 'server';
    if (key === 'server' || key === 'subscription') requireGuard(name);
    return [name, { key, models: entry.models, allowedUrls: entry.allowedUrls ?? factory.allowedUrls }];
  });
  if (rules.length === 0) refuse('Fix `providers`: name at least one.');
  if (!options.store?.open) refuse('Fix `store`: use createMemoryJobStore() or createRedisJobStore(client).');
  for (const [name, source] of apiKeys) {
    if (!factories.has(name)) refuse(`Fix \`apiKeys.${name}\`: there is no provider of that name.`);
    if (!source) refuse(`Fix \`apiKeys.${name}\`: it is empty. Is its environment variable set?`);
  }

  const settings: Settings = {
    providers: Object.fromEntries(rules),
    authorize: Boolean(authorize),
    allowAnonymous,
    allowedHosts,
    basePath,
    limits,
  };
  const hooks: Hooks = {
    chat(body, signal) {
      const { provider, model, apiKey, ...request }: NormalizedRequest = JSON.parse(body);
      const client = (factories.get(provider) as ModelClientFactory)({ apiKey, model });
      // A wrapped factory has lost its mark, but its clients have not.
      if (client.subscription) requireGuard(provider);
      return client.chat(request, signal);
    },
    async apiKey(body, request) {
      const req: NormalizedRequest = JSON.parse(body);
      const source = apiKeys.get(req.provider);
      return typeof source === 'function' ? source({ req, request }) : source;
    },
    authorize: async (request) => authorize?.(request),
    log: (level, message, jobId, detail) => logger[level]?.(message, jobId ? { jobId, detail } : { detail }),
  };
  return { settings: JSON.stringify(settings), hooks };
}
