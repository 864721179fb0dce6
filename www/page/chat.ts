// The chat. In every mode, its answer comes from one `ModelClient`.
import { type ModelClient, type ModelMessage, withFallback } from 'inbrowser';
import { createEngineModelClient } from 'inbrowser/local';
import { currentEngine, currentModel, isCached, wasStopped } from './device.ts';
import { find, stoppable } from './dom.ts';
import { RELAY_MODEL } from './models.ts';
import { relayModel, resumedModel } from './relay.ts';
import { saveSession, session, type Turn } from './session.ts';
import { speedometer } from './speed.ts';
import { clearTurns, showTurn } from './turns.ts';

const form = find<HTMLFormElement>('#composer');
const input = find<HTMLTextAreaElement>('textarea', form);

/** `client`, noting on `turn` when it is the one that answers. */
function signed(turn: Turn, source: Turn['source'], client: ModelClient): ModelClient {
  return {
    ...client,
    chat(request, signal) {
      turn.source = source;
      showTurn(turn, true);
      return client.chat(request, signal);
    },
  };
}

async function clientFor(turn: Turn): Promise<ModelClient> {
  const keepJob = (jobId: string): void => {
    turn.jobId = jobId;
    saveSession();
  };
  const relay = signed(turn, { place: 'relay', model: RELAY_MODEL.name }, relayModel(keepJob));
  if (session.mode === 'relay') return relay;

  // A cached model is worth the moment that it takes to load: the relay may be out of reach.
  const waitForLoad = session.mode === 'device' || (await isCached());
  const local = createEngineModelClient(currentEngine(), undefined, { waitForLoad });
  const device = signed(turn, { place: 'device', model: currentModel().name }, local);
  return session.mode === 'device' ? device : withFallback(device, relay);
}

function messagesUpTo(turn: Turn): ModelMessage[] {
  const earlier = session.turns.filter((other) => other !== turn && other.answer !== '');
  return [
    ...earlier.flatMap(({ question, answer }): ModelMessage[] => [
      { role: 'user', text: question },
      { role: 'assistant', text: answer },
    ]),
    { role: 'user', text: turn.question },
  ];
}

async function answer(turn: Turn, client: ModelClient, signal: AbortSignal): Promise<void> {
  // A replay's pace says nothing about the model's.
  const speed = speedometer({ timed: turn.jobId === undefined });
  turn.answer = '';
  showTurn(turn, true);
  for await (const event of client.chat({ messages: messagesUpTo(turn) }, signal)) {
    if (event.kind === 'text') [turn.answer, turn.note] = [turn.answer + event.text, speed.tick()];
    if (event.kind === 'usage') turn.note = speed.total(event.usage.outputTokens, event.finishReason);
    if (event.kind === 'error' && wasStopped(event)) turn.note = 'Stopped';
    else if (event.kind === 'error') turn.error = event.message;
    showTurn(turn, true);
  }
  turn.jobId = undefined;
  showTurn(turn, false);
  saveSession();
}

export function startChat(): void {
  const work = stoppable(form, async (signal) => {
    const turn: Turn = { question: input.value.trim(), answer: '' };
    input.value = '';
    if (turn.question === '') return;
    session.turns.push(turn);
    showTurn(turn, true);
    await answer(turn, await clientFor(turn), signal);
  });
  const send = (): void => void (work.isBusy() || form.requestSubmit());

  input.addEventListener('keydown', (event) => {
    if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    send();
  });
  for (const idea of document.querySelectorAll('.idea')) {
    idea.addEventListener('click', () => {
      input.value = idea.textContent;
      input.focus();
      send();
    });
  }
  find('#new-chat').addEventListener('click', () => {
    work.stop();
    session.turns = [];
    saveSession();
    clearTurns();
    input.focus();
  });

  for (const turn of session.turns) showTurn(turn, false);
  const last = session.turns.at(-1);
  const jobId = last?.jobId;
  if (jobId) void work.start((signal) => answer(last, resumedModel(jobId), signal));
}
