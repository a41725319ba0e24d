import { availableParallelism } from 'node:os';
import { configDefaults, defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    // These need model servers, keys or a newer Node, and have configs of their own.
    exclude: [...configDefaults.exclude, 'test/servers/**', 'test/live/**', 'test/clients/**'],
    // Tests spend much of their time waiting on threads and processes, so even two cores can run three files at once.
    maxWorkers: Math.max(3, availableParallelism() - 1),
    globalSetup: ['test/support/build.ts'],
    // Generous, because a timeout here only reports a hang: no test measures speed with it.
    testTimeout: 180_000,
    hookTimeout: 180_000,
    // The built package runs as users get it, untouched by Vite.
    server: { deps: { external: [/\/dist\//] } },
  },
});
