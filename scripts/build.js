// Bundles the package into one flat folder, so that any chunk finds a thread's entry at `./<name>.js`,
// and so that a thread starts by reading a few files instead of a hundred.
import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { build } from 'esbuild';

const entries = {
  index: 'src/index.ts',
  testing: 'src/testing/index.ts',
  cli: 'src/cli/main.ts',
  'host-thread': 'workers/host.ts',
  'ledger-thread': 'workers/ledger.ts',
  'tool-thread': 'workers/tool.ts',
  'tool-process': 'workers/tool-process.ts',
  'module-hooks': 'workers/module-hooks.ts',
  bench: 'src/bench/index.ts',
  'bench-server': 'src/bench/entries/server.ts',
  'bench-point': 'src/bench/entries/point.ts',
  'bench-tool': 'src/bench/tool.ts',
};

for (const name of existsSync('dist') ? readdirSync('dist') : []) {
  if (name !== 'types') rmSync(`dist/${name}`, { recursive: true });
}

await build({
  entryPoints: Object.fromEntries(Object.entries(entries).filter(([, file]) => existsSync(file))),
  outdir: 'dist',
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  target: 'node20.19',
  packages: 'external',
  logLevel: 'warning',
});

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
