import type { Command } from 'commander';
import { messageOf, RookeryError } from '../../core/errors.js';
import { runIdOf } from '../../core/ids.js';
import type { LedgerHandle } from '../../ledger/open.js';
import type { RunView, StepView, TaskView } from '../../ledger/views.js';
import { hintFor, idFor, type LedgerFlags, ledgerOption, withLedger } from '../ledger.js';
import { openStore } from '../snapshots.js';
import { err, outJson, outLines } from '../terminal/streams.js';
import { oneLine } from '../terminal/text.js';
import { changesIn } from '../views/changes.js';

interface Flags extends LedgerFlags {
  conversation?: boolean;
  all?: boolean;
  json?: boolean;
}

export function show(program: Command): void {
  program
    .command('show')
    .description("show a run's tasks, tree, timeline, cost and waits, or one engine's conversation")
    .argument('[id]', 'a run (default: the newest), or an engine, as in run/child')
    .option('--conversation', "show the lead's conversation")
    .option('--all', 'leave out no engine, step or text')
    .addOption(ledgerOption())
    .option('--json', 'write all of it as JSON')
    .action((given: string | undefined, flags: Flags) =>
      withLedger(flags, async (ledger) => {
        const id = await (given === undefined ? newestRun(ledger) : idFor(ledger, given));
        if (flags.conversation || id !== runIdOf(id)) {
          const steps = await stepsOf(ledger, id);
          if (flags.json) outJson(steps);
          else outLines((await import('../views/conversation.js')).conversationLines(steps, flags));
        } else {
          const run = await wholeRun(ledger, id);
          const changed = await changesOf(flags, ledger, run);
          const { MAX_WAITS, withSchemas } = await import('../views/waits.js');
          const waits = await withSchemas(ledger, await ledger.call('waits', { id, limit: MAX_WAITS }));
          if (flags.json) return outJson({ ...run, ...changed, waits });
          const { MAX_TASKS, runLines, tasksOf } = await import('../views/run.js');
          const prompts = await promptsOf(ledger, run, tasksOf(run).slice(flags.all ? 0 : -MAX_TASKS));
          outLines(runLines(run, hintFor(flags), flags, { changed, waits, prompts }));
        }
      }),
    );
}

/** Changes no folder, and lets the rest be shown if a folder is gone. */
async function changesOf(flags: Flags, ledger: LedgerHandle, run: RunView) {
  try {
    const store = await openStore(flags, ledger, run, false);
    return store && (await changesIn(store, run));
  } catch (error) {
    err(`rookery: The run's changes cannot be shown: ${oneLine(messageOf(error))}\n`);
    return undefined;
  }
}

async function newestRun(ledger: LedgerHandle): Promise<string> {
  const [newest] = await ledger.call('runs', { limit: 1 });
  if (!newest) throw new RookeryError('not_found', 'The ledger has no runs.');
  return newest.id;
}

async function wholeRun(ledger: LedgerHandle, runId: string): Promise<RunView> {
  const { next, ...run } = await ledger.call('inspect', { runId });
  for (let after = next; after !== undefined; ) {
    const page = await ledger.call('timeline', { runId, after });
    run.steps.push(...page.steps);
    after = page.next;
  }
  return run;
}

async function promptsOf(ledger: LedgerHandle, { id, steps }: RunView, tasks: TaskView[]) {
  const wanted = new Set(tasks.map(({ taskId }) => taskId));
  const prompts = new Map<string, string>();
  for (const { nodeId, taskId, n, kind, label } of steps) {
    if (nodeId !== id || kind !== 'input' || label !== 'prompt' || !wanted.has(taskId)) continue;
    const [step] = (await ledger.call('transcript', { nodeId, after: n - 1, limit: 1 })).steps;
    prompts.set(taskId, step?.message?.content ?? '');
  }
  return prompts;
}

async function stepsOf(ledger: LedgerHandle, nodeId: string): Promise<StepView[]> {
  const steps: StepView[] = [];
  for (let after: number | undefined = 0; after !== undefined; ) {
    const page: { steps: StepView[]; next?: number } = await ledger.call('transcript', { nodeId, after });
    steps.push(...page.steps);
    after = page.next;
  }
  return steps;
}
