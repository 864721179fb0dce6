/** Describes an answer's length and speed, from its first token on. */
export interface Speedometer {
  /** After each piece of text, which is one token but for characters that take several. */
  tick(): string;
  /** At the end, with the model's own count. */
  total(tokens: number, finishReason?: string): string;
}

export function speedometer({ timed }: { timed: boolean } = { timed: true }): Speedometer {
  let [pieces, started] = [0, 0];
  function describe(tokens: number): string {
    const seconds = (performance.now() - started) / 1000;
    const rate = timed && pieces > 2 ? ` · ${Math.round((tokens - 1) / seconds)} tokens/s` : '';
    return `${tokens} ${tokens === 1 ? 'token' : 'tokens'}${rate}`;
  }
  return {
    tick() {
      started ||= performance.now();
      return describe(++pieces);
    },
    total: (tokens, finishReason) =>
      describe(tokens) + (finishReason === 'length' ? ' · cut at the limit' : ''),
  };
}
