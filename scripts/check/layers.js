import { filesIn, imported, importsOf, parse } from './source.js';

/** From the top. A file may import from its own place and from lower rows, but not from a neighbour in its row. */
const LAYERS = [
  ['workers/', 'src/cli/', 'src/index.ts', 'src/testing/index.ts'],
  ['src/bench/', 'src/server/', 'src/replay/', 'src/dashboard/'],
  ['src/open.ts'],
  ['src/agents/'],
  ['src/batch/'],
  ['src/runtime/', 'src/engine/', 'src/items/'],
  // What the main thread and hosts say to each other, which takes in types from the features.
  ['src/threads/protocol.ts'],
  ['src/task/', 'src/mcp/', 'src/workspace/'],
  ['src/tools/', 'src/output/', 'src/code/', 'src/ledger/', 'src/tracing/'],
  ['src/models/'],
  ['machines/', 'src/threads/', 'src/testing/'],
  ['src/core/'],
];

const PLACES = LAYERS.flatMap((names, row) => names.map((name) => ({ name, row })));

const placeOf = (path) => PLACES.find(({ name }) => path.startsWith(name));

const sources = ['src', 'machines', 'workers'].flatMap((folder) => filesIn(folder, /\.tsx?$/));

export function upwardImports() {
  return sources.flatMap((file) => {
    const from = placeOf(file);
    if (!from) return `${file} is in no layer. Give its folder one in scripts/check/layers.js.`;
    return importsOf(parse(file).program).flatMap((specifier) => {
      const target = imported(file, specifier, '.ts');
      if (!target) return [];
      const to = placeOf(target);
      return to === from || to?.row > from.row ? [] : `${file} imports ${target}, which is not below ${from.name}`;
    });
  });
}

/** Type imports count too, which the linter's own rule passes over. */
export function importCircles() {
  const problems = [];
  const cleared = new Set();
  function visit(file, path) {
    if (path.includes(file)) problems.push([...path.slice(path.indexOf(file)), file].join(' imports '));
    if (cleared.has(file) || path.includes(file)) return;
    for (const specifier of importsOf(parse(file).program)) {
      const target = imported(file, specifier, '.ts');
      const found = target && sources.find((source) => source === target || source === `${target}x`);
      if (found) visit(found, [...path, file]);
    }
    cleared.add(file);
  }
  for (const file of sources) visit(file, []);
  return problems;
}
