// Bundles the package into one flat folder, so that any chunk finds a thread's entry at `./<name>.js`,
// and so that a thread starts by reading a few files instead of a hundred.
import { appendFileSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { relative, resolve, sep } from 'node:path';
import { build } from 'esbuild';

const entries = {
  index: 'src/index.ts',
  testing: 'src/testing/index.ts',
  server: 'src/server/index.ts',
  cli: 'src/cli/main.ts',
  'tool-thread': 'workers/tool.ts',
  'tool-process': 'workers/tool-process.ts',
  'mcp-reaper': 'workers/mcp-reaper.ts',
  bench: 'src/bench/index.ts',
  'bench-server': 'src/bench/entries/server.ts',
  'bench-point': 'src/bench/entries/point.ts',
  'bench-tool': 'src/bench/tool.ts',
};

/** These share no objects with the user's code, so each is bundled apart, as one file with only what its thread needs. */
const separate = { 'host-thread': 'workers/host.ts', 'ledger-thread': 'workers/ledger.ts' };

for (const name of existsSync('dist') ? readdirSync('dist') : []) {
  if (name !== 'types') rmSync(`dist/${name}`, { recursive: true });
}

/** What a first turn needs. Found and read file by file on each thread, these would double its time. */
const INLINED = [
  'xstate',
  'comlink',
  'eventemitter3',
  'eventsource-parser',
  '@cfworker/json-schema',
  '@exodus/bytes',
  'leven',
];

/** Built-in modules that are slow to load, and that a thread may never use. Each is loaded at its first use. */
const LAZY = ['child_process', 'crypto', 'fs/promises', 'http', 'net', 'stream/consumers', 'vm', 'zlib'];

const packageOf = (specifier) => specifier.match(/^(@[^/]+\/)?[^/]+/)[0];

const OLD_NODE = 'Rookery needs Node 20.19 or later, and on Node 22 it needs 22.3 or later.';

const quickStart = {
  name: 'quick-start',
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^[^.]/ }, ({ path, kind }) => {
      if (path.startsWith('node:') && kind === 'import-statement') return { path, namespace: 'builtin' };
      return kind === 'entry-point' || INLINED.includes(packageOf(path)) ? undefined : { path, external: true };
    });
    // Importing a built-in runs all its lazy getters: `node:http` alone would load a whole WebSocket client.
    onLoad({ filter: /./, namespace: 'builtin' }, ({ path }) => {
      const builtin = `process.getBuiltinModule('${path}')`;
      // The bundle reads an import's names from an object with the same prototype as this one.
      const lazy = `Object.create(new Proxy({}, { get: (_, name) => name === '__esModule' ? undefined : ${builtin}[name] }))`;
      return {
        contents: `if (!process.getBuiltinModule) throw new Error('${OLD_NODE}');
          module.exports = ${LAZY.includes(path.replace('node:', '')) ? lazy : builtin};`,
      };
    });
  },
};

/**
 * esbuild makes a chunk for each combination of entry points and dynamic imports that reach some code, which would cut the
 * main entry into a hundred files. Having each dynamic import reach all of it leaves about twenty.
 */
const fewChunks = {
  name: 'few-chunks',
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^\./ }, ({ path, kind, resolveDir }) =>
      kind === 'dynamic-import' ? { path: resolve(resolveDir, path), namespace: 'later' } : undefined,
    );
    onLoad({ filter: /./, namespace: 'later' }, ({ path }) => ({
      contents: `import './${entries.index}'; export * from './${relative('.', path).replaceAll(sep, '/')}';`,
      resolveDir: '.',
    }));
  },
};

const bundle = (entryPoints, ...plugins) =>
  build({
    entryPoints,
    metafile: true,
    outdir: 'dist',
    bundle: true,
    splitting: true,
    format: 'esm',
    platform: 'node',
    target: 'node20.19',
    mainFields: ['module', 'main'],
    conditions: ['module'],
    plugins: [quickStart, ...plugins],
    logLevel: 'warning',
  });

const { metafile } = await bundle(entries, fewChunks);
for (const [name, file] of Object.entries(separate)) await bundle({ [name]: file });

// Tools that copy only the files that a program needs, as Next.js does for `output: 'standalone'`, miss what threads
// import, and the packages that are loaded with `createRequire`. A function that is never called leads to them all.
const REQUIRED = /createRequire\(import\.meta\.url\)\('([^.'][^']*)'\)/g;
const required = Object.keys(metafile.inputs)
  .filter((file) => file.startsWith('src/'))
  .flatMap((file) => [...readFileSync(file, 'utf8').matchAll(REQUIRED)].map(([, name]) => `require('${name}')`));
const threads = Object.entries({ ...entries, ...separate })
  .filter(([, file]) => file.startsWith('workers/'))
  .map(([name]) => `import('./${name}.js')`);
writeFileSync('dist/needed.cjs', `${[...new Set(required), ...threads].join(';\n')};\n`);
appendFileSync('dist/index.js', "() => import('./needed.cjs');\n");

// A program's bundler gets these in place of the entry points: see src/threads/bundled.ts.
for (const [name, specifier] of Object.entries({
  index: 'rookery',
  server: 'rookery/server',
  testing: 'rookery/testing',
})) {
  const { exports } = metafile.outputs[`dist/${name}.js`];
  const contents = `import { loadInstalled } from './src/threads/bundled.ts';
    export const { ${exports} } = loadInstalled('${specifier}');`;
  await build({
    stdin: { contents, resolveDir: '.' },
    outfile: `dist/${name}-installed.js`,
    bundle: true,
    format: 'esm',
    platform: 'node',
    logLevel: 'warning',
  });
}

const licences = [...INLINED, 'preact'].map((inlined) => {
  const folder = `node_modules/${inlined}`;
  const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
  const { name, license, author } = JSON.parse(readFileSync(`${folder}/package.json`, 'utf8'));
  return `# ${name}\n\n${file ? readFileSync(`${folder}/${file}`, 'utf8') : `${license} licence, copyright ${author}.`}`;
});
writeFileSync('dist/BUNDLED-LICENCES.txt', licences.join('\n\n'));

// The dashboard's server puts these two files into the one document that it serves.
await build({
  entryPoints: [
    { in: 'src/dashboard/page/main.tsx', out: 'dashboard-page' },
    { in: 'src/dashboard/page/styles/main.css', out: 'dashboard-page' },
  ],
  outdir: 'dist',
  bundle: true,
  minify: true,
  format: 'esm',
  target: ['chrome123', 'firefox121', 'safari17.5'],
  banner: { js: `/* Includes Preact.\n${readFileSync('node_modules/preact/LICENSE', 'utf8').replaceAll('\r', '')}*/` },
  logLevel: 'warning',
});
