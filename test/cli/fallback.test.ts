import { expect, test } from 'vitest';
import { project } from './support.js';

test('a run says when it falls back, and will not go on if the fallback has moved to another server', async () => {
  const config = "export default { fallback: [{ name: 'gpt-4o-mini', baseURL: process.env.SPARE, apiKey: 'key' }] }";
  const script = [{ error: { status: 404, message: 'No such model.' } }, 'Done.'];
  const { cli, server } = await project(script, { 'config.mjs': config });
  const { baseURL } = server.model;
  const first = await cli(['run', 'Go.', '--config', 'config.mjs', '--id', 'r'], { env: { SPARE: baseURL } });
  expect(first.stderr).toContain('falling back to gpt-4o-mini (model_not_found)');
  const moved = await cli(['run', 'More.', '--continue', 'r'], { env: { SPARE: `${baseURL}/other` } });
  expect(moved.stderr).toContain('rookery: r (fallback 1) has been using');
});
