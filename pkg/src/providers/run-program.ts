import type { Invocation } from '../../wasm/providers.js';

const MAX_STDERR_LENGTH = 1 << 16;

/** How a program ended. `status` is null if a signal ended it. */
interface Exit {
  status: number | null;
  stderr: string;
}

/** Runs a program, and yields its stdout and then its exit. `signal` kills it. */
export async function* runProgram(run: Invocation, signal: AbortSignal): AsyncGenerator<Uint8Array | Exit> {
  // An import would break the bundlers of pages that share a module with their server.
  if (!globalThis.process?.getBuiltinModule) throw new Error('only Node can start a program');
  const { spawn } = process.getBuiltinModule('node:child_process');
  const { once } = process.getBuiltinModule('node:events');
  const { mkdir, mkdtemp, rm, writeFile } = process.getBuiltinModule('node:fs/promises');
  const { basename, join, resolve } = process.getBuiltinModule('node:path');

  const folder = await mkdtemp(join(process.getBuiltinModule('node:os').tmpdir(), 'inbrowser-'));
  try {
    const cwd = join(folder, 'work');
    await Promise.all([mkdir(cwd), writeFile(join(folder, 'system.txt'), run.system)]);
    signal.throwIfAborted();
    // A relative path means relative to this process, not to the empty folder.
    const program = basename(run.program) === run.program ? run.program : resolve(run.program);
    const env = Object.fromEntries([...run.inherited.map((name) => [name, process.env[name]]), ...run.env]);
    const child = spawn(program, run.args, { cwd, env });
    signal.addEventListener('abort', () => child.kill('SIGKILL'));
    const closed = new Promise<number | null>((settle) => child.on('close', settle));
    await once(child, 'spawn');

    let stderr = '';
    child.stderr.setEncoding('utf8').on('data', (text: string) => {
      if (stderr.length < MAX_STDERR_LENGTH) stderr += text;
    });
    // A program that exits without reading says why on stderr.
    child.stdin.on('error', () => {}).end(run.stdin);
    yield* child.stdout;
    yield { status: await closed, stderr };
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
