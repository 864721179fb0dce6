/** A new, unguessable `idempotencyKey`. Unlike `crypto.randomUUID`, it works on a plain-http page too. */
export function createIdempotencyKey(): string {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join('');
}
