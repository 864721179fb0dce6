// Formatting, lints and types, for all Rust and JavaScript. Needs a built package.
import { run } from './shell.ts';

const strict = ['--', '--deny', 'warnings'];
run('cargo', ['fmt', '--all', '--check']);
run('cargo', ['clippy', '--workspace', '--all-targets', ...strict]);
run('cargo', ['clippy', '--workspace', '--lib', '--target', 'wasm32-unknown-unknown', ...strict]);
run('biome', ['ci', '--error-on-warnings']);
run('tsc', ['--project', '.']);
