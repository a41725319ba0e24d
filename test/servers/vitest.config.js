import { defineConfig } from 'vitest/config';
import base from '../../vitest.config.js';

export default defineConfig({
  test: {
    ...base.test,
    include: ['test/servers/*.test.ts'],
    exclude: [],
    globalSetup: ['test/servers/setup.ts', ...base.test.globalSetup],
    // The servers need the cores.
    maxWorkers: 1,
  },
});
