// Runs a TypeScript file of this checkout, installing the npm dependencies first if need be.
import { execSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';

if (!existsSync(new URL('../node_modules/tsx', import.meta.url))) {
  execSync('npm ci --ignore-scripts --include=dev --no-audit --no-fund --dry-run=false', {
    cwd: new URL('..', import.meta.url),
    stdio: ['ignore', 2, 2],
  });
}
const { register } = await import('tsx/esm/api');
register();
const [script] = process.argv.splice(2, 1);
await import(pathToFileURL(resolve(String(script))).href);
