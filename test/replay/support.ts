import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { runCli } from '../support/cli.js';
import { serve, start, tempDir } from '../support/harness.js';

/** Has `work` use an engine `lead` with these options, and closes its runtime. `options` has the scripted model too. */
export async function record(
  script,
  given,
  work = (engine, _runtime) => engine.runTask('Go.', { taskId: 't' }),
  model = {},
) {
  const server = await serve(script);
  const ledger = join(tempDir(), 'ledger.db');
  const { runtime } = await start({ ledger, threads: 0 });
  const agent = { model: { ...server.model, ...model }, retry: { attempts: 3, backoffMs: 1 }, ...given };
  const result = await work(await runtime.spawn({ ...agent, id: 'lead' }), runtime);
  await runtime.close();
  return { server, ledger, agent, result };
}

export async function exported(ledger, runId = 'lead', env = {}) {
  const { code, stdout, stderr } = await runCli(['export', runId, '--ledger', ledger], { env });
  if (code !== 0) throw new Error(stderr);
  return { text: stdout, file: saved(stdout) };
}

export function saved(text) {
  const file = join(tempDir(), 'run.jsonl');
  writeFileSync(file, text);
  return file;
}

export const told = ({ differences }) => differences.map(({ kind, engineId, step }) => `${kind} ${engineId} ${step}`);
