import { startChat } from './chat.ts';
import { resetEngine } from './device.ts';
import { startExtract } from './extract.ts';
import { startPicker } from './picker.ts';

startPicker();
startChat();
startExtract();
void resetEngine();
void navigator.serviceWorker?.register('/service-worker.js');
