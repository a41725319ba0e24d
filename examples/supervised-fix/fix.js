// Fixes a copy of ./project in code mode: a planner, two workers, and a reviewer who shares the planner's conversation.
// Kill it at any point and run it again: every engine and task has an id, so it goes on from the ledger.
import { cpSync, existsSync } from 'node:fs';
import { createRuntime } from 'rookery';
import { z } from 'zod';
import { chooseModel, closeModel } from '../model.js';
import { script } from './script.js';

const workspace = 'fix-workspace';
if (!existsSync(workspace)) cpSync(new URL('project', import.meta.url), workspace, { recursive: true });

const runtime = await createRuntime();
const planner = await runtime.spawn({
  id: 'fix',
  ...(await chooseModel(script)),
  systemPrompt: 'You plan. Change nothing yourself.',
  mode: 'code',
  code: { workspace, sandbox: 'read-only' },
  budget: { usd: 2 },
  supervision: { maxRestarts: 2 },
  // Children inherit the gate. It is a courtesy, since there are other ways to delete: the sandbox is the boundary.
  gate: ({ args }) => (/\brm\b/.test(args.code) ? 'ask' : 'allow'),
});

planner.on('turn_complete', ({ engineId, result }) => console.error(`${engineId}: ${result.status}`));
planner.on('approval_requested', ({ engineId, approvalId, args }) => {
  console.error(`${engineId} asks to run ${JSON.stringify(args.code)}. In another terminal:`);
  console.error(`  npx rookery send ${engineId} "Note the removal in CHANGES.md"`);
  console.error(`  npx rookery approve ${approvalId}`);
});

async function run(engine, prompt, options) {
  const result = await engine.runTask(prompt, options);
  if (result.status !== 'completed') throw new Error(`${engine.id} ended ${result.status}: ${result.reason}`);
  return result.output ?? result.text;
}

async function work(task, index) {
  const worker = await planner.spawnChild({
    id: `worker-${index + 1}`,
    systemPrompt: 'You do one task. Another worker shares the folder, so leave its files and its failing check alone.',
    code: { workspace, sandbox: 'workspace', guards: false },
  });
  return run(worker, task, { taskId: 'work' });
}

try {
  const plan = await run(planner, 'Run `node check.cjs`, and plan the repair as two tasks that share no file.', {
    taskId: 'plan',
    output: z.object({ tasks: z.array(z.string()).length(2) }),
  });
  const reports = await Promise.all(plan.tasks.map(work));

  const reviewer = await planner.spawnChild({
    id: 'reviewer',
    systemPrompt: 'You review finished work against the plan above.',
    sharedConversation: true,
  });
  const verdict = await run(reviewer, 'The workers are done. Check that the plan was carried out.', {
    taskId: 'review',
    taskContext: { reports },
    output: z.object({ approved: z.boolean(), comment: z.string() }),
  });

  console.log(JSON.stringify({ ...verdict, costUsd: (await planner.usage()).costUsd }));
  console.error('To see what each engine cost: npx rookery dashboard');
  process.exitCode = verdict.approved ? 0 : 1;
} finally {
  await runtime.close();
  await closeModel();
}
