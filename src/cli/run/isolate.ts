// `--isolate`: each worker has a copy of the workspace, and the lead chooses whose changes to apply.

import { refuse } from '../../core/check.js';
import type { SubAgent } from '../../core/engine.js';
import type { FixedOptions } from '../config.js';
import { mapHandoffs } from './handoffs.js';
import { optionsFor } from './options.js';
import type { EngineFlags } from './record.js';

const ADVICE = `Each agent edits a copy of the workspace of its own. Its changes reach the workspace only when you call \
apply_changes, so check each report, and apply the work that is right.`;

export function isolatedOptions(flags: EngineFlags, config: FixedOptions): FixedOptions {
  if (flags.delegate === false) refuse('--isolate has no effect with --no-delegate.');
  if (flags.snapshots === false) refuse('--isolate makes its copies from snapshots: leave out --no-snapshots.');
  const inCode = (flags.mode ?? config.mode) === 'code';
  // Delegating and applying are tool calls, so code mode is then the workers'.
  const lead = optionsFor({ ...flags, mode: 'tools' }, config);
  const isolated = (agent: SubAgent): SubAgent => {
    const writesCode = (agent.mode ?? (inCode ? 'code' : 'tools')) === 'code';
    if (!writesCode) return { isolate: true, ...agent };
    const isBuiltIn = !config.subAgents && agent === lead.subAgents?.worker;
    const own = isBuiltIn ? { ...agent, description: 'Runs code.', inheritTools: false } : agent;
    return { isolate: true, mode: 'code', ...own };
  };
  const isolateAll = ({ subAgents }: Pick<FixedOptions, 'subAgents'>) => ({
    subAgents:
      subAgents && Object.fromEntries(Object.entries(subAgents).map(([name, agent]) => [name, isolated(agent)])),
  });
  if (Object.keys(lead.subAgents ?? {}).length === 0)
    refuse('--isolate has no effect, since the config file has no subAgents.');
  const systemPrompt = config.systemPrompt ?? `${lead.systemPrompt}\n\n${ADVICE}`;
  return { ...lead, ...isolateAll(lead), handoffs: mapHandoffs(lead.handoffs, isolateAll), systemPrompt };
}
