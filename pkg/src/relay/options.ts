// createRelay's options, and their two halves for the core: data, and functions.
import type { Hooks, KeyRule, Limits, NormalizedRequest, Settings } from '../../wasm/relay.js';
import type { ModelClientFactory, ModelEvent } from '../contract.ts';
import { check, FLAG, FUNCTION, HOSTS, LIMITS, OBJECT, PATH, type Rules, STRINGS } from './check.ts';
import { refuse } from './core.ts';
import type { JobStore } from './stores.ts';

/** The operator's key for a provider, or a function that finds it for each job. */
export type ApiKeySource<Context = unknown> =
  | string
  | ((job: { req: NormalizedRequest; request: Request; context: Context }) => string | Promise<string>);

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

/** `console` fits. The relay puts no key, prompt or answer in a record. */
export type RelayLogger = Partial<
  Record<'info' | 'warn' | 'error', (message: string, fields: { jobId?: string; detail: string }) => void>
>;

/** What a relay is made of. `Context` is what its server passes with each request. */
export interface RelayOptions<Context = unknown> {
  /** Where jobs are logged. */
  store: JobStore;
  /** The providers, by the name that clients send. */
  providers: Record<string, ModelClientFactory | ProviderEntry>;
  /** The providers whose key is the operator's. For any other, callers bring their own. An unset key throws. */
  apiKeys?: Record<string, ApiKeySource<Context> | undefined>;
  /**
   * The caller's id, or null for a 401. With it, only a job's owner can read or cancel the job.
   * `context` is Express's `req` or Astro's context, where a login's session is.
   */
  authorize?(
    request: Request,
    context: Context,
  ): string | null | undefined | Promise<string | null | undefined>;
  /** Lets callers spend the operator's keys without `authorize`. Whoever has a job's id can then read it. */
  allowAnonymous?: boolean;
  /**
   * The `Host` names that are served beside loopback's, such as `app.example.com` or `*.example.com`.
   * Without it and without `authorize`, other names get only the providers that need a caller's key.
   */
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

const OPTIONS: Rules<RelayOptions> = {
  store: OBJECT,
  providers: OBJECT,
  apiKeys: OBJECT,
  authorize: FUNCTION,
  allowAnonymous: FLAG,
  allowedHosts: HOSTS,
  limits: OBJECT,
  basePath: PATH,
  logger: OBJECT,
};
const ENTRY: Rules<ProviderEntry> = {
  factory: FUNCTION,
  keyless: FLAG,
  models: STRINGS,
  allowedUrls: STRINGS,
};

const unguarded = (name: string): string =>
  `Anyone who reaches this relay could spend your money through the provider "${name}". Identify ` +
  'callers with `authorize`, which also keeps their answers from each other. Or, if something else ' +
  'guards the routes, set `allowAnonymous: true`, and list their names in `allowedHosts`.';

/** Throws now for whatever is wrong, so that it stops a server from starting. */
export function splitOptions<Context>(options: RelayOptions<Context>): { settings: string; hooks: Hooks } {
  const { store, providers, authorize, allowedHosts, basePath, limits } = options;
  const logger: RelayLogger = options.logger ?? { warn: console.warn, error: console.error };
  const allowAnonymous = options.allowAnonymous === true;
  const mayPay = Boolean(authorize) || allowAnonymous;
  const apiKeys = new Map(Object.entries(options.apiKeys ?? {}));
  const factories = new Map<string, MarkedFactory>();

  const rules = Object.entries(providers ?? {}).map(([name, provider]) => {
    const entry = typeof provider === 'function' ? { factory: provider } : provider;
    if (typeof entry?.factory !== 'function')
      refuse(`Fix \`providers.${name}\`: it must be a ModelClientFactory.`);
    check(entry, ENTRY, `providers.${name}.`);
    const { factory, keyless, models, allowedUrls }: ProviderEntry & { factory: MarkedFactory } = entry;
    factories.set(name, factory);
    if ((factory.subscription || apiKeys.has(name)) && !mayPay) refuse(unguarded(name));
    const source = apiKeys.get(name);
    let key: KeyRule = keyless ? 'optional' : 'caller';
    if (factory.subscription) key = 'subscription';
    if (source) key = typeof source === 'string' ? { fixed: source } : 'server';
    return [name, { key, models, allowedUrls: allowedUrls ?? factory.allowedUrls }];
  });
  check(options, OPTIONS);
  check(limits ?? {}, LIMITS, 'limits.');
  if (rules.length === 0) refuse('Fix `providers`: name at least one.');
  if (!store?.open) refuse('Fix `store`: use createMemoryJobStore() or createRedisJobStore(client).');
  for (const [name, source] of apiKeys) {
    if (!factories.has(name)) refuse(`Fix \`apiKeys.${name}\`: there is no provider of that name.`);
    if (typeof source !== 'function' && !source?.trim?.())
      refuse(`Fix \`apiKeys.${name}\`: it is empty, or no string. Is its environment variable set?`);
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
    chat(body, signal, guarded) {
      const { provider, model, apiKey, ...request }: NormalizedRequest = JSON.parse(body);
      const client = (factories.get(provider) as ModelClientFactory)({ apiKey, model });
      // A wrapped factory has lost its mark, but its clients have not.
      if (client.subscription && !(mayPay && guarded)) return refusal(unguarded(provider));
      return client.chat(request, signal);
    },
    async apiKey(body, request, context: Context) {
      const req: NormalizedRequest = JSON.parse(body);
      const source = apiKeys.get(req.provider);
      return typeof source === 'function' && source({ req, request, context });
    },
    authorize: async (request, context: Context) => authorize?.(request, context),
    log: (level, message, jobId, detail) => logger[level]?.(message, jobId ? { jobId, detail } : { detail }),
  };
  return { settings: JSON.stringify(settings, (_, value) => value ?? undefined), hooks };
}

async function* refusal(message: string): AsyncIterable<ModelEvent> {
  yield { kind: 'error', code: 'bad_request', message };
}
