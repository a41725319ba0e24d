import { availableParallelism } from 'node:os';
import { configDefaults, defineConfig } from 'vitest/config';

const eachTest = {
  // Generous, because a timeout here only reports a hang: no test measures speed with it.
  testTimeout: 180_000,
  hookTimeout: 180_000,
  // The built package runs as users get it, untouched by Vite.
  server: { deps: { external: [/\/dist\//] } },
};

const eachRun = {
  // Tests spend much of their time waiting on threads and processes, so even two cores can run four files at once.
  maxWorkers: Math.max(4, availableParallelism() - 1),
  globalSetup: ['test/support/build.ts'],
};

/** For the suites that need model servers, keys or a newer Node, and have configs of their own. */
export const settings = { ...eachRun, ...eachTest };
const SEPARATE = ['test/{servers,live,clients}/**'];

/** These start whole programs for most tests, such as the command line, git, a web server, workers or a browser. */
const PROGRAMS = [
  'test/{cli,workspace,serving,queue,dashboard,examples,guides,bench}/**/*.test.ts',
  'test/{batch,replay}/commands.test.ts',
  'test/agents/storm.test.ts',
];

const project = (name, include, exclude) => ({
  test: { ...eachTest, name, include, exclude: [...configDefaults.exclude, ...exclude] },
});

export default defineConfig({
  test: {
    ...eachRun,
    projects: [
      project('library', ['test/**/*.test.ts'], [...SEPARATE, ...PROGRAMS]),
      project('programs', PROGRAMS, []),
    ],
  },
});
