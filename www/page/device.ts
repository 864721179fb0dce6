// The engine on this device, and the line that shows how far it has loaded.
import {
  type CachedModel,
  createWorkerEngine,
  deleteCachedModel,
  type Engine,
  type LoadProgress,
  listCachedModels,
} from 'inbrowser/local';
import { find } from './dom.ts';
import { DEFAULT_MODEL, downloadBytes, formatBytes, MODELS, type Model } from './models.ts';
import { saveSession, session } from './session.ts';

const LAST_MODEL_KEY = 'inbrowser-demo-model';

const WAITING = { offline: 'offline', network: 'reconnecting', server: 'server busy' };

const line = find('#device');
const status = find('[role=status]', line);
const percent = find('.percent', line);
const bar = find<HTMLProgressElement>('progress', line);
const button = find('button', line);

let engine: Engine | undefined;
let cache: CachedModel[] = [];
let kernels = '';

/** Fires `change` when a model has come onto the device, or gone. */
export const cacheEvents = new EventTarget();

/** Resolves once the tab has its model. A new tab takes the last one chosen, unless only another is cached. */
export const modelChosen: Promise<void> = readCache().then(() => {
  const last = currentModel();
  const cached = cacheEntry(last) ? last : MODELS.findLast((model) => cacheEntry(model)?.complete);
  session.model ??= (cached ?? last).name;
});

export function currentModel(): Model {
  const chosen = session.model ?? localStorage.getItem(LAST_MODEL_KEY);
  return MODELS.find(({ name }) => name === chosen) ?? DEFAULT_MODEL;
}

/** Switches this tab to `model`, and remembers it for new tabs. */
export function chooseModel({ name }: Model): Promise<void> {
  session.model = name;
  saveSession();
  localStorage.setItem(LAST_MODEL_KEY, name);
  return resetEngine();
}

export function cacheEntry({ preset }: Model): CachedModel | undefined {
  return cache.find(({ model }) => model.modelId === preset.model.modelId);
}

/** The current model's engine. It downloads nothing until it is used. */
export function currentEngine(): Engine {
  if (engine) return engine;
  engine = createWorkerEngine({ ...currentModel().preset, weightsBaseUrl: '/models', onLoadProgress });
  engine.on('state', (state) => {
    showState();
    if (state !== 'loading') void readCache();
  });
  return engine;
}

/** Frees the engine, and loads the current model if that takes no download. */
async function resetEngine(meanwhile?: () => Promise<unknown>): Promise<void> {
  const old = engine;
  engine = undefined;
  await old?.dispose();
  await meanwhile?.();
  await loadIfCached();
}

export async function loadIfCached(): Promise<void> {
  if (await isCached()) load();
}

/** Whether the user ended an answer: by Stop, or by pausing, changing or deleting its model. */
export function wasStopped({ code }: { code?: string }): boolean {
  return code === 'aborted' || code === 'disposed';
}

export async function deleteModel(model: Model): Promise<void> {
  const remove = (): Promise<boolean> => deleteCachedModel(model.preset);
  await (model === currentModel() ? resetEngine(remove) : remove().then(readCache));
}

/** Whether the current model loads with no download. */
async function isCached(): Promise<boolean> {
  await readCache();
  return cacheEntry(currentModel())?.complete === true;
}

/** A cache that cannot be read counts as empty. Loading a model then says what is wrong. */
async function readCache(): Promise<void> {
  cache = await listCachedModels().catch(() => []);
  cacheEvents.dispatchEvent(new Event('change'));
  if (!engine || engine.state === 'idle') showState();
}

function load(): void {
  currentEngine()
    .ensureReady()
    .catch((error: Error & { code?: string }) => {
      if (error.code !== 'disposed') status.textContent = error.message;
    });
}

function onLoadProgress(progress: LoadProgress): void {
  if (progress.phase === 'init') {
    const simd = progress.backend === 'simd' ? 'SIMD' : 'relaxed SIMD';
    kernels = `${simd} · ${progress.threads} ${progress.threads === 1 ? 'thread' : 'threads'}`;
  }
  if (progress.phase === 'fetch') {
    bar.value = progress.fraction;
    const waiting = progress.waiting ? ` · ${WAITING[progress.waiting]}` : '';
    percent.textContent = `${Math.floor(progress.fraction * 100)}%${waiting}`;
  }
}

function showState(): void {
  const [model, state] = [currentModel(), engine?.state ?? 'idle'];
  const [cached, size] = [cacheEntry(model), formatBytes(downloadBytes(model))];
  const idle = cached
    ? [`${model.name} is partly here`, 'Resume']
    : [`${model.name} is a ${size} download, once`, 'Download'];
  const [text = '', action = ''] = {
    idle: cached?.complete ? [`${model.name} is on this device`, 'Load'] : idle,
    loading: cached?.complete ? [`Loading ${model.name}`] : [`Downloading ${model.name} (${size})`, 'Pause'],
    ready: [`${model.name} is ready · ${kernels}`],
    error: [`${model.name} did not load. ${engine?.error?.message ?? ''}`, 'Retry'],
    disposed: [],
  }[state];
  line.dataset.state = state;
  [status.textContent, button.textContent, percent.textContent] = [text, action, ''];
  button.hidden = action === '';
  bar.hidden = state !== 'loading' || cached?.complete === true;
  bar.value = 0;
}

button.addEventListener('click', () => (engine?.state === 'loading' ? void resetEngine() : load()));
