/**
 * The default `installLifecycle`. It cuts the connection when the tab turns visible, comes online
 * or returns from the back-forward cache, since a connection often dies unnoticed in between.
 * Outside a browser it does nothing.
 */
export function installBrowserLifecycle(): (abortCurrentConnection: () => void) => () => void {
  return (cut) => {
    const listening = new AbortController();
    const { signal } = listening;
    const page: Document | undefined = globalThis.document;
    page?.addEventListener('visibilitychange', () => page.visibilityState === 'visible' && cut(), { signal });
    globalThis.addEventListener?.('online', () => cut(), { signal });
    globalThis.addEventListener?.('pageshow', (event) => event.persisted && cut(), { signal });
    return () => listening.abort();
  };
}

/** Calls back when a pending cancel must leave at once: the page is going, or the network is back. */
export function watchPage(send: () => void): () => void {
  const listening = new AbortController();
  for (const type of ['pagehide', 'online']) globalThis.addEventListener?.(type, () => send(), listening);
  // A cancel that the app makes as the page goes is too late to hear of it.
  if (globalThis.event?.type === 'pagehide') send();
  return () => listening.abort();
}

/** A site's tabs share the browser's connections. A server's runtime has no limit on them. */
function openChannel(): BroadcastChannel | undefined {
  return 'isSecureContext' in globalThis ? new BroadcastChannel('inbrowser.make-way') : undefined;
}

/** Has every stream of this site connect again, so that a request that waits for a connection gets one. */
export function makeWay(): void {
  const channel = openChannel();
  channel?.postMessage(null);
  channel?.close();
}

/** Calls `cut` whenever a tab or a worker calls `makeWay`. */
export function onMakeWay(cut: () => void): () => void {
  const channel = openChannel();
  channel?.addEventListener('message', () => cut());
  return () => channel?.close();
}
