import { test } from 'vitest';
import { expectToServe, writeSamples } from './samples.js';

test.each(['hono.js', 'express.js'])("the manual's %s serves a chat", (file) =>
  expectToServe(writeSamples('.rookery'), [file]),
);
