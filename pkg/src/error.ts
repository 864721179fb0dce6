import type { ErrorCode } from './contract.ts';

/** An `Error` with one of the package's codes. */
export type CodedError = Error & { code: ErrorCode };

export function codedError(code: ErrorCode, message: string, options?: ErrorOptions): CodedError {
  return Object.assign(new Error(message, options), { code });
}
