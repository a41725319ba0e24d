import { defineConfig } from 'vitest/config';
import { settings } from '../../vitest.config.js';

export default defineConfig({
  test: { ...settings, include: ['test/clients/*.test.ts'], testTimeout: 300_000 },
});
