// Answers a turn. In every mode, the answer comes from one `ModelClient`.
import { type ModelClient, type ModelErrorEvent, withFallback } from 'inbrowser';
import { createEngineModelClient } from 'inbrowser/local';
import { currentEngine, currentModel, modelChosen, wasStopped } from './device.ts';
import { dropOldTurns, messagesFor } from './history.ts';
import { RELAY_MODEL } from './models.ts';
import { relayModel } from './relay.ts';
import { type Place, saveSession, type Turn } from './session.ts';
import { speedometer } from './speed.ts';
import { showTurn } from './turns.ts';

const TOO_LONG = 'This message is too long for the model. Send a shorter one.';

function update(turn: Turn, change: Partial<Turn>): void {
  Object.assign(turn, change);
  saveSession();
  showTurn(turn);
}

/** `client`, given only the history that may go to `place`, and noting on `turn` when it is the one asked. */
function placed(turn: Turn, place: Place, model: string, client: ModelClient): ModelClient {
  return {
    ...client,
    chat(request, signal) {
      update(turn, { source: { place, model } });
      return client.chat({ ...request, messages: messagesFor(turn, place) }, signal);
    },
  };
}

async function clientFor(turn: Turn): Promise<ModelClient> {
  // An answer that has begun goes on where it began.
  const mode = turn.request || turn.answer ? turn.source?.place : turn.pending;
  const relay = placed(
    turn,
    'relay',
    RELAY_MODEL.name,
    relayModel(turn, (change) => update(turn, change)),
  );
  if (mode === 'relay') return relay;

  await modelChosen;
  const local = createEngineModelClient(currentEngine(), undefined, { waitForLoad: mode !== 'both' });
  const device = placed(turn, 'device', currentModel().name, local);
  return mode === 'both' ? withFallback(device, relay) : device;
}

/** Shows one answer as it arrives, and resolves to its error, if it has one. */
async function read(turn: Turn, signal: AbortSignal): Promise<ModelErrorEvent | undefined> {
  // A replay's pace says nothing about the model's.
  const speed = speedometer({ timed: !turn.request && !turn.jobId });
  let text = '';
  const client = await clientFor(turn);
  // The messages depend on where the turn runs, so `placed` fills them in.
  for await (const event of client.chat({ messages: [] }, signal)) {
    if (event.kind === 'error') return event;
    if (event.kind === 'text') {
      text += event.text;
      // After a reload the same text comes again: the relay replays it, and the device's models are greedy.
      update(turn, { answer: turn.answer.startsWith(text) ? turn.answer : text, note: speed.tick() });
    }
    if (event.kind === 'usage') {
      const { promptTokens, outputTokens } = event.usage;
      // Saved with the end of the turn.
      [turn.tokens, turn.note] = [promptTokens + outputTokens, speed.total(outputTokens, event.finishReason)];
    }
  }
}

/** Answers a pending turn, or carries on with one that a reload interrupted. */
export async function answer(turn: Turn, signal: AbortSignal): Promise<void> {
  const noJob = { request: undefined, jobId: undefined, error: undefined };
  update(turn, { error: undefined });
  let failure = await read(turn, signal);
  // Only the model can count tokens, and it refuses a prompt that is too long before doing any work.
  while (failure?.code === 'context_overflow' && dropOldTurns(turn)) {
    update(turn, noJob);
    failure = await read(turn, signal);
  }
  const ending: Partial<Turn> = { ...noJob, pending: undefined };
  if (failure && wasStopped(failure)) ending.note = 'Stopped';
  else ending.error = failure?.code === 'context_overflow' ? TOO_LONG : failure?.message;
  update(turn, ending);
}
