// The choice of where answers run, and of the device's model.
import { cacheEntry, cacheEvents, currentModel, deleteModel, resetEngine } from './device.ts';
import { find, stamp } from './dom.ts';
import { downloadBytes, formatBytes, MODELS, type Model } from './models.ts';
import { type Mode, saveSession, session } from './session.ts';

export function startPicker(): void {
  const modes = find('#modes');
  document.body.dataset.mode = session.mode;
  find<HTMLInputElement>(`[value=${session.mode}]`, modes).checked = true;
  modes.addEventListener('change', ({ target }) => {
    session.mode = (target as HTMLInputElement).value as Mode;
    document.body.dataset.mode = session.mode;
    saveSession();
  });
  find('#models').append(...MODELS.map(modelRow));
}

function modelRow(model: Model): HTMLElement {
  const row = stamp('#model-row');
  const [radio, remove] = [find<HTMLInputElement>('input', row), find('button', row)];
  find('b', row).textContent = model.name;
  find('small', row).textContent = `${model.note} · ${formatBytes(downloadBytes(model))} download`;
  remove.ariaLabel = `Delete ${model.name}`;

  radio.checked = model === currentModel();
  radio.addEventListener('change', () => {
    session.model = model.name;
    saveSession();
    void resetEngine();
  });
  remove.addEventListener('click', () => {
    radio.focus();
    void deleteModel(model);
  });
  cacheEvents.addEventListener('change', () => {
    const cached = cacheEntry(model);
    remove.hidden = !cached;
    find('.cached', row).textContent = cached
      ? `${cached.complete ? 'Cached' : 'Partly cached'} · ${formatBytes(cached.bytes)}`
      : '';
  });
  return row;
}
