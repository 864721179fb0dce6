// The transcript. All that a user or a model wrote goes in as `textContent`.
import { find, stamp } from './dom.ts';
import type { Turn } from './session.ts';

const PLACES = { device: 'On this device', relay: 'Through the relay' };

/** A reader who is this near the end is following the answer. */
const FOLLOWING_PX = 48;

const [log, scroller] = [find('#log'), find('#transcript')];
const rows = new WeakMap<Turn, HTMLElement>();

function droppedNotice({ dropped, answer }: Turn): string {
  if (!dropped || answer === '') return '';
  const turns = dropped === 1 ? 'turn' : `${dropped} turns`;
  return `The chat is too long for the model, so this answer leaves out its first ${turns}.`;
}

/** Adds a turn to the transcript, or brings it up to date. */
export function showTurn(turn: Turn): void {
  let following = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < FOLLOWING_PX;
  let row = rows.get(turn);
  if (!row) {
    row = log.appendChild(stamp('#turn'));
    rows.set(turn, row);
    find('.question', row).textContent = turn.question;
    following = true;
  }
  const { answer, source, note, error = '', pending } = turn;
  row.ariaBusy = String(pending !== undefined);
  find('.dropped', row).textContent = droppedNotice(turn);
  row.dataset.place = source?.place;
  find('.answer', row).textContent = answer;
  find('.error', row).textContent = error;
  find('.place', row).textContent = source ? PLACES[source.place] : '';
  find('.note', row).textContent = [source?.model, note].filter(Boolean).join(' · ');
  if (following) scroller.scrollTop = scroller.scrollHeight;
}

export function clearTurns(): void {
  log.replaceChildren();
}
