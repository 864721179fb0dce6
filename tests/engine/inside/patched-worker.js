import './flaws.js';
import '/pkg/dist/inbrowser/worker.js';
