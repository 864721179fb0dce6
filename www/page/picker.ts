// The choice of the example, of where answers run, and of the device's model.
import { cacheEntry, cacheEvents, chooseModel, currentModel, deleteModel } from './device.ts';
import { find, stamp } from './dom.ts';
import { downloadBytes, formatBytes, MODELS, type Model } from './models.ts';
import { saveSession, session } from './session.ts';

/** Ties the radio buttons called `name` to the session, and to an attribute that the styles read. */
function keepChoice<Name extends 'view' | 'mode'>(name: Name): void {
  document.body.dataset[name] = session[name];
  for (const radio of document.querySelectorAll<HTMLInputElement>(`[name=${name}]`)) {
    radio.checked = radio.value === session[name];
    radio.addEventListener('change', () => {
      session[name] = radio.value as (typeof session)[Name];
      document.body.dataset[name] = radio.value;
      saveSession();
    });
  }
}

export function startPicker(): void {
  keepChoice('view');
  keepChoice('mode');
  find('#models').append(...MODELS.map(modelRow));
}

function modelRow(model: Model): HTMLElement {
  const row = stamp('#model-row');
  const [radio, remove] = [find<HTMLInputElement>('input', row), find('button', row)];
  find('b', row).textContent = model.name;
  find('small', row).textContent = `${model.note} · ${formatBytes(downloadBytes(model))} download`;
  remove.ariaLabel = `Delete ${model.name}`;

  radio.checked = model === currentModel();
  radio.addEventListener('change', () => void chooseModel(model));
  remove.addEventListener('click', () => {
    radio.focus();
    void deleteModel(model);
  });
  cacheEvents.addEventListener('change', () => {
    const cached = cacheEntry(model);
    radio.checked = model === currentModel();
    remove.hidden = !cached;
    find('.cached', row).textContent = cached
      ? `${cached.complete ? 'Cached' : 'Partly cached'} · ${formatBytes(cached.bytes)}`
      : '';
  });
  return row;
}
