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
