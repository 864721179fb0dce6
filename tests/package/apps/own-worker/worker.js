import { hostEngineInWorker } from 'inbrowser/local';

hostEngineInWorker(self);
