// A Web Lock that can be stolen, and a channel on which its holder's heartbeats are heard.
import type { FolderLock } from './device.ts';

/** An answer of the lock manager that took longer may date from before the tab was frozen. */
const FRESH_MS = 2000;
/** By this time, every tab has heard a new holder's heartbeat. */
const HEARD_MS = 5000;

export interface WebLock extends Omit<FolderLock, 'write' | 'keepOnly'> {
  /** Rejects unless the lock is held. Tabs freeze between tasks, so the next statement has it too. */
  confirm(): Promise<void>;
  /** Runs `change` if the lock is held, and puts off a release until it has ended. */
  guard(change: () => Promise<void>): Promise<void>;
}

/** Takes a lock without waiting, and keeps it `until`. Resolves with a test of whether it is held. */
function request(name: string, steal: boolean, until: Promise<unknown>): Promise<() => boolean> {
  return new Promise((resolve, reject) => {
    let held = false;
    const hold = (lock: Lock | null): unknown => {
      held = lock !== null;
      resolve(() => held);
      return lock && until;
    };
    // The request also rejects later, when the lock is stolen.
    navigator.locks.request(name, steal ? { steal } : { ifAvailable: true }, hold).catch((error) => {
      held = false;
      reject(error);
    });
  });
}

export function openWebLock(name: string, closed: AbortSignal): WebLock {
  const channel = new BroadcastChannel(name);
  let held = (): boolean => false;
  let heard: string | undefined;
  let changing: Promise<unknown> = Promise.resolve();
  channel.onmessage = ({ data }) => {
    heard = String(data);
  };
  const released = new Promise((resolve) => {
    closed.addEventListener('abort', () => {
      channel.close();
      resolve(changing);
    });
  });
  const isHeld = (): boolean => held() && !closed.aborted;

  // The lock manager answers in order, so the news of a theft comes before the answer to a query.
  async function confirm(): Promise<void> {
    let asked: number;
    do {
      asked = Date.now();
      await navigator.locks.query();
    } while (Date.now() - asked > FRESH_MS);
    if (!isHeld()) throw new Error('another tab has taken over the folder');
  }

  // Two that wait find a holder stalled at the same moment, and the second would rob the first. So a
  // thief keeps others off until its heartbeats are heard. It may freeze too, so they give way only once.
  let gaveWay = false;
  async function maySteal(): Promise<boolean> {
    const heardBy = new Promise((resolve) => setTimeout(resolve, HEARD_MS));
    const isFirst = await request(`${name}/stealing`, gaveWay, heardBy);
    gaveWay = !isFirst();
    return !gaveWay;
  }

  return {
    async tryAcquire(steal) {
      if (steal && !(await maySteal())) return false;
      held = await request(name, steal, released);
      return held();
    },
    isHeld,
    sendHeartbeat: (text) => void (isHeld() && channel.postMessage(text)),
    lastHeartbeat: () => heard,
    confirm,
    guard(change) {
      const changed = confirm().then(change);
      changing = changed.catch(() => {});
      return changed;
    },
  };
}
