// What is wrong with createRelay's options must stop a server as it starts, before any WebAssembly
// is here. No message repeats a value, which might be a key in the wrong place.
import type { Limits } from '../../wasm/relay.js';
import { refuse } from './core.ts';

/** A test of a value, and what it asks for. */
type Rule = readonly [holds: (value: unknown) => boolean, wanted: string];

/** A rule for each of `Options`. */
export type Rules<Options> = Record<keyof Options, Rule>;

const whole = (least: number, most: number): Rule => [
  (value) => Number.isInteger(value) && Number(value) >= least && Number(value) <= most,
  `a whole number from ${least} to ${most}`,
];
const text = (pattern: RegExp, wanted: string): Rule => [
  (value) => typeof value === 'string' && pattern.test(value),
  wanted,
];
const listOf = ([holds, wanted]: Rule): Rule => [
  (value) => Array.isArray(value) && value.every(holds),
  `a list of ${wanted}`,
];
const ofType = (type: string, wanted: string): Rule => [(value) => typeof value === type, wanted];

const COUNT = /* @__PURE__ */ whole(0, 2 ** 32 - 1);
const TIME = /* @__PURE__ */ whole(1, 100 * 365 * 24 * 3_600_000);
export const FLAG: Rule = /* @__PURE__ */ ofType('boolean', 'true or false');
export const FUNCTION: Rule = /* @__PURE__ */ ofType('function', 'a function');
export const OBJECT: Rule = /* @__PURE__ */ ofType('object', 'an object');
export const STRINGS: Rule = /* @__PURE__ */ listOf(/* @__PURE__ */ ofType('string', 'strings'));
export const PATH: Rule = /* @__PURE__ */ text(/^(\/[\w/.~-]*)?$/, 'a plain path, such as /api/inference');
export const HOSTS: Rule = /* @__PURE__ */ listOf(
  /* @__PURE__ */ text(/^(\*\.)?[\w.:[\]-]+$/, 'names, such as app.example.com'),
);

export const LIMITS: Rules<Limits> = {
  maxBodyBytes: COUNT,
  maxBodyValues: COUNT,
  bodyMemoryBytes: COUNT,
  maxRunningJobs: COUNT,
  maxJobsPerOwner: COUNT,
  maxReadersPerJob: COUNT,
  maxLogBytes: COUNT,
  maxBufferBytes: COUNT,
  maxOutputTokens: /* @__PURE__ */ whole(1, 2 ** 32 - 1),
  maxJobMs: TIME,
  upstreamSilenceMs: TIME,
  retentionMs: TIME,
  leaseMs: TIME,
  pingMs: TIME,
  stallTimeoutMs: TIME,
  shutdownGraceMs: COUNT,
};

/** Throws for a value that breaks its rule, and for an unknown name, which would lift a limit or a guard. */
export function check(options: object, rules: Record<string, Rule>, prefix = ''): void {
  for (const [name, value] of Object.entries(options)) {
    const rule = Object.hasOwn(rules, name) ? rules[name] : undefined;
    const [holds, wanted] = rule ?? refuse(`Fix \`${prefix}${name}\`: there is no such option.`);
    if (value != null && !holds(value)) refuse(`Fix \`${prefix}${name}\`: it must be ${wanted}.`);
  }
}
