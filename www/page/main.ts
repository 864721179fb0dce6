import { startChat } from './chat.ts';
import { loadIfCached, modelChosen } from './device.ts';
import { startExtract } from './extract.ts';
import { startPicker } from './picker.ts';

startPicker();
startChat();
startExtract();
void modelChosen.then(loadIfCached);
void navigator.serviceWorker?.register('/service-worker.js');
