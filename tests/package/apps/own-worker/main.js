import { connectWorkerEngine } from 'inbrowser/local';
import { ask } from './ask.js';

const worker = new Worker(new URL('./worker.js', import.meta.url), { type: 'module' });
const report = ask(location.hash.slice(1), {}, (engine) => connectWorkerEngine({ worker, engine }));
report.then((text) => document.querySelector('output').append(text));
