import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: ['test/support/build.ts'],
    // Generous, because a timeout here only reports a hang: no test measures speed with it.
    testTimeout: 60_000,
    hookTimeout: 60_000,
    // The built package runs as users get it, untouched by Vite.
    server: { deps: { external: [/\/dist\//] } },
  },
});
