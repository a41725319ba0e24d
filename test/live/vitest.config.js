import { defineConfig } from 'vitest/config';
import { settings } from '../../vitest.config.js';

export default defineConfig({
  test: {
    ...settings,
    include: ['test/live/*.test.ts'],
    globalSetup: ['test/live/setup.ts', ...settings.globalSetup],
    reporters: ['verbose'],
    testTimeout: 180_000,
  },
});
