import { expect, test } from 'vitest';
import { tempDir } from '../support/harness.js';
import { startExample } from './support.js';

test('the tickets are labelled once, and a second run replays them', async () => {
  const cwd = tempDir();
  const run = () => startExample('label-tickets/label.js', [], { cwd }).exited;
  const stdout = '001 billing\n002 bug\n003 question\n004 billing\n';
  expect(await run()).toMatchObject({ code: 0, stdout, stderr: expect.stringContaining('4/4, 0 from before') });
  expect(await run()).toMatchObject({ code: 0, stdout, stderr: expect.stringContaining('4/4, 4 from before') });
});
