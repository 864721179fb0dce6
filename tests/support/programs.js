import { findProgram } from '../../scripts/programs.ts';

/**
 * Looks up a server that a suite needs. Pass `skip` to `describe` or `test`: it says why the suite
 * did not run. In CI a missing program is a failure.
 */
export function needProgram(name) {
  const path = findProgram(name);
  if (!path && process.env.CI) throw new Error(`${name} is not installed, and CI skips nothing`);
  return { path, skip: path ? false : `${name} is not installed` };
}
