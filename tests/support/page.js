// A blank page in Chromium that can import the built package.
import { readFile } from 'node:fs/promises';
import { extname, join } from 'node:path';
import { after } from 'node:test';
import { launchChromium } from '../../scripts/browser.ts';
import { root } from '../../scripts/shell.ts';
import { serve } from './loopback.js';

const TYPES = { '.js': 'text/javascript', '.wasm': 'application/wasm' };

const PLAIN_HOST = 'plain.test';

const browsers = new Map();
after(async () => {
  for (const launching of browsers.values()) await (await launching).close();
});

/** A loopback `origin` under a name that makes its pages plain http, with none of a secure context's APIs. */
export const plainHttp = (origin) => origin.replace('127.0.0.1', PLAIN_HOST);

/** Answers with pkg/ under `/pkg/`, `files` (path → text), and a blank page everywhere else. */
export async function serveFile(response, request, files) {
  const { pathname } = new URL(request.url, 'http://localhost');
  const body =
    files[pathname] ?? (pathname.startsWith('/pkg/') ? await readFile(join(root, pathname)) : undefined);
  response.writeHead(200, { 'content-type': TYPES[extname(pathname)] ?? 'text/html; charset=utf-8' });
  response.end(body ?? '<!doctype html><body>');
}

/** A server for `serveFile`. */
export function serveSite(t, files = {}) {
  return serve(t, (response, request) => serveFile(response, request, files));
}

/** Opens `url` in a fresh profile, until test `t` ends. An uncaught error in the page fails the test. */
export async function openPage(t, url, { backForwardCache = false } = {}) {
  if (!browsers.has(backForwardCache)) {
    const args = [`--host-resolver-rules=MAP ${PLAIN_HOST} 127.0.0.1`];
    browsers.set(backForwardCache, launchChromium(args, { backForwardCache }));
  }
  const context = await (await browsers.get(backForwardCache)).newContext();
  const errors = [];
  context.on('weberror', (report) => errors.push(report.error()));
  t.after(async () => {
    await context.close();
    if (errors.length > 0) throw errors[0];
  });
  const page = await context.newPage();
  await page.goto(url);
  return page;
}
