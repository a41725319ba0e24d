import { defineConfig } from 'vitest/config';
import base from '../../vitest.config.js';

export default defineConfig({
  test: {
    ...base.test,
    include: ['test/live/*.test.ts'],
    exclude: [],
    globalSetup: ['test/live/setup.ts', ...base.test.globalSetup],
    reporters: ['verbose'],
    testTimeout: 180_000,
  },
});
