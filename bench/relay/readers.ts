// The load generator's side of a job.
import { request } from 'node:http';
import { connect, type Socket } from 'node:net';
import { json } from 'node:stream/consumers';
import { MARK, type Plan } from './source.ts';

/** Starts a job, and resolves to the URL of its stream. */
export function startJob(url: string, plan: Plan): Promise<URL> {
  const body = {
    provider: 'paced',
    model: 'paced',
    messages: [{ role: 'user', text: JSON.stringify(plan) }],
  };
  const options = { method: 'POST', headers: { 'content-type': 'application/json' } };
  return new Promise((resolve, reject) => {
    const sent = request(url, options, async (response) => {
      const { jobId, streamUrl, error } = (await json(response)) as Record<string, string>;
      return error ? reject(new Error(error)) : resolve(new URL(streamUrl ?? `${url}/${jobId}/stream`));
    });
    sent.on('error', reject).end(JSON.stringify(body));
  });
}

const buffer = Buffer.alloc(1 << 16);
const mark = MARK.charCodeAt(0);

/** Opens a stream on a bare socket, which is light enough to outrun the servers. `onEvent` gets each index. */
export function read(url: URL, onEvent: (index: number) => void): Promise<Socket> {
  return new Promise((resolve, reject) => {
    let [answered, index] = [false, 0];
    const callback = (size: number): boolean => {
      if (!answered) {
        const status = buffer.toString('latin1', 9, 12);
        status === '200' ? resolve(socket) : reject(new Error(`${url} answered ${status}`));
        answered = true;
      }
      for (let at = 0; at < size; at++) if (buffer[at] === mark) onEvent(index++);
      return true;
    };
    const socket = connect({ host: url.hostname, port: Number(url.port), onread: { buffer, callback } });
    socket
      .on('error', reject)
      .write(`GET ${url.pathname}${url.search} HTTP/1.1\r\nHost: ${url.host}\r\n\r\n`);
  });
}

/** Reads a stream until it has given `count` events. */
export function readAll(url: URL, count: number): Promise<void> {
  return new Promise((resolve, reject) => {
    const opened = read(url, (index) => {
      if (index === count - 1) opened.then((socket) => resolve(void socket.resetAndDestroy()));
    });
    opened.catch(reject);
  });
}

/** Runs `work` for each index below `count`, `width` at a time. */
export async function inLanes<T>(
  count: number,
  width: number,
  work: (index: number) => Promise<T>,
): Promise<T[]> {
  const results: T[] = [];
  let next = 0;
  const lane = async (): Promise<void> => {
    while (next < count) results.push(await work(next++));
  };
  await Promise.all(Array.from({ length: width }, lane));
  return results;
}
