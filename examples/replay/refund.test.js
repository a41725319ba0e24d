import { replay } from 'rookery/testing';
import { expect, test } from 'vitest';
import { support } from './support.js';

test('the agent would send the same requests for a large refund', async () => {
  const recording = new URL('large-refund.jsonl', import.meta.url);
  const { differences } = await replay(recording, { agent: support, models: 'recorded' });
  expect(differences).toEqual([]);
});
