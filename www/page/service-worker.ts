// Keeps the page's files, so that it opens offline. The engine keeps the model itself.

/** The page's paths, which the build fills in. They hold hashes, so a new build is a new worker. */
declare const FILES: readonly string[];

interface WorkerEvent {
  request: Request;
  waitUntil(work: Promise<unknown>): void;
  respondWith(response: Promise<Response>): void;
}

declare const self: {
  addEventListener(type: 'install' | 'fetch', listener: (event: WorkerEvent) => void): void;
  skipWaiting(): Promise<void>;
};

const CACHE = 'inbrowser-demo-v1';
const isOurs = ({ url }: Request): boolean => FILES.includes(new URL(url).pathname);

async function keepFiles(): Promise<void> {
  const cache = await caches.open(CACHE);
  await cache.addAll(FILES);
  for (const request of await cache.keys()) if (!isOurs(request)) await cache.delete(request);
  await self.skipWaiting();
}

async function kept({ url }: Request): Promise<Response> {
  return (await caches.match(url, { ignoreSearch: true })) ?? Response.error();
}

self.addEventListener('install', (event) => event.waitUntil(keepFiles()));
self.addEventListener('fetch', (event) => {
  if (isOurs(event.request)) event.respondWith(fetch(event.request).catch(() => kept(event.request)));
});
