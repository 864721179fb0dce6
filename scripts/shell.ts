import { spawnSync } from 'node:child_process';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';

/** The checkout. */
export const root: string = fileURLToPath(new URL('..', import.meta.url));

/** Where downloaded tools, models and browsers live, so that clones share them. */
export const devCache: string = process.env.INBROWSER_DEV_CACHE ?? join(homedir(), '.cache', 'inbrowser-dev');

/** Cargo's output folder. */
export const targetDir: string = process.env.CARGO_TARGET_DIR ?? join(root, 'target');

const PATH = [join(devCache, 'tools', 'bin'), join(root, 'node_modules', '.bin'), process.env.PATH].join(
  delimiter,
);

/** Runs a program in the checkout, and throws if it fails. Its output goes to stderr unless `loud`. */
export function run(
  program: string,
  args: readonly string[],
  env: NodeJS.ProcessEnv = {},
  loud = false,
): void {
  const { status, error } = spawnSync(program, args, {
    cwd: root,
    env: { ...process.env, PATH, ...env },
    // `npm pack --json` runs the build, and its stdout must stay JSON.
    stdio: ['ignore', loud ? 1 : 2, 2],
  });
  if (status !== 0) throw new Error(`Failed: ${program} ${args.join(' ')}`, { cause: error });
}

/** What a program prints, or `undefined` if it is missing or fails. */
export function output(program: string, args: readonly string[]): string | undefined {
  const { status, stdout } = spawnSync(program, args, {
    cwd: root,
    env: { ...process.env, PATH },
    encoding: 'utf8',
  });
  return status === 0 ? stdout : undefined;
}
