/** The element that the page's HTML is known to have. */
export function find<Found extends Element = HTMLElement>(
  selector: string,
  within: ParentNode = document,
): Found {
  const element = within.querySelector<Found>(selector);
  if (!element) throw new Error(`The page has no ${selector}`);
  return element;
}

/** A new copy of a `<template>`'s element. */
export function stamp(selector: string): HTMLElement {
  return document.importNode(find('*', find<HTMLTemplateElement>(selector).content), true);
}

/** Calls `run` when `form` is submitted. Until that ends, its button is a Stop that aborts the signal. */
export function stoppable(form: HTMLFormElement, run: (signal: AbortSignal) => Promise<void>): Stoppable {
  const button = find('[type=submit]', form);
  const label = button.textContent;
  let running: AbortController | undefined;

  async function start(work: typeof run): Promise<void> {
    running = new AbortController();
    [button.textContent, form.noValidate] = ['Stop', true];
    form.classList.add('busy');
    try {
      await work(running.signal);
    } finally {
      running = undefined;
      [button.textContent, form.noValidate] = [label, false];
      form.classList.remove('busy');
    }
  }
  form.addEventListener('submit', (event) => {
    event.preventDefault();
    if (running) running.abort();
    else void start(run);
  });
  // The second click of a double click would undo the first.
  button.addEventListener('click', (event) => event.detail > 1 && event.preventDefault());
  form.addEventListener('keydown', (event) => event.key === 'Escape' && running?.abort());
  return { start, stop: () => running?.abort(), isBusy: () => running !== undefined };
}

export interface Stoppable {
  /** Runs other work under the same button. */
  start(work: (signal: AbortSignal) => Promise<void>): Promise<void>;
  stop(): void;
  isBusy(): boolean;
}
