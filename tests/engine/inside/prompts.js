// Prompts of a chosen length. With SmolLM2 each digit is a token.

/** A system prompt of at least `tokens` tokens, which only those of the same `name` begin like. */
export const rules = (name, tokens) => ({
  role: 'system',
  text: `${name} is your name. Your codes are ${'0123456789'.repeat(tokens / 10)}.`,
});

/** A question behind such a prompt. */
export const behind = (name, tokens, text = 'What is your name?') => [
  rules(name, tokens),
  { role: 'user', text },
];
