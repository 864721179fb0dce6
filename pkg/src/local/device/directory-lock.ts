// Node has no Web Locks. To claim a folder, a process makes a directory of its own in `<folder>.lock`,
// and it holds the lock if that is the only one there.
//
// Every change is a rename into or out of that directory. So to steal the lock is to remove the holder's
// directory, by its name: the holder's next change then fails, and what it had half written is gone.
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmdirSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { mkdir, rename, rm, writeFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { dirname, join } from 'node:path';
import type { FolderLock } from './device.ts';

/** The result of `step`, or `undefined` where another process has removed or refilled its path. */
function unlessRaced<T>(step: () => T): T | undefined {
  try {
    return step();
  } catch (error) {
    if (['ENOENT', 'ENOTEMPTY', 'EEXIST'].includes((error as NodeJS.ErrnoException).code ?? '')) return;
    throw error;
  }
}

const list = (path: string): string[] => unlessRaced(() => readdirSync(path)) ?? [];

/** It tries twice, since a write that is under way may add its file in mid-removal. */
function removeTree(path: string): void {
  for (let tries = 0; tries < 2; tries++) unlessRaced(() => rmSync(path, { recursive: true, force: true }));
}

/** Where a process id means the same process: this machine, and on Linux this container. */
function processSpace(): string {
  const namespace = existsSync('/proc/self/ns/pid') ? readlinkSync('/proc/self/ns/pid') : '';
  return `${hostname()}-${namespace}`.replace(/\W/g, '-');
}

/** Whether the claim's process is known to be gone. Any other holder is judged by its heartbeats. */
function hasExited(claim: string): boolean {
  const [space, pid] = claim.split('.');
  try {
    return space === processSpace() && !process.kill(Number(pid), 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ESRCH';
  }
}

/** The lock of the directory `folder`. */
export function openDirectoryLock(folder: string, closed: AbortSignal): FolderLock {
  const claims = `${folder}.lock`;
  const mine = join(claims, [processSpace(), process.pid, crypto.randomUUID()].join('.'));
  const [heartbeat, scratch] = [join(mine, 'heartbeat'), join(mine, 'scratch')];
  let lastHeard: string[] = [];

  function withdraw(): void {
    try {
      removeTree(mine);
      rmdirSync(claims);
    } catch {
      // Another has a claim there, or there never was one. Whatever stays, the next holder removes.
    }
  }
  closed.addEventListener('abort', withdraw);

  return {
    async tryAcquire(steal) {
      closed.throwIfAborted();
      if (steal) lastHeard.forEach(removeTree);
      for (const claim of list(claims).filter(hasExited)) removeTree(join(claims, claim));
      if (list(claims).length > 0) return false;
      mkdirSync(dirname(folder), { recursive: true });
      unlessRaced(() => mkdirSync(mine, { recursive: true }));
      // Of two that claim at once, at least the later one sees the other.
      const alone = list(claims).length === 1 && existsSync(mine);
      if (!alone) withdraw();
      return alone;
    },
    isHeld: () => existsSync(mine),
    sendHeartbeat: (text) => writeFileSync(heartbeat, text),
    lastHeartbeat() {
      lastHeard = list(claims).map((name) => join(claims, name));
      const paths = lastHeard.map((claim) => join(claim, 'heartbeat')).filter(existsSync);
      return paths.map((path) => unlessRaced(() => readFileSync(path, 'utf8'))).find(Boolean);
    },
    async write(name, bytes) {
      await writeFile(scratch, bytes);
      await mkdir(folder, { recursive: true });
      await rename(scratch, join(folder, name));
    },
    async keepOnly(names) {
      for (const name of list(folder).filter((name) => !names.includes(name))) {
        await rename(join(folder, name), scratch);
        await rm(scratch, { recursive: true });
      }
      if (names.length === 0 && existsSync(mine)) unlessRaced(() => rmdirSync(folder));
    },
  };
}
