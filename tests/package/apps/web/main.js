import { ask } from './ask.js';

const options = Object.fromEntries(new URLSearchParams(location.search));
ask(location.hash.slice(1), options).then((report) => document.querySelector('output').append(report));
