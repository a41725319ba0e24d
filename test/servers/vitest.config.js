import { defineConfig } from 'vitest/config';
import { settings } from '../../vitest.config.js';

export default defineConfig({
  test: {
    ...settings,
    include: ['test/servers/*.test.ts'],
    globalSetup: ['test/servers/setup.ts', ...settings.globalSetup],
    // The servers need the cores.
    maxWorkers: 1,
  },
});
