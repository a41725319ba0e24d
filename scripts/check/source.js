// Reading the project's files. TypeScript 7 has no stable API, so oxc does the parsing.
import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { posix } from 'node:path';
import { parseSync } from 'oxc-parser';

export function filesIn(folder, pattern) {
  const names = readdirSync(folder, { recursive: true }).map((name) => `${folder}/${name.replaceAll('\\', '/')}`);
  return names.filter((name) => pattern.test(name) && !name.includes('/node_modules/')).sort();
}

export function parse(path) {
  const text = readFileSync(path, 'utf8');
  const { program, comments, errors } = parseSync(path, text);
  if (errors.length > 0) throw new Error(`${path}: ${errors[0].message}`);
  return { text, program, comments };
}

export function* descendants(node) {
  if (node.type) yield node;
  for (const child of Object.values(node)) if (child && typeof child === 'object') yield* descendants(child);
}

/** Static, dynamic and type-only imports, and re-exports. */
export function importsOf(program) {
  return [...descendants(program)].flatMap(({ source }) => (typeof source?.value === 'string' ? source.value : []));
}

/** The file that a relative import names, with another ending in place of `.js`. */
export function imported(from, specifier, ending) {
  return specifier.startsWith('.') ? posix.join(from, '..', specifier).replace(/\.js$/, ending) : undefined;
}

/** The output of an installed tool if it fails, as lines. */
export function complaintsOf(tool, ...args) {
  const { status, stdout, stderr, error } = spawnSync(`node_modules/.bin/${tool}`, args, { encoding: 'utf8' });
  if (error) throw error;
  return status === 0 ? [] : (`${stdout}${stderr}`.trim() || `${tool} failed and did not say why.`).split('\n');
}
