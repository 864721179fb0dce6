// The chat's controls.
import { answer } from './answer.ts';
import { find, stoppable } from './dom.ts';
import { addTurn, isPrivate } from './history.ts';
import { keepField, saveSession, session, type Turn } from './session.ts';
import { clearTurns, showTurn } from './turns.ts';

const form = find<HTMLFormElement>('#composer');
const input = find<HTMLTextAreaElement>('#message');
const newChat = find<HTMLButtonElement>('#new-chat');
const privacy = find('#privacy');

/** A turn that is still running is not in the count that the visitor agrees to. */
const shareable = (): Turn[] => session.turns.filter((turn) => isPrivate(turn) && !turn.pending);

function showControls(): void {
  // Disabled rather than hidden, so that it never moves under a pointer that was aimed at Send.
  newChat.disabled = session.turns.length === 0;
  const kept = shareable().length;
  privacy.hidden = kept === 0;
  const turns = kept === 1 ? '1 turn' : `${kept} turns`;
  find('.text', privacy).textContent = `The relay will not see ${turns} from this device.`;
}

async function run(turn: Turn, signal: AbortSignal): Promise<void> {
  showControls();
  await answer(turn, signal);
  showControls();
}

export function startChat(): void {
  const setInput = keepField(input);
  const work = stoppable(form, async (signal) => {
    const question = input.value.trim();
    const turn = question && addTurn(question);
    setInput('');
    if (turn) await run(turn, signal);
  });

  input.addEventListener('keydown', (event) => {
    if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (!work.isBusy()) form.requestSubmit();
  });
  for (const idea of document.querySelectorAll('.idea')) {
    idea.addEventListener('click', () => {
      input.focus();
      if (!work.isBusy()) void work.start((signal) => run(addTurn(idea.textContent), signal));
    });
  }
  newChat.addEventListener('click', () => {
    work.stop();
    session.turns = [];
    saveSession();
    clearTurns();
    showControls();
    input.focus();
  });
  find('button', privacy).addEventListener('click', () => {
    for (const turn of shareable()) turn.shared = true;
    saveSession();
    showControls();
    input.focus();
  });

  for (const turn of session.turns) showTurn(turn);
  showControls();
  const last = session.turns.at(-1);
  if (last?.pending) void work.start((signal) => run(last, signal));
}
