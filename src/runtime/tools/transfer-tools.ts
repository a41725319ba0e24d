// The tools with which a model hands its conversation to another agent.
import type { Handoff } from '../../core/engine.js';
import { nameOf } from '../../core/ids.js';
import type { ToolCall } from '../../core/messages.js';
import { unreported } from '../../core/reports.js';
import { argumentsOf } from '../../core/steps.js';
import { lastReply } from '../call/transcript.js';
import { isEngine, TRANSFER, trailAfter } from '../options/agents.js';
import type { Settings } from '../options/settings.js';
import type { BuiltInTool } from './toolbox.js';

/** In one task. Each of the user's messages seldom needs more than two. */
const MAX_HANDOFFS = 8;

function isTransfer(tool: string, { handoffs = {} }: Settings): boolean {
  return tool.startsWith(TRANSFER) && Object.hasOwn(handoffs, tool.slice(TRANSFER.length));
}

function startsInBackground(toolCall: ToolCall): boolean {
  return toolCall.name === 'delegate' && String(Object(argumentsOf(toolCall)).background) === 'true';
}

const refused = (why: string) => ({ outcome: { failure: 'refused', content: `Not transferred: ${why}` } });

function transferTo(name: string, target: Handoff, engine: Settings, trail: string[]): BuiltInTool {
  const budget = isEngine(engine, target) ? undefined : target.budget;
  return {
    name: TRANSFER + name,
    description: `Hand the conversation to ${name}, who then answers in your place. ${target.description}`,
    replay: 'safe',
    async perform(_, { call, callId }) {
      const { steps } = call.log;
      const toolCalls = lastReply(steps)?.toolCalls ?? [];
      const first = toolCalls.find((each) => isTransfer(each.name, call.settings));
      if (first && first.id !== callId)
        return refused('a reply can make only one transfer, and this was not its first.');
      const waiting = unreported(steps);
      if (waiting.length > 0) return refused(`first call wait_for_agents or stop_agent for ${waiting.join(', ')}.`);
      if (toolCalls.some(startsInBackground))
        return refused('this reply also starts an agent in the background, whose report you must have first.');
      if (steps.filter(({ kind }) => kind === 'handoff').length >= MAX_HANDOFFS) {
        const reason = `The conversation has been handed over ${MAX_HANDOFFS} times in this task, which is the limit.`;
        return { ...refused(reason), ending: { status: 'stalled', reason } };
      }
      if (budget) await call.node.write('lowerBudget', { id: call.node.id, left: budget });
      const from = nameOf(trail.at(-1) ?? call.node.agent ?? call.node.id);
      const handoff = { from, to: name, trail: trailAfter(engine, trail, name) };
      return { outcome: { content: `Transferred. You are now ${name}, and the conversation is yours.`, handoff } };
    },
  };
}

/** `engine` is the engine's own settings, and `agent` those of the last on the trail. */
export function transferTools(agent: Settings, engine: Settings, trail: string[]): BuiltInTool[] {
  return Object.entries(agent.handoffs ?? {}).map(([name, target]) => transferTo(name, target, engine, trail));
}
