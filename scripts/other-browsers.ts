// Firefox and WebKit as Debian ships them. Playwright cannot drive those, so each only opens a URL.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export interface OtherBrowser {
  name: string;
  /** The programs that must be installed. */
  needs: readonly string[];
  /** Opens `url` in a fresh profile, and resolves with the function that ends the browser. */
  open(url: string): Promise<() => Promise<void>>;
}

/** Keeps Firefox from asking anything of the internet. */
const FIREFOX_PREFERENCES = {
  'network.proxy.type': 1,
  'network.proxy.http': '127.0.0.1',
  'network.proxy.http_port': 9,
  'network.proxy.ssl': '127.0.0.1',
  'network.proxy.ssl_port': 9,
  'network.proxy.failover_direct': false,
  'network.proxy.allow_bypass': false,
  'network.dns.disabled': true,
  'network.captive-portal-service.enabled': false,
  'network.connectivity-service.enabled': false,
  'datareporting.policy.dataSubmissionEnabled': false,
  'termsofuse.bypassNotification': true,
};

/** What Safari has and WebKit's GTK port leaves off: shared memory, and storage. */
const SAFARI_THREADS = { JSC_useSharedArrayBuffer: '1' };
const SAFARI_FEATURES = '--features=+StorageAPI,+FileSystem,+AccessHandle,+FileSystemWritableStream';

async function start(command: (home: string) => string[]): Promise<() => Promise<void>> {
  const home = mkdtempSync(join(tmpdir(), 'inbrowser-profile-'));
  const [program = '', ...args] = command(home);
  // In a group of its own, so that its helper processes end with it.
  const browser = spawn(program, args, {
    env: { ...process.env, HOME: home, ...SAFARI_THREADS },
    stdio: 'ignore',
    detached: true,
  });
  const exited = once(browser, 'exit');
  await once(browser, 'spawn');
  return async () => {
    if (browser.pid && browser.exitCode === null) process.kill(-browser.pid);
    await exited;
    rmSync(home, { recursive: true, force: true, maxRetries: 10 });
  };
}

function miniBrowser(): string {
  const architecture = readdirSync('/usr/lib').find((name) => name.endsWith('-linux-gnu'));
  return `/usr/lib/${architecture}/webkit2gtk-4.1/MiniBrowser`;
}

export const otherBrowsers: readonly OtherBrowser[] = [
  {
    name: 'Firefox',
    needs: ['firefox-esr'],
    open: (url) =>
      start((home) => {
        const lines = Object.entries(FIREFOX_PREFERENCES).map(
          (pair) => `user_pref(${JSON.stringify(pair).slice(1, -1)});\n`,
        );
        writeFileSync(join(home, 'user.js'), lines.join(''));
        return ['firefox-esr', '--headless', '--no-remote', '--profile', home, url];
      }),
  },
  {
    name: 'WebKit',
    needs: ['WebKitWebDriver', 'xvfb-run'],
    open: (url) => start(() => ['xvfb-run', '--auto-servernum', miniBrowser(), SAFARI_FEATURES, url]),
  },
];
