// JSON whose long numbers never change in silence. A plain `JSON.parse` rounds them to 17 digits.

const { rawJSON } = JSON as { rawJSON?(text: string): unknown };

const isRounded = (value: unknown): boolean => Number.isInteger(value) && !Number.isSafeInteger(value);

/** Parses a JSON Schema. What it throws is worded for the visitor. */
export function parseSchema(json: string): { properties?: object } {
  try {
    return JSON.parse(json, (key, value) => {
      // The answer would be held to the rounded number.
      if (![value].flat().some(isRounded) || /^(\d+|default|examples)$/.test(key)) return value;
      throw new RangeError(`A number in "${key}" is too long to be exact. Shorten it, or use a string.`);
    });
  } catch (cause) {
    throw cause instanceof SyntaxError ? new Error(`The schema is not JSON: ${cause.message}`) : cause;
  }
}

/** Indents `json`. In a browser that cannot keep a number's digits, it comes back as it is. */
export function formatJson(json: string): string {
  if (!rawJSON) return json;
  const keepDigits = (_key: string, value: unknown, context?: { source: string }): unknown =>
    typeof value === 'number' && context ? rawJSON(context.source) : value;
  return JSON.stringify(JSON.parse(json, keepDigits), null, 2);
}
