// createRelay's options, and their two halves for the core: data, and functions.
import type { Hooks, KeyRule, Limits, NormalizedRequest, Settings } from '../../wasm/relay.js';
import type { ModelClientFactory } from '../contract.ts';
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

/** `console` fits. No record holds a key, a prompt or an answer. */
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

/** A misspelt option would lift a limit or a guard. */
function refuseUnknown(rest: object, prefix = ''): void {
  for (const name of Object.keys(rest)) refuse(`Fix \`${prefix}${name}\`: there is no such option.`);
}

/** Throws now for what must stop a server from starting. The core checks the rest when it loads. */
export function splitOptions<Context>({
  store,
  providers,
  apiKeys: keys,
  authorize,
  allowAnonymous: anonymous,
  allowedHosts,
  basePath,
  limits,
  logger: given,
  ...rest
}: RelayOptions<Context>): { settings: string; hooks: Hooks } {
  refuseUnknown(rest);
  const logger: RelayLogger = given ?? { warn: console.warn, error: console.error };
  const allowAnonymous = anonymous === true;
  const requireGuard = (name: string): void => {
    if (authorize || allowAnonymous) return;
    refuse(
      `Anyone who reaches this relay could spend your money through the provider "${name}". Identify ` +
        'callers with `authorize`, which also keeps their answers from each other. Or, if something else ' +
        'guards the routes, set `allowAnonymous: true`.',
    );
  };
  const apiKeys = new Map(Object.entries(keys ?? {}));
  const factories = new Map<string, MarkedFactory>();

  const rules = Object.entries(providers ?? {}).map(([name, provider]) => {
    const entry = typeof provider === 'function' ? { factory: provider } : provider;
    if (typeof entry?.factory !== 'function')
      refuse(`Fix \`providers.${name}\`: it must be a ModelClientFactory.`);
    const { factory, keyless, models, allowedUrls, ...rest }: ProviderEntry & { factory: MarkedFactory } =
      entry;
    refuseUnknown(rest, `providers.${name}.`);
    factories.set(name, factory);
    let key: KeyRule = keyless ? 'optional' : 'caller';
    if (factory.subscription) key = 'subscription';
    if (apiKeys.has(name)) key = 'server';
    if (key === 'server' || key === 'subscription') requireGuard(name);
    return [name, { key, models, allowedUrls: allowedUrls ?? factory.allowedUrls }];
  });
  if (rules.length === 0) refuse('Fix `providers`: name at least one.');
  if (!store?.open) refuse('Fix `store`: use createMemoryJobStore() or createRedisJobStore(client).');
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
    async apiKey(body, request, context: Context) {
      const req: NormalizedRequest = JSON.parse(body);
      const source = apiKeys.get(req.provider);
      return typeof source === 'function' ? source({ req, request, context }) : source;
    },
    authorize: async (request, context: Context) => authorize?.(request, context),
    log: (level, message, jobId, detail) => logger[level]?.(message, jobId ? { jobId, detail } : { detail }),
  };
  return { settings: JSON.stringify(settings), hooks };
}
