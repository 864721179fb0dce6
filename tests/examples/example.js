import { root } from '../../scripts/shell.ts';
import { bin, exec } from '../package/project.js';

/** Checks the JSDoc types of an example's files against the installed package. */
export function typeCheck(project, ...files) {
  const options = ['--noEmit', '--strict', '--checkJs', '--module', 'nodenext', '--target', 'es2022'];
  return exec(project, bin(root, 'tsc'), ...options, ...files);
}
